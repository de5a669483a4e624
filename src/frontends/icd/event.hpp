/// cl_event: a command or a user event. The engine's task graph orders events, and this class adds OpenCL's
/// status, profiling times and callbacks.
#pragma once

#include "frontends/icd/callback_thread.hpp"
#include "frontends/icd/queue.hpp"
#include "runtime/tiered_program.hpp"

#include <map>

namespace chorus::icd {

class Event final : public Object<Event, cl_event, CL_INVALID_EVENT, EventNode> {
public:
    using Callback = void(CL_CALLBACK*)(cl_event, cl_int, void*);

    /// Nanoseconds on the host's steady clock.
    struct Times {
        cl_ulong queued = 0;
        cl_ulong submitted = 0;
        cl_ulong started = 0;
        cl_ulong ended = 0;
    };

    /// Where a launch's time is counted towards its program's next tier. It may be null.
    using Account = std::shared_ptr<detail::TieredProgram::Account>;

    explicit Event(std::shared_ptr<Context> owner);
    Event(std::shared_ptr<Queue> owner, cl_command_type command, Account account);

    /// For user events only.
    void set_status(cl_int outcome);
    void add_callback(cl_int when, Callback function, void* data);

    /// Positive until the event has completed or failed.
    cl_int status() const { return status_; }
    /// Valid once the event is complete.
    const Times& times() const { return times_; }

    static void wait(std::span<const std::shared_ptr<EventNode>> events);

    const std::shared_ptr<Context> context;
    const std::shared_ptr<Queue> queue;  ///< Null for a user event.
    const cl_command_type type;

private:
    bool profiled() const { return queue && queue->profiles(); }

    void on_ready() noexcept override;
    void on_issued() noexcept override { move_to(CL_SUBMITTED); }
    void on_running() noexcept override { move_to(CL_RUNNING); }
    void on_work_done(const Observer::Outcome& outcome) noexcept override;
    void on_predecessor_complete(const EventNode& predecessor) noexcept override;
    void on_complete() noexcept override;
    void move_to(cl_int status);

    const Account account_{};
    std::atomic<cl_int> status_;
    std::atomic<bool> was_set_ = false;
    // Under the engine's lock.
    cl_int failure_ = CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;      ///< Its status if it has failed.
    std::map<cl_int, CallbackThread::Calls, std::greater<>> callbacks_;  ///< By awaited status.
    Times times_;
    std::optional<cl_ulong> kernel_time_;
    bool moved_data_ = false;
};

/// The three parameters that every clEnqueue* function ends with.
struct Order {
    cl_uint count;
    const cl_event* waits;
    cl_event* event;
};

/// A clEnqueue* call in progress. The constructor checks the queue and the wait list.
class Enqueue {
public:
    Enqueue(cl_command_queue handle, cl_command_type type, Order order);

    /// Refuses an object of another context.
    void check_context(const Context& other) const {
        require(&other == queue.context.get(), CL_INVALID_CONTEXT);
    }
    /// Whether only the order of its queue ties the command to others, and nobody can ask about it.
    bool needs_no_event() const { return order_.count == 0 && order_.event == nullptr && queue.in_order(); }
    void submit(Event::Work work, bool blocking = false, Event::Account account = {}) const;

    Queue& queue;

private:
    cl_command_type type_;
    Order order_;
};

}  // namespace chorus::icd
