#include "frontends/icd/event.hpp"

#include "base/clock.hpp"
#include "frontends/icd/callback_thread.hpp"

#include <algorithm>

namespace chorus::icd {
namespace {

// Both are trivially destructible, and so still there while statics are destroyed.
constinit std::mutex graph_mutex;
constinit std::atomic<unsigned> waiting_threads = 0;

cl_ulong nanoseconds(Seconds time) {
    return static_cast<cl_ulong>(time * 1e9);
}

/// Waiters look again whenever the engine has news. This is for news that came from elsewhere.
void rouse_waiters(const Events& ended) {
    if (!ended.empty() && waiting_threads > 0) the_engine().recheck();
}

}  // namespace

class Event::Watcher final : public Observer {
public:
    explicit Watcher(std::shared_ptr<Event> event) : event_(std::move(event)) {}

    void finished(const Outcome& outcome) override {
        const std::lock_guard lock(graph_mutex);
        event_->work_done(outcome, ended_);
    }

private:
    std::shared_ptr<Event> event_;
    Events ended_;
};

Event::Event(std::shared_ptr<Context> owner)
    : context(std::move(owner)), type(CL_COMMAND_USER), status_(CL_SUBMITTED), awaited_(1) {}

Event::Event(std::shared_ptr<Queue> line, cl_command_type command)
    : context(line->context), queue(std::move(line)), type(command), status_(CL_QUEUED) {
    if (profiled()) times_.queued = nanoseconds(steady_now());
}

void Event::enqueue(std::span<const cl_event> waits, Work work, RunStats::Kernel* tally) {
    const bool orders = type == CL_COMMAND_MARKER || type == CL_COMMAND_BARRIER;
    work_ = std::move(work);
    tally_ = tally;
    std::shared_ptr<Event> replaced;  // it must not be destroyed under the lock
    std::unique_lock lock(graph_mutex);
    for (cl_event earlier : waits) follow(from(earlier));
    if (queue->barrier_) follow(*queue->barrier_);
    if (orders && waits.empty()) {
        for (const auto& earlier : queue->loose_) follow(*earlier);
    }
    if (queue->in_order() || type == CL_COMMAND_BARRIER) {
        replaced = std::exchange(queue->barrier_, shared_from_this());
    } else {
        queue->loose_.insert(shared_from_this());
    }
    if (unissued_before_ > 0) return;
    lock.unlock();
    issue(shared_from_this());
}

void Event::follow(Event& earlier) {
    if (earlier.status_ < 0) failure_ = CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
    if (earlier.status_ <= CL_COMPLETE) return;
    earlier.successors_.push_back(shared_from_this());
    ++awaited_;
    if (!earlier.issued_) ++unissued_before_;
}

/// Goes on to all that were only waiting for this one to be issued, oldest first.
void Event::issue(std::shared_ptr<Event> first) {
    Events ready{std::move(first)};
    Events ended;
    for (std::size_t next = 0; next < ready.size(); ++next) {
        const std::shared_ptr<Event> event = std::move(ready[next]);
        event->hand_over_work();
        const std::lock_guard lock(graph_mutex);
        event->mark_issued(ready, ended);
    }
    rouse_waiters(ended);
}

void Event::hand_over_work() {
    const Work work = std::exchange(work_, nullptr);  // it holds buffers, which may wait when they go
    std::unique_lock lock(graph_mutex);
    if (profiled()) times_.submitted = nanoseconds(steady_now());
    Events none;  // nothing can end before it is issued
    if (!work || failure_ != CL_SUCCESS) return work_done({}, none);
    lock.unlock();
    try {
        work(std::make_unique<Watcher>(shared_from_this()));
    } catch (const std::exception& error) {
        lock.lock();
        work_done({error.what(), {}}, none);
    }
}

void Event::mark_issued(Events& ready, Events& ended) {
    issued_ = true;
    move_to(CL_SUBMITTED);
    for (const auto& successor : successors_) {
        if (failure_ != CL_SUCCESS) successor->failure_ = CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
        if (--successor->unissued_before_ == 0) ready.push_back(successor);
    }
    count_down(ended);
}

void Event::work_done(const Observer::Outcome& outcome, Events& ended) {
    if (std::exchange(worked_, true)) return;
    if (!outcome.error.empty()) {
        failure_ = CL_OUT_OF_RESOURCES;
        if (!queue->has_untold_failure.exchange(true))
            CallbackThread::get().post(
                [owner = context, message = std::string(outcome.error)] { owner->tell(message); });
    }
    if (tally_ != nullptr && !outcome.work.empty()) tally_->count(outcome.work);
    const auto moved_nothing = [](const DeviceWork& work) { return work.bytes_in + work.bytes_out == 0; };
    if (profiled() && !outcome.work.empty() && std::ranges::all_of(outcome.work, moved_nothing))
        kernel_time_ =
            nanoseconds(std::ranges::max(outcome.work, {}, &DeviceWork::busy_seconds).busy_seconds);
    count_down(ended);
}

/// A whole queue can end at once, so this does not recurse.
void Event::count_down(Events& ended) {
    if (--awaited_ > 0) return;
    std::size_t next = ended.size();
    ended.push_back(shared_from_this());
    for (; next < ended.size(); ++next) ended[next]->complete(ended);
}

void Event::complete(Events& ended) {
    if (profiled()) {
        const cl_ulong now = nanoseconds(steady_now());
        times_.started = std::max(times_.started, times_.submitted);
        // News of an end comes late, so the devices' own clocks say how long a kernel took, where they can.
        times_.ended =
            std::max(times_.started + 1, kernel_time_ ? std::min(now, times_.started + *kernel_time_) : now);
    }
    for (auto& successor : successors_) {
        if (failure_ != CL_SUCCESS && successor->failure_ == CL_SUCCESS)
            successor->failure_ = CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
        successor->times_.started = std::max(successor->times_.started, times_.ended);
        if (--successor->awaited_ == 0) ended.push_back(std::move(successor));
    }
    successors_.clear();
    if (queue && queue->barrier_.get() == this) queue->barrier_.reset();
    if (queue && !queue->loose_.empty()) queue->loose_.erase(shared_from_this());
    move_to(failure_);
}

/// Callbacks are posted first, so that whoever sees the status can wait for them.
void Event::move_to(cl_int status) {
    std::ranges::stable_sort(callbacks_, std::greater(), &Registered::when);
    std::erase_if(callbacks_, [&](const Registered& callback) {
        if (status > callback.when) return false;
        CallbackThread::get().post([self = shared_from_this(), callback, status] {
            callback.function(self->handle(), status < 0 ? status : callback.when, callback.data);
        });
        return true;
    });
    status_ = status;
}

void Event::set_status(cl_int outcome) {
    Events ready;
    Events ended;
    {
        const std::lock_guard lock(graph_mutex);
        require(!issued_, CL_INVALID_OPERATION);
        failure_ = outcome;
        mark_issued(ready, ended);
    }
    for (auto& event : ready) issue(std::move(event));
    rouse_waiters(ended);
}

void Event::add_callback(cl_int when, Callback function, void* data) {
    std::unique_lock lock(graph_mutex);
    const cl_int status = status_;
    if (status > when) return callbacks_.push_back({when, function, data});
    lock.unlock();
    function(handle(), status < 0 ? status : when, data);
}

Events Event::unfinished_in(const Queue& queue) {
    const std::lock_guard lock(graph_mutex);
    Events events(queue.loose_.begin(), queue.loose_.end());
    if (queue.barrier_) events.push_back(queue.barrier_);
    return events;
}

void Event::wait(const Events& events) {
    const auto* next = events.begin();
    const auto all_over = [&] {
        while (next != events.end() && (*next)->status() <= CL_COMPLETE) ++next;
        return next == events.end();
    };
    if (!all_over()) {
        ++waiting_threads;
        the_engine().wait_for(all_over);
        --waiting_threads;
    }
    CallbackThread::get().catch_up();
}

Enqueue::Enqueue(cl_command_queue handle, cl_command_type type, Order order)
    : queue(Queue::from(handle)), type_(type), order_(order) {
    require((order.count == 0) == (order.waits == nullptr), CL_INVALID_EVENT_WAIT_LIST);
    for (cl_event earlier : std::span(order.waits, order.count))
        check_context(*Event::from(earlier, CL_INVALID_EVENT_WAIT_LIST).context);
}

void Enqueue::submit(Event::Work work, bool blocking, RunStats::Kernel* tally) const {
    const auto event = std::make_shared<Event>(queue.shared_from_this(), type_);
    event->enqueue({order_.waits, order_.count}, std::move(work), tally);
    if (blocking) {
        Event::wait({event});
        require(event->status() == CL_COMPLETE, event->status());
    }
    if (order_.event != nullptr) *order_.event = event->hand_out();
}

}  // namespace chorus::icd
