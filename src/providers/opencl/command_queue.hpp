/// An in-order OpenCL queue and the commands in flight on it. An event costs as much as a small launch, so a
/// command may have none: it is known to be done when a later command is.
#pragma once

#include "base/signal.hpp"
#include "providers/command.hpp"
#include "providers/opencl/context.hpp"

#include <deque>
#include <memory>

namespace chorus::opencl {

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
        Seconds not_before = 0;  ///< When a long kernel that the command waits for should end.
    };

    /// If `traced`, every command with an event gets time stamps.
    CommandQueue(const Context& context, bool timed, bool traced)
        : api_(context.api()), queue_(context.create_queue(timed || traced)), traced_(traced) {}

    cl_command_queue handle() const { return queue_.get(); }
    void push(Entry entry);

    /// The last command that is in flight here.
    std::optional<Ticket> last() const {
        return entries_.empty() ? std::nullopt : std::optional(entries_.back().ticket);
    }
    /// The event that tells when this command is done, or null if it is not in flight here.
    cl_event event_for(Ticket ticket) const;

    /// Starts what was pushed. The last entry must have an event.
    void flush();

    /// For when an enqueue or a flush has failed: waits for the commands in flight, and reports
    /// them as failed.
    void abandon(const std::string& error, std::vector<Completion>& completions);

    void drain() noexcept;

    void collect(std::vector<Completion>& completions);
    std::optional<Seconds> next_due() const;
    Seconds all_due() const;

    /// Sets a callback that raises `signal` when there is something to collect.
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
