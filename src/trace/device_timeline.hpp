#pragma once

#include "trace/device_clock.hpp"

#include <functional>
#include <set>

namespace chorus::trace {

/// Gives each of a device's commands its time on the host's clock, such that those of one queue never
/// overlap.
///
/// Timing a short command costs as much as running it, so some have no stamps. They are laid back to back, at
/// their expected lengths, before the next command of their queue that has.
class DeviceTimeline {
public:
    /// The record's span is final. If it has no stamps, that span is an estimate.
    using Sink = std::function<void(const Record&)>;

    DeviceTimeline(bool overlaps, Sink sink) : overlaps_(overlaps), sink_(std::move(sink)) {}

    /// The records of one queue come in their order.
    void add(Record record);
    void flush();

private:
    struct Queue {
        Seconds free_at = 0;
        std::vector<Record> unstamped;
    };

    /// `may_compile` says that a long wait before `until` is for the driver's compiler, and not for them.
    void place_unstamped(Queue& queue, Seconds until, bool may_compile = false);
    bool is_first_of_its_variant(const Record& run);
    void note_compiling(const Record& run, Seconds submitted);

    bool overlaps_;
    Sink sink_;
    DeviceClock clock_;
    std::array<Queue, 3> queues_;
    std::set<std::pair<const Label*, std::uint64_t>> variants_run_;
};

}  // namespace chorus::trace
