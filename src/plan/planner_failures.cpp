// How the planner learns that steps which it took for granted were not carried out.

#include "plan/planner.hpp"

namespace chorus {

void Planner::drop_device(DeviceIndex device) {
    for (Directory& buffer : buffers_)
        buffer.windows.remove_if([&](const Window& window) { return window.device == device; });
}

void Planner::distrust(BufferId id, const ByteSet& on_host, const ByteSet& on_devices) {
    buffers_[id].on_host.remove(on_host);
    for (Window& window : buffers_[id].windows) window.current.remove(on_devices);
}

ByteSet Planner::adopt_orphans(BufferId id) {
    Directory& buffer = buffers_[id];
    ByteSet orphans = buffer.absent_from_host(ByteRange{0, buffer.size});
    for (const Window& window : buffer.windows) orphans.remove(window.current);
    buffer.on_host.add(orphans);
    return orphans;
}

bool Planner::lies_ready_on_host(BufferId id, const ByteSet& bytes) {
    Directory& buffer = buffers_[id];
    if (!buffer.on_host.contains(bytes)) return false;
    Tickets writers;
    for (const Box& box : bytes.boxes())
        buffer.host_hazards.collect(box, Hazards::Mode::read, schedule_.book(), writers);
    return writers.empty();
}

void Planner::restored(BufferId id, const ByteSet& bytes, const Pattern& pattern) {
    Directory& buffer = buffers_[id];
    pattern ? buffer.filled(bytes, pattern) : buffer.written(bytes, buffer.on_host);
}

}  // namespace chorus
