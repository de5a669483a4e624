#pragma once

#include "base/signal.hpp"
#include "providers/command.hpp"
#include "providers/opencl/context.hpp"

#include <deque>
#include <memory>

namespace chorus::opencl {

/// An in-order queue and the commands in flight on it. Events cost as much as small launches do, so a command
/// may go without: it is known to be done when a later one is.
class CommandQueue {
public:
    struct Entry {
        Ticket ticket;
        Seconds expected = 0;
        bool timed = false;
        bool urgent = false;
        Handle<cl_event> event{};
        std::vector<Handle<cl_event>> earlier_events{};  ///< Where a command took several calls.
        bool watched = false;
        Seconds not_before = 0;  ///< It waits for a long kernel that should end then.
    };

    /// In one that is `traced`, every command with an event gets its stamps.
    CommandQueue(const Context& context, bool timed, bool traced)
        : api_(context.api()), queue_(context.create_queue(timed || traced)), traced_(traced) {}

    cl_command_queue handle() const { return queue_.get(); }
    void push(Entry entry);

    /// The event that tells when this command is done, or null if it is not in flight here.
    cl_event event_for(Ticket ticket) const;

    /// Starts what was pushed. The last entry must have an event.
    void flush();

    /// For when that cannot be kept to: waits for all that is in flight, and reports it as failed.
    void abandon(const std::string& error, std::vector<Completion>& completions);

    void drain() noexcept;

    void collect(std::vector<Completion>& completions);
    std::optional<Seconds> next_due() const;
    Seconds all_due() const;

    /// Has `signal` raised when there is something to collect.
    void watch(const std::shared_ptr<Signal>& signal);

private:
    std::size_t next_to_wait_for() const;
    void read_times(const Entry& entry, Completion& completion) const;

    const Api& api_;
    Handle<cl_command_queue> queue_;
    bool traced_;
    std::deque<Entry> entries_;
    Seconds busy_since_ = 0;  ///< When the oldest entry began, as far as the host knows.
    bool unflushed_ = false;
    bool watching_ = false;
};

}  // namespace chorus::opencl
