/// The commands in flight on one of a driver's in-order queues, and when they should end. An event costs as
/// much as a small launch, so a command may have none: it is known to be done when a later command is.
#pragma once

#include "core/tuning.hpp"
#include "providers/command.hpp"

#include <cmath>
#include <deque>

namespace chorus {

struct PendingCommand {
    Ticket ticket;
    Seconds expected = 0;
    bool timed = false;
    bool urgent = false;
    Seconds not_before = 0;  ///< When a long kernel that the command waits for should end.

    explicit PendingCommand(const Command& command)
        : ticket(command.ticket), expected(command.expected), timed(command.timed), urgent(command.urgent) {}
};

/// An `Entry` is a PendingCommand with an `event`, which may be null. Once a queue is flushed, some entry has
/// one.
template <class Entry>
class PendingCommands {
public:
    std::size_t size() const { return entries_.size(); }

    /// The last command that is in flight here.
    std::optional<Ticket> last() const {
        return entries_.empty() ? std::nullopt : std::optional(entries_.back().ticket);
    }

    std::optional<Seconds> next_due() const {
        if (entries_.empty()) return std::nullopt;
        Seconds due = busy_since_;
        for (std::size_t index = 0, end = next_to_wait_for(); index <= end; ++index)
            due = std::max(due, entries_[index].not_before) + entries_[index].expected;
        return due;
    }

    /// The `not_before` of a command in another queue that waits for all of this one.
    Seconds end_if_distant() const {
        Seconds due = busy_since_;
        for (const Entry& entry : entries_) due += entry.expected;
        return due > steady_now() + tuning::long_kernel ? due : 0;
    }

protected:
    void append(Entry entry) {
        if (entries_.empty()) busy_since_ = steady_now();
        entries_.push_back(std::move(entry));
    }

    /// Picks an entry near or before the middle, so that the device has work left while the host wakes up.
    std::size_t next_to_wait_for() const {
        std::size_t index = 0;
        for (Seconds ahead = 0; 2 * (index + 1) < entries_.size(); ++index) {
            ahead += entries_[index + 1].expected;
            if (ahead > tuning::longest_unreported || entries_[index].urgent) break;
        }
        const auto has_event = [&](std::size_t at) { return static_cast<bool>(entries_[at].event); };
        while (!has_event(index) && index + 1 < entries_.size()) ++index;
        while (!has_event(index) && index > 0) --index;
        return index;
    }

    std::deque<Entry> entries_;
    Seconds busy_since_ = 0;  ///< When the oldest entry began, as far as the host knows.
};

/// A command that waits for another queue looks overdue, so of two due times the one nearest to now counts.
inline std::optional<Seconds> nearer_due(std::optional<Seconds> first, std::optional<Seconds> second,
                                         Seconds now) {
    return !first || (second && std::abs(*second - now) < std::abs(*first - now)) ? second : first;
}

}  // namespace chorus
