/// Takes launches and buffer operations in program order, and drives them through the task graph, the planner
/// and the executor. Every front end calls the engine, from any thread.
///
/// There is no scheduler thread. A caller with a new task, or a worker with a completion, takes the engine's
/// one lock and does all the work that has become possible. Under that lock no driver is entered, no user
/// code runs, and no large block is copied. docs/architecture.md has the order of the locks.
///
/// A call that throws before its task is accepted has changed nothing. A later exception, on any thread,
/// fails the tasks that are under way, and the engine goes on with the next.
#pragma once

#include "base/exit_guard.hpp"
#include "base/ticker.hpp"
#include "engine/launch_task.hpp"
#include "engine/recovery.hpp"
#include "engine/replay_task.hpp"
#include "engine/tiler.hpp"
#include "engine/transfer_task.hpp"

#include <absl/functional/function_ref.h>

#include <condition_variable>
#include <mutex>

namespace chorus {

class Engine {
public:
    struct Settings {
        Policy policy{};
        Executor::Settings execution{};
        Log log{};
        /// Other ranks wait on the callers, so a caller must not yield its core in a spin loop.
        bool callers_are_awaited = false;
        Accounting::Settings accounting{};
    };

    using Condition = absl::FunctionRef<bool()>;

    /// The devices and the recorder must outlive the engine.
    Engine(std::span<Device* const> devices, const Settings& settings);
    Engine(const Engine&) = delete;
    Engine& operator=(const Engine&) = delete;
    ~Engine();

    bool is_simulated() const { return simulation_ != nullptr; }
    /// Lets simulated devices go on without a wait. False if nothing more will ever happen.
    bool advance_simulation();
    Seconds now() const { return state_.executor().now(); }
    std::span<const DeviceTraits> devices() const { return state_.devices(); }
    const Policy& policy() const { return state_.policy(); }
    /// Null unless there is a trace.
    trace::Recorder* recorder() const { return recorder_; }
    HostPool& host_pool() { return state_.executor().host_pool(); }

    /// For a program that will transfer from pageable memory. Pins the first card's staging memory in the
    /// background, so that the first transfers need not wait for that.
    void prepare_staging();

    BufferId add_buffer(HostAllocation memory, Bytes size, const Pattern& fill = nullptr);

    /// Returns at once. The memory is freed when the last use has finished.
    void remove_buffer(BufferId id);

    /// Removes the buffer, and waits until its final contents are in host memory. Throws if they are lost.
    void write_back_and_withdraw(BufferId id, Bytes size);
    /// Removes the buffer and waits for its last use, but does not bring the host memory up to date.
    void withdraw_buffer(BufferId id);
    /// The pseudo-buffer whose offsets are host addresses, for the program's end of a `Transfer`.
    BufferId address_space() const { return state_.address_space(); }

    /// From now on each command writes this buffer back to the host, and trusts no other copy of it.
    void share_with_host(BufferId id, HostSharing sharing);

    void set_purpose(BufferId id, Purpose purpose);
    /// Lets the engine free the buffer's host memory where devices hold its bytes, until it is first
    /// accessed.
    void hide_from_host(BufferId id);

    /// Changes with each submitted task that may write the buffer, and is never that of another buffer. None
    /// if the program may write it unseen.
    std::optional<std::uint64_t> version_of(BufferId id);

    /// For buffers that alias host memory: later uses of any of the ranges wait for earlier uses of all.
    void order_host_uses(SmallVector<BufferRange> ranges);

    /// Calls `action` under the lock, which guards the profiles' histories.
    void inspect(const std::function<void()>& action);

    /// Waits until the host may touch the bytes. Throws if any that it needs are lost.
    void access(BufferId id, const ByteSet& bytes, Access access);
    /// The same without waiting.
    void access(BufferId id, const ByteSet& bytes, Access access, std::unique_ptr<Observer> observer);
    /// A waiting read of a buffer that is Chorus's own. Its error is not kept for `wait_for_all`.
    void read_internal(BufferId id, const ByteSet& bytes);
    void fill(BufferId id, const ByteSet& bytes, const Pattern& pattern,
              std::unique_ptr<Observer> observer = {});
    void copy(BufferId source, ByteRange range, BufferId target, Bytes position);
    void transfer(Transfer transfer, std::unique_ptr<Observer> observer);

    /// The bytes, by slot, that the device needs for the largest slice, or for all of an unsplit launch.
    /// Empty if they fit.
    std::vector<Bytes> excess_demand(DeviceId device, const LaunchView& launch);

    std::shared_ptr<LaunchTask> launch(LaunchRequest request, std::unique_ptr<Observer> observer = {});
    /// Spares a launch an event of its own, if it can be replayed together with the queue's last command.
    /// That command's event then stands for both. The queue must be in order. On false, the request is
    /// unchanged.
    bool replay_with_last(const EventQueue& queue, LaunchRequest& request);
    /// For a launch that was accepted and cannot run. It fails in its turn, and what it was to write is lost.
    void refuse(LaunchRequest request, std::string cause, std::unique_ptr<Observer> observer);
    LaunchReport wait(const LaunchTask& launch);
    /// Starts the launches that are held back for a replay.
    void flush();

    /// Issues the work now, or else when its last user event is released. Null work makes a marker.
    void enqueue(const std::shared_ptr<EventNode>& event, const EventNode::Position& position,
                 EventNode::Work work);
    /// Completes a user event: an event that was never enqueued.
    void release(EventNode& event, bool failed);
    std::vector<std::shared_ptr<EventNode>> incomplete_in(const EventQueue& queue);

    /// Waits for all earlier tasks. Throws the first error since the last call that recovery did not repair.
    void wait_for_all();
    /// The same, but any error stays for `wait_for_all` to throw.
    void wait_for_tasks();
    /// Collects completions while it waits. The condition is tested under the lock, after observers have run.
    void wait_for(Condition condition);

    /// Whether a caller that spins would take a core from the devices.
    bool needs_all_cores();

    /// Takes no lock.
    bool has_failed(DeviceId device) const { return state_.executor().has_failed(device); }
    /// If so, a thread may be stuck in a driver, and the engine and the devices must never be destroyed.
    bool has_abandoned_a_device();
    /// Like `wait_for_all`, but logs an error instead of throwing it.
    void settle();

    std::vector<DeviceWork> work();
    /// Of all devices together, once the planned steps have run.
    Bytes device_memory_in_use();
    /// Use the result only under the lock: in `inspect`, or in an observer.
    Accounting& accounting() { return state_.accounting(); }
    /// For a launch that was refused before it reached the engine.
    void count_refusal(const std::string& kernel, std::string_view cause);

private:
    class EventObserver;
    using Lock = std::unique_lock<std::mutex>;

    /// Lives on the stack of the waiting thread.
    struct Waiter {
        Condition condition;
        Waiter* next;
        std::atomic<bool> satisfied = false;
        bool should_spin = false;
    };

    std::shared_ptr<Task> removal(BufferId id);
    std::shared_ptr<Task> submit_removal(BufferId id, bool may_be_held);
    std::shared_ptr<Task> host_access(BufferId id, const ByteSet& bytes, Access access);
    void await_access(const std::shared_ptr<Task>& task, Access access);
    void submit(std::shared_ptr<Task> task, std::unique_ptr<Observer> observer = {}, bool host_reads = false,
                std::size_t most_ahead = SIZE_MAX);
    void wait_if_ahead(Lock& lock, std::size_t most_ahead);
    void submit(Lock& lock, std::shared_ptr<Task> task, bool host_reads, std::size_t most_ahead);
    void note_submitted(Task& task);
    void hold(Lock& lock, const std::shared_ptr<LaunchTask>& launch);
    bool may_replay(const LaunchRequest& request);
    void hold_for_replay(Lock& lock, const std::shared_ptr<LaunchTask>& launch);
    void release_replay();
    bool holds_any() const { return replay_ || !tiler_.is_empty(); }
    void release_held();
    void start_held(Lock& lock);
    void release_held_if_due();
    void combine_partials_before(const Task& task);
    void append_and_link(std::shared_ptr<Task> task);
    void issue(EventList ready, const EventNode* enqueued);
    void wait_until(Lock& lock, Condition condition);
    void deliver(const Delivery& delivery);
    bool watch_devices();

    void trace_idle_time();
    void settle_for_exit();
    void write_trace();

    bool guarded(absl::FunctionRef<void()> action);
    /// Does all the work that has become possible, and unlocks.
    void advance(Lock& lock);
    void make_progress(Lock& lock, Seconds now);
    void recover(Lock& lock);
    void plan(Task& task, Seconds now);
    void dispatch_steps(Task& task);
    void step_finished(const StepGraph::Node& node, Seconds now);
    void finish_if_done(Task& task, Seconds now);
    void trim_host_copies_after(const Task& task);
    bool is_interrupted(const Task& task) const;

    Simulation* const simulation_;
    trace::Recorder* const recorder_;
    const Seconds caller_spin_;

    std::mutex mutex_;
    std::condition_variable wake_;
    Waiter* waiters_ = nullptr;
    std::size_t unfinished_steps_ = 0;
    std::vector<Task*> to_resume_;

    std::string unreported_failure_;
    std::exception_ptr exception_;               ///< What has halted the executor, if it is known.
    bool is_restoring_ = false;                  ///< A thread is putting saved bytes back, without the lock.
    std::vector<std::shared_ptr<Task>> leaked_;  ///< Tasks that an abandoned device may still use.
    Seconds next_watch_ = 0;                     ///< On the virtual clock.

    EngineState state_;
    TaskGraph graph_{state_.records(), policy().keep_host_copy};
    Recovery recovery_{state_, graph_};
    Tiler tiler_{state_};
    /// Launches that are held back for a replay. They go at the latest when no task is left, and so need no
    /// timer.
    std::shared_ptr<ReplayTask> replay_;
    std::uint64_t replay_number_ = 0;  ///< Of `replay_`, counted from 1.
    Seconds last_finish_ = now();
    std::optional<Ticker> tiling_timer_;  ///< From when a launch is first held.
    std::optional<Ticker> watchdog_;
    std::optional<Ticker> trace_writer_;
    std::optional<ExitGuard> exit_guard_{std::in_place, [this] { settle_for_exit(); }};
};

}  // namespace chorus
