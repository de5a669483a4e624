#pragma once

#include "frontends/icd/queue.hpp"

namespace chorus::icd {

using Events = SmallVector<std::shared_ptr<Event>, 2>;

/// A command, or a user event.
///
/// The engine keeps the order of all that touches the same bytes. So a command is *issued* to it as soon as
/// its predecessors have been, long before they end, and only a user event ever holds one back. It is
/// *complete* when its own work and its predecessors are: the program sees the order that it asked for.
///
/// One lock guards the graph. It is taken under the engine's, so the engine is never called with it.
class Event : public Object<Event, cl_event, CL_INVALID_EVENT> {
public:
    /// Hands the work to the engine, with the observer.
    using Work = std::function<void(std::unique_ptr<Observer>)>;
    using Callback = void(CL_CALLBACK*)(cl_event, cl_int, void*);

    /// Nanoseconds on the host's steady clock.
    struct Times {
        cl_ulong queued = 0;
        cl_ulong submitted = 0;
        cl_ulong started = 0;
        cl_ulong ended = 0;
    };

    explicit Event(std::shared_ptr<Context> owner);
    Event(std::shared_ptr<Queue> line, cl_command_type command);

    /// Null work only waits. If `tally` is given, the launch is counted there when it has run.
    void enqueue(std::span<const cl_event> waits, Work work, RunStats::Kernel* tally);
    /// Of a user event.
    void set_status(cl_int outcome);
    void add_callback(cl_int when, Callback function, void* data);

    /// Positive until it is over.
    cl_int status() const { return status_; }
    /// Only once it is complete.
    const Times& times() const { return times_; }

    static Events unfinished_in(const Queue& queue);
    static void wait(const Events& events);

    const std::shared_ptr<Context> context;
    const std::shared_ptr<Queue> queue;  ///< Null for a user event.
    const cl_command_type type;

private:
    class Watcher;
    struct Registered {
        cl_int when;
        Callback function;
        void* data;
    };

    bool profiled() const { return queue && queue->profiles(); }
    static void issue(std::shared_ptr<Event> first);
    void hand_over_work();
    // These need the lock. They leave in `ended` what must not be destroyed while it is held.
    void follow(Event& earlier);
    void mark_issued(Events& ready, Events& ended);
    void work_done(const Observer::Outcome& outcome, Events& ended);
    void count_down(Events& ended);
    void complete(Events& ended);
    void move_to(cl_int status);

    std::atomic<cl_int> status_;
    cl_int failure_ = CL_SUCCESS;
    Work work_;
    RunStats::Kernel* tally_ = nullptr;
    bool issued_ = false;
    bool worked_ = false;
    unsigned unissued_before_ = 0;
    unsigned awaited_ = 2;  ///< Its issue, its work, and each predecessor.
    Events successors_;
    std::vector<Registered> callbacks_;
    Times times_;
    std::optional<cl_ulong> kernel_time_;
};

/// The three parameters that every command ends with.
struct Order {
    cl_uint count;
    const cl_event* waits;
    cl_event* event;
};

/// A command while its arguments are being checked.
class Enqueue {
public:
    Enqueue(cl_command_queue handle, cl_command_type type, Order order);

    /// Refuses an object of another context.
    void check_context(const Context& other) const {
        require(&other == queue.context.get(), CL_INVALID_CONTEXT);
    }
    void submit(Event::Work work, bool blocking = false, RunStats::Kernel* tally = nullptr) const;

    Queue& queue;

private:
    cl_command_type type_;
    Order order_;
};

}  // namespace chorus::icd
