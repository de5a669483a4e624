/// Places a device's commands on the host's clock, so that those of one queue never overlap.
///
/// Timing a short command costs as much as running it, so some have no timestamps. Those are laid back to
/// back, at their expected lengths, before the next timestamped command of their queue.
#pragma once

#include "trace/device_clock.hpp"

#include <functional>
#include <set>

namespace chorus::trace {

class DeviceTimeline {
public:
    /// The record's span is final. If it has no stamps, that span is an estimate.
    using Sink = std::function<void(const Record&)>;

    DeviceTimeline(bool overlaps, Sink sink) : overlaps_(overlaps), sink_(std::move(sink)) {}

    /// The records of each queue must come in order.
    void add(Record record);
    void flush();

private:
    struct Queue {
        Seconds free_at = 0;
        std::vector<Record> unstamped;
    };

    /// With `may_compile`, a long gap before `until` is put down to the driver's compiler, not the commands.
    void place_unstamped(Queue& queue, Seconds until, bool may_compile = false);
    bool is_first_of_its_variant(const Record& record);
    void note_compiling(const Record& record, Seconds submitted);

    bool overlaps_;
    Sink sink_;
    DeviceClock clock_;
    std::array<Queue, 3> queues_;
    std::set<std::pair<const Label*, std::uint64_t>> variants_run_;
};

}  // namespace chorus::trace
