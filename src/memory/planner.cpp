#include "memory/planner.hpp"

#include "core/tuning.hpp"

#include <bit>
#include <set>

namespace chorus {
namespace {

bool has_whole_lines(const ByteSet& bytes, Bytes line) {
    if (line == 1) return true;
    return std::ranges::all_of(bytes.boxes(), [&](const Box& box) {
        return box.first.begin % line == 0 && box.first.end % line == 0 &&
               (box.rows == 1 || box.pitch % line == 0);
    });
}

}  // namespace

Planner::Planner(Topology topology)
    : topology_(std::move(topology)),
      mover_(topology_, blocks_, schedule_),
      residency_(topology_, buffers_, blocks_, mover_) {
    for (MemoryId memory = 0; memory < topology_.memory_count(); ++memory)
        blocks_.emplace_back(memory, memory == host_memory ? 0 : topology_.memory(memory).capacity,
                             schedule_);
}

BufferId Planner::add_buffer(Bytes size, HostAllocation host, const Pattern& fill) {
    Directory buffer{.size = size, .host = std::move(host), .on_host = ByteRange{0, size}};
    if (fill) buffer.filled(ByteRange{0, size}, fill);
    if (unused_.empty()) {
        buffers_.emplace_back();
        unused_.emplace_back(buffers_.size() - 1);
    }
    const BufferId id = unused_.back();
    unused_.pop_back();
    buffers_[id] = std::move(buffer);
    total_bytes_ += size;
    return id;
}

BufferId Planner::add_address_space() {
    const BufferId id = add_buffer(0, {});
    buffers_[id].on_host = Schedule::everything;
    return id;
}

void Planner::remove_buffer(BufferId id) {
    Directory& buffer = buffers_[id];
    Tickets last_uses;
    for (const Window& window : buffer.windows) {
        BlockTable& blocks = blocks_[window.memory];
        if (window.view || buffer.purpose == Purpose::used_once) {
            last_uses.push_back(blocks.release(window.block));
        } else {
            // Steps name the buffer until they finish, so those that never touch the host count as well.
            blocks[window.block].hazards.collect(Schedule::everything, Hazards::Mode::write, schedule_.book(),
                                                 last_uses);
            blocks.make_spare(window.block);
        }
        blocks.trim_spares();
    }
    for (const Ticket ticket : last_uses) schedule_.follow(ticket);
    schedule_.touch(buffer.host_hazards, Schedule::everything, Hazards::Mode::write);
    Step::Action last_step = step::Join{};
    if (buffer.registrations) last_step = std::move(*buffer.registrations).unregister(schedule_);
    schedule_.add(the_host, std::move(last_step));
    total_bytes_ -= buffer.size;
    buffer = {.host = std::move(buffer.host)};
}

HostMemory Planner::release_buffer(BufferId id) {
    unused_.push_back(id);
    return std::move(buffers_[id].host.memory);
}

void Planner::return_shared_bytes(BufferId id, ByteRange range) {
    Directory& buffer = buffers_[id];
    if (buffer.sharing == HostSharing::none) return;
    for (Window& window : buffer.windows) window.changed_by = std::max(window.changed_by, schedule_.task());
    if (buffer.sharing == HostSharing::full) mover_.to_host(id, buffer, range);
    for (const Filled& filled : buffer.fills) mover_.to_host(id, buffer, filled.bytes & range);
    buffer.invalidate(buffer.on_host & range, &buffer.on_host);
}

void Planner::host_access(BufferId id, const ByteSet& bytes, Access access) {
    Directory& buffer = buffers_[id];
    buffer.is_hidden = false;
    if (access != Access::overwrite) mover_.to_host(id, buffer, bytes);
    if (access != Access::read) buffer.written(bytes, buffer.on_host);
    mover_.touch({id, buffer}, bytes.hull(),
                 access == Access::read ? Hazards::Mode::read : Hazards::Mode::write);
    schedule_.add(the_host, step::Join{});
}

void Planner::order_host_uses(std::span<const BufferRange> ranges) {
    for (const auto& [id, range] : ranges) mover_.touch({id, buffers_[id]}, range, Hazards::Mode::write);
    schedule_.add(the_host, step::Join{});
}

void Planner::merge(step::Merge merge) {
    Directory& into = buffers_[merge.target];
    for (const BufferId source : merge.sources) write_back(source, merge.range);
    write_back(merge.target, merge.range);
    for (const BufferId source : merge.sources)
        mover_.touch({source, buffers_[source]}, merge.range, Hazards::Mode::read);
    const bool changes = merge.kind != step::Merge::Kind::comparison;
    mover_.touch({merge.target, into}, merge.range, changes ? Hazards::Mode::write : Hazards::Mode::read);
    if (changes) into.written(merge.range, into.on_host);
    schedule_.add(the_host, std::move(merge));
}

void Planner::merge_change_lists(step::Merge merge, const ByteSet& bytes, std::span<const ByteRange> lists,
                                 std::span<const Replica> replicas) {
    Directory& into = buffers_[merge.target];
    const std::size_t last = lists.size() - 1;
    for (std::size_t index = 0; index < last; ++index) write_back(merge.sources[index], lists[index]);
    write_back(merge.target, bytes);
    for (std::size_t index = 0; index <= last; ++index) {
        const BufferId id = merge.sources[index];
        mover_.touch({id, buffers_[id]}, lists[index],
                     index == last ? Hazards::Mode::write : Hazards::Mode::read);
    }
    Directory& joined = buffers_[merge.sources.back()];
    joined.written(lists.back(), joined.on_host);
    mover_.touch({merge.target, into}, merge.range, Hazards::Mode::write);

    std::vector<std::pair<Window*, ByteSet>> kept;
    for (const Replica& replica : replicas) {
        for (Window& window : into.windows) {
            if (window.memory == Topology::memory_of(replica.device))
                kept.emplace_back(&window, window.current & replica.bytes);
        }
    }
    into.written(bytes, into.on_host);
    for (const auto& [window, held] : kept) window->current.add(held);
    schedule_.add(the_host, std::move(merge));
}

void Planner::send_halos_to_host(DeviceId device, const LaunchView& launch, SliceRange slices) {
    const MemoryId memory = Topology::memory_of(device);
    for (const Use& use : launch.footprint->uses) {
        if (use.access == Access::overwrite || use.access == Access::accumulate) continue;
        const BufferId id = launch.buffers[use.slot];
        const ByteRange hull = use.extent.hull(slices);
        const auto is_resident = [&](const Window& window) {
            return window.memory == memory && window.current.contains(hull);
        };
        if (buffers_[id].on_host.contains(hull) || std::ranges::any_of(buffers_[id].windows, is_resident))
            continue;
        ByteSet absent = buffers_[id].absent_from(memory, use.extent.bytes(slices));
        for (const Window& peer : buffers_[id].windows) {
            if (topology_.link(peer.memory, memory).direct) absent.remove(peer.current);
        }
        write_back(id, absent);
    }
}

void Planner::launch_planned(const LaunchView& launch, bool typical) {
    for (const BufferId id : launch.buffers)
        forecast_.launch_planned(buffers_[id].forecast, buffers_[id].size, typical);
}

void Planner::launch_begun(const LaunchView& launch) {
    if (demand_.all_hold_all_buffers()) return;
    ++launches_;
    for (const BufferId id : launch.buffers) buffers_[id].last_use = {launches_, 0};
    for (const Use& use : launch.footprint->uses) {
        Bytes& bytes = buffers_[launch.buffers[use.slot]].last_use.bytes;
        bytes = std::max(bytes, use.extent.size(launch.footprint->shape.whole()));
    }
}

/// A buffer that keeps coming back to the host would pay for page faults each time, so the intervals double.
bool Planner::is_due_for_trimming(BufferId id) {
    Directory& buffer = buffers_[id];
    return buffer.is_hidden && !std::ranges::all_of(buffer.windows, &Window::view) &&
           std::has_single_bit(++buffer.resident_launches);
}

void Planner::trim_host_copy(BufferId id) {
    Directory& buffer = buffers_[id];
    if (!buffer.is_hidden || std::ranges::any_of(buffer.windows, &Window::view) ||
        (buffer.registrations && buffer.registrations->pins_any()))
        return;
    ByteSet held;
    for (const Window& window : buffer.windows) held.add(window.current);
    for (const ByteRange range : held) {
        if (range.size() < tuning::staging_segment) continue;
        buffer.on_host.remove(range);
        mover_.touch({id, buffer}, range, Hazards::Mode::write);
        schedule_.add(the_host, step::Discard{id, range});
    }
}

void Planner::prefetch(DeviceId device, const LaunchView& launch, Slot slot, SliceRange slices,
                       const ByteSet& bytes) {
    const BufferId id = launch.buffers[slot];
    Residency::Request request{id, demand_.needed(device, launch, slot, slices),
                               demand_.wished(device, launch, slot, slices),
                               demand_.is_zero_copy(device, launch, slot)};
    residency_.provide(Topology::memory_of(device), {&request, 1});
    mover_.to_window({id, buffers_[id], request.window}, request.window->backed(bytes));
}

/// Appends a request with its window for each slot.
void Planner::find_windows(const PlannedChunk& chunk) {
    const LaunchView& launch = chunk.launch;
    const MemoryId memory = Topology::memory_of(chunk.device);
    if (!devices()[chunk.device].zero_copy && demand_.surely_fits(chunk.device, launch) &&
        residency_.find_whole_windows(memory, launch.buffers, requests_))
        return;
    const bool own_windows = chunk.pipelined && !topology_.memory(memory).shares_blocks;
    const std::size_t first = requests_.size();
    for (Slot slot = 0; slot < launch.buffers.size(); ++slot) {
        const SlotFootprint& own = (*chunk.footprint)[slot];
        Coverage needed = demand_.needed(chunk.device, launch, slot, chunk.slices, own.hull);
        Coverage wished = own_windows ? needed : demand_.wished(chunk.device, launch, slot, chunk.reach);
        requests_.push_back({launch.buffers[slot], std::move(needed), std::move(wished),
                             demand_.is_zero_copy(chunk.device, launch, slot) &&
                                 has_whole_lines(own.touched.written, devices()[chunk.device].zero_copy_line),
                             demand_.shadows(chunk.device, launch, slot), chunk.is_transient});
    }
    residency_.provide(memory, std::span(requests_).subspan(first));
}

void Planner::gather(const PlannedChunk& chunk) {
    const MemoryId memory = Topology::memory_of(chunk.device);
    const std::size_t first = requests_.size();
    find_windows(chunk);
    for (std::size_t i = first; i < requests_.size(); ++i) {
        const Residency::Request& request = requests_[i];
        if (request.window == nullptr) continue;
        const ByteSet& needed = (*chunk.footprint)[i - first].touched.needed;
        mover_.to_window({request.id, buffers_[request.id], request.window}, needed);
        Forecast::needed(buffers_[request.id].forecast,
                         {request.zero_copy ? host_memory : memory, needed.hull()});
    }
}

/// Orders the next step by what it touches in a window, and notes what it writes there.
void Planner::record_use(const Place& place, const SlotFootprint& footprint, bool is_replica) {
    const auto& [hull, touched, reads, writes] = footprint;
    for (const Box& box : writes) mover_.touch(place, box, Hazards::Mode::write);
    for (const Box& box : reads) mover_.touch(place, box, Hazards::Mode::read);
    Window& window = *place.window;
    if (touched.written.empty()) {
        // The block must outlive the step, even if that touches none of it.
        if (touched.needed.empty())
            mover_.touch(place, hull.empty() ? ByteRange{0, 1} : hull, Hazards::Mode::read);
    } else if (is_replica) {
        place.buffer.replicated(touched.written, window, schedule_.task());
    } else {
        place.buffer.written(touched.written, window.view ? place.buffer.on_host : window.current);
    }
}

void Planner::run(std::span<PlannedChunk> chunks) {
    requests_.clear();
    for (PlannedChunk& chunk : chunks) {
        if (!chunk.footprint) chunk.footprint = footprint_of_chunk(*chunk.launch.footprint, chunk.slices);
        schedule_.serve_chunk(chunk.number);
        gather(chunk);
    }

    const std::size_t slots = chunks.front().launch.buffers.size();
    std::size_t next = 0;
    for (PlannedChunk& chunk : chunks) {
        step::Run run{chunk.slices, SmallVector<Binding>(slots), chunk.helper, chunk.is_replica};
        for (Slot slot = 0; slot < slots; ++slot) {
            const Residency::Request& request = requests_[next++];
            if (request.window == nullptr) continue;
            run.bindings[slot] = {request.window->block, request.window->range.begin, request.window->view};
            record_use({request.id, buffers_[request.id], request.window}, (*chunk.footprint)[slot],
                       chunk.is_replica);
        }
        schedule_.follow(chunk.run);
        schedule_.serve_chunk(chunk.number);
        chunk.run = schedule_.add_unordered(chunk.device, std::move(run));
    }
    schedule_.order();
    schedule_.serve_chunk(Step::no_chunk);
}

void Planner::drop_memory(MemoryId memory) {
    for (Directory& buffer : buffers_)
        buffer.windows.remove_if([&](const Window& window) { return window.memory == memory; });
    blocks_[memory].drop();
}

void Planner::reset(std::uint64_t first_task, const std::set<BufferId>& written) {
    schedule_.reset();
    std::vector<std::set<BlockId>> kept(blocks_.size());
    for (BufferId id = 0; id < buffers_.size(); ++id) {
        Directory& buffer = buffers_[id];
        if (buffer.size == 0) continue;
        const bool is_written = written.contains(id);
        if (is_written) buffer.fills.clear();
        if (is_written || buffer.host_changed_by >= first_task) buffer.on_host = {};
        buffer.windows.remove_if(
            [&](const Window& window) { return is_written || window.changed_by >= first_task; });
        for (const Window& window : buffer.windows) kept[window.memory].insert(window.block);
    }
    for (MemoryId memory = 0; memory < blocks_.size(); ++memory) blocks_[memory].keep_only(kept[memory]);
}

void Planner::invalidate(BufferId id, const ByteSet& on_host, const ByteSet& on_devices) {
    buffers_[id].on_host.remove(on_host);
    for (Window& window : buffers_[id].windows) window.current.remove(on_devices);
}

ByteSet Planner::unheld_bytes(BufferId id) const {
    const Directory& buffer = buffers_[id];
    ByteSet unheld_bytes = buffer.absent_from_host(ByteRange{0, buffer.size});
    for (const Window& window : buffer.windows) unheld_bytes.remove(window.current);
    return unheld_bytes;
}

void Planner::save(BufferId id, const ByteSet& bytes, BufferId address_space, std::byte* to) {
    auto address = reinterpret_cast<std::uintptr_t>(to);
    for (const Box& box : bytes.boxes()) {
        const Box packed = Box(box.first, box.rows, box.first.size()).at(address);
        mover_.touch({id, buffers_[id]}, box, Hazards::Mode::read);
        schedule_.add(the_host, step::Copy{{host_memory, id, box.first.begin, box.pitch},
                                           {host_memory, address_space, address, packed.pitch},
                                           box.size(),
                                           id,
                                           address_space,
                                           packed});
        address += box.size();
    }
}

bool Planner::is_ready_on_host(BufferId id, const ByteSet& bytes) {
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
