#include "providers/cuda/stream.hpp"

#include <algorithm>

namespace chorus::cuda {
namespace {

/// A float holds this many milliseconds to a tenth of a microsecond.
constexpr Seconds oldest_origin = 1;

std::optional<Seconds> time_between(const Owned<EventHandle>& start, const Owned<EventHandle>& end) {
    float milliseconds = 0;
    if (api().cuEventElapsedTime(&milliseconds, start.get(), end.get()) != Status::success)
        return std::nullopt;
    return milliseconds * millisecond;
}

}  // namespace

void EventClock::start(const Context& context, StreamHandle stream) {
    origin_ = context.create_event(true);
    const Context::Scope scope(context);
    check(api().cuEventRecord(origin_.get(), stream), "starting the device's clock");
    check(api().cuEventSynchronize(origin_.get()), "starting the device's clock");
}

Seconds EventClock::time_of(Owned<EventHandle>& event) {
    const Seconds time = origin_time_ + time_between(origin_, event).value_or(0);
    if (time > origin_time_ + oldest_origin) {
        std::swap(origin_, event);
        origin_time_ = time;
    }
    return time;
}

Owned<EventHandle> Stream::record(bool is_timed) {
    std::vector<Owned<EventHandle>>& spares = spare_events_[is_timed ? 1 : 0];
    if (spares.empty()) spares.push_back(context_->create_event(is_timed));
    Owned<EventHandle> event = std::move(spares.back());
    spares.pop_back();
    check(api().cuEventRecord(event.get(), handle()), "recording an event");
    return event;
}

void Stream::flush() {
    if (entries_.empty() || entries_.back().event) return;
    const Context::Scope scope(*context_);
    entries_.back().event = record(false);
    silence_ = 0;
}

bool Stream::has_pending_event() const {
    return std::ranges::any_of(entries_,
                               [](const StreamEntry& entry) { return static_cast<bool>(entry.event); });
}

void Stream::end_batch() {
    if (entries_.empty() || entries_.back().event) return;
    if (is_silence_urgent_ || !has_pending_event()) return flush();
    const Context::Scope scope(*context_);
    replayer_.flush();
}

void Stream::prepare(const Command& command, Seconds patience) {
    if (silence_ + command.expected >= (is_silence_urgent_ ? tuning::short_command : patience)) flush();
}

Stream::Position Stream::first_with_event(Position position) {
    while (event_at(position) == nullptr && position + 1 < next_position()) ++position;
    if (event_at(position) == nullptr) flush();
    return position;
}

bool Stream::wait_for(Stream& other, Position position) {
    if (&other == this || position < other.first_) return false;
    auto* known = std::ranges::find(awaited_, &other, &decltype(awaited_)::value_type::first);
    if (known == awaited_.end()) known = &awaited_.emplace_back(&other, 0);
    if (position < known->second) return false;
    flush();  // or whoever waits for the earlier commands would wait for the other stream too
    const Position reached = other.first_with_event(position);
    check(api().cuStreamWaitEvent(handle(), other.event_at(reached), 0), "waiting for a command");
    known->second = reached + 1;
    return true;
}

EventHandle Stream::mark() {
    Owned<EventHandle> event = record(false);
    return spare_events_[0].emplace_back(std::move(event)).get();
}

void Stream::follow(EventHandle mark) {
    flush();
    const Context::Scope scope(*context_);
    check(api().cuStreamWaitEvent(handle(), mark, 0), "waiting for a copy");
}

StreamEntry Stream::begin(const Command& command) {
    StreamEntry entry(command);
    entry.is_stamped = traced_ || command.may_overlap;
    if (command.timed || traced_) entry.start = record(true);
    return entry;
}

void Stream::push(StreamEntry entry) {
    if (entry.start) entry.event = record(true);
    is_silence_urgent_ = entry.urgent || (is_silence_urgent_ && !entries_.empty() && !entries_.back().event);
    silence_ = entry.event ? 0 : silence_ + entry.expected;
    append(std::move(entry));
}

void Stream::await(Position position) {
    const Context::Scope scope(*context_);
    if (position >= first_)
        check(api().cuEventSynchronize(event_at(first_with_event(position))), "a command");
}

void Stream::read_times(StreamEntry& entry, Completion& completion) {
    const std::optional<Seconds> seconds = time_between(entry.start, entry.event);
    if (entry.timed) completion.seconds = seconds;
    if (!entry.is_stamped || !seconds) return;
    const Seconds start = clock_.time_of(entry.start);
    completion.stamps = {start, start + *seconds};
}

std::string Stream::collect(std::vector<Completion>& completions) {
    if (entries_.empty()) return {};
    const Context::Scope scope(*context_);
    for (;;) {
        if (!has_pending_event()) flush();
        const auto last = std::ranges::find_if(
            entries_, [](const StreamEntry& entry) { return static_cast<bool>(entry.event); });
        const Status status =
            last == entries_.end() ? Status::not_ready : api().cuEventQuery(last->event.get());
        if (status == Status::not_ready) return {};
        if (status != Status::success) {
            std::string error = "a command failed with " + error_name(status);
            abandon(error, completions);
            return error;
        }
        busy_since_ = steady_now();
        for (auto count = last - entries_.begin() + 1; count > 0; --count, ++first_, entries_.pop_front()) {
            StreamEntry& entry = entries_.front();
            Completion& completion =
                completions.emplace_back(Completion{.ticket = entry.ticket, .noticed = busy_since_});
            if (entry.finish) entry.finish();
            if (entry.start) read_times(entry, completion);
            if (entry.event) spare_events_[entry.start ? 1 : 0].push_back(std::move(entry.event));
            if (entry.start) spare_events_[1].push_back(std::move(entry.start));
        }
    }
}

void Stream::abandon(const std::string& error, std::vector<Completion>& completions) {
    for (const StreamEntry& entry : entries_) completions.push_back({entry.ticket, std::nullopt, error});
    drain();
}

void Stream::synchronize() noexcept {  // NOLINT(bugprone-exception-escape): the driver is loaded by now
    const Context::Scope scope(*context_);
    api().cuStreamSynchronize(stream_.get());
}

void Stream::drain() noexcept {  // NOLINT(bugprone-exception-escape): the driver is loaded by now
    replayer_.drop_held();
    synchronize();
    first_ += entries_.size();
    entries_.clear();
    silence_ = 0;
}

}  // namespace chorus::cuda
