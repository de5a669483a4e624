#include "trace/device_timeline.hpp"
#include "core/tuning.hpp"

#include <algorithm>

namespace chorus::trace {
namespace {

constexpr std::size_t most_variants = 65536;

}  // namespace

void DeviceTimeline::add(Record record) {
    const bool has_own_queue = overlaps_ && record.activity != Activity::memory;
    Queue& queue = queues_[static_cast<std::size_t>(has_own_queue ? record.activity : Activity::compute)];
    if (record.is_under_way) {
        flush();
        record.span.start = std::max(record.span.start, queue.free_at);
        return sink_(record);
    }
    // Unstamped commands complete together with the next stamped command, if any, and so share its end time.
    if (!queue.unstamped.empty() && queue.unstamped.back().span.end != record.span.end)
        place_unstamped(queue, queue.unstamped.back().span.end);
    if (!record.stamps) return queue.unstamped.push_back(record);

    const Seconds submitted = record.span.start;
    record.span = clock_.to_host(*record.stamps, record.span);
    const bool may_compile = record.activity == Activity::compute && is_first_of_its_variant(record);
    place_unstamped(queue, record.span.start, may_compile);
    record.span.start = std::max(record.span.start, queue.free_at);
    record.span.end = std::max(record.span.end, record.span.start);
    if (may_compile) note_compiling(record, submitted);
    queue.free_at = record.span.end;
    sink_(record);
}

void DeviceTimeline::flush() {
    for (Queue& queue : queues_) {
        if (!queue.unstamped.empty()) place_unstamped(queue, queue.unstamped.back().span.end);
    }
}

void DeviceTimeline::place_unstamped(Queue& queue, Seconds until, bool may_compile) {
    if (queue.unstamped.empty()) return;
    Seconds expected = 0;
    for (const Record& record : queue.unstamped) expected += record.expected;
    const Seconds earliest = std::max(queue.free_at, queue.unstamped.front().span.start);
    if (may_compile && until - earliest - expected >= tuning::shortest_compilation)
        until = earliest + expected;
    const Seconds room = std::max(until - earliest, 0.0);
    const double squeeze = expected > room ? room / expected : 1;
    // A gap too long for pauses means that some command overran. Which one is unknown, so spread it evenly.
    const double count = real(queue.unstamped.size());
    const Seconds unexplained = until - std::max(earliest, queue.unstamped.back().span.start) - expected;
    const Seconds overrun = unexplained > (count + 10) * tuning::longest_pause ? unexplained : 0;

    queue.free_at = earliest + std::max(room - expected - overrun, 0.0);
    for (Record& record : queue.unstamped) {
        record.span = {queue.free_at, queue.free_at + record.expected * squeeze + overrun / count};
        queue.free_at = record.span.end;
        sink_(record);
    }
    queue.unstamped.clear();
}

bool DeviceTimeline::is_first_of_its_variant(const Record& record) {
    if (variants_run_.size() > most_variants) variants_run_.clear();
    return variants_run_.insert({record.label, record.variant}).second;
}

/// Some drivers compile a kernel when it is first launched, and report that time nowhere.
void DeviceTimeline::note_compiling(const Record& record, Seconds submitted) {
    Seconds idle_since = submitted;
    for (const Queue& queue : queues_) idle_since = std::max(idle_since, queue.free_at);
    if (record.span.start - idle_since >= tuning::shortest_compilation)
        sink_({Activity::build, record.label, {idle_since, record.span.start}});
}

}  // namespace chorus::trace
