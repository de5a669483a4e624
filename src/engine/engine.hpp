#pragma once

#include "base/exit_guard.hpp"
#include "base/ticker.hpp"
#include "engine/engine_state.hpp"
#include "engine/launch_task.hpp"
#include "engine/task_graph.hpp"
#include "engine/transfer_task.hpp"
#include "providers/simulated/virtual_clock.hpp"

#include <atomic>
#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>

namespace chorus {

/// Takes launches and buffer tasks in program order, and sees them through planner and executor.
/// Every door into Chorus ends here. It is safe from several threads.
///
/// There is no scheduler thread. Whichever thread brings news, a caller with a launch or a worker with a
/// completion, takes the one lock and does all that the news makes possible. Drivers are entered after that.
class Engine {
public:
    struct Settings {
        Policy policy{};
        Executor::Settings
            execution{};  ///< With a virtual clock, nothing happens except while a caller waits.
        Log log{};
        /// Other ranks wait for what callers do next, so those must not give their turn on a core away by
        /// spinning.
        bool callers_are_awaited = false;
    };

    /// The devices and the recorder must outlive it.
    Engine(std::span<Device* const> devices, const Settings& settings);
    Engine(const Engine&) = delete;
    Engine& operator=(const Engine&) = delete;
    ~Engine();

    bool is_simulated() const { return clock_ != nullptr; }
    Seconds now() const { return is_simulated() ? clock_->now() : steady_now(); }
    std::span<const DeviceTraits> devices() const { return state_.planner.devices(); }
    const Policy& policy() const { return state_.balancer.policy(); }
    /// Null unless there is a trace.
    trace::Recorder* recorder() const { return recorder_; }
    HostPool& host_pool() { return state_.executor.host_pool(); }

    BufferId add_buffer(HostPool::Allocation memory, Bytes size, const Pattern& fill = nullptr);

    /// The memory is freed when the last use has finished.
    void remove_buffer(BufferId id);

    /// Waits for the last use instead, and leaves the final contents in the memory. Throws if they are lost.
    void hand_back_buffer(BufferId id, Bytes size);
    /// Waits for the last use, and leaves the memory as it happens to be.
    void withdraw_buffer(BufferId id);
    /// The buffer whose offsets are the program's addresses, for the outer end of a `Transfer`.
    BufferId address_space() const { return state_.address_space; }

    /// From now on each command leaves what it does to this buffer in the host's memory, and trusts no other
    /// copy.
    void share_with_host(BufferId id, HostSharing sharing);

    /// Waits for all earlier commands that use this part of the buffer's host memory. It moves no bytes.
    void wait_for_host_memory(BufferId id, ByteRange range);

    /// Calls `action` under the lock, which guards the profiles' histories.
    void inspect(const std::function<void()>& action);

    /// Waits until the host may touch the bytes. Throws if any that it needs are lost.
    void access(BufferId id, const ByteSet& bytes, Access access);
    /// The same without waiting.
    void access(BufferId id, const ByteSet& bytes, Access access, std::unique_ptr<Observer> observer);
    void fill(BufferId id, const ByteSet& bytes, const Pattern& pattern,
              std::unique_ptr<Observer> observer = {});
    void copy(BufferId source, ByteRange range, BufferId target, Bytes position);
    void transfer(Transfer transfer, std::unique_ptr<Observer> observer);

    /// What the device needs for its most demanding slice, or for all if the job stays whole, by slot.
    /// Empty if that fits.
    std::vector<Bytes> excess_demand(DeviceIndex device, const LaunchView& launch);

    std::shared_ptr<LaunchTask> launch(LaunchRequest request, std::unique_ptr<Observer> observer = {});
    LaunchReport wait(const LaunchTask& launch);

    /// Waits for all that came before. Throws the first error since the last call that was not made good.
    void wait_for_all();
    /// Waits, and helps the devices along meanwhile. The condition is tested under the lock, after observers
    /// have been told and after `recheck`.
    void wait_for(std::function<bool()> condition);
    void recheck();

    /// Whether a caller that spins would take a core from the devices.
    bool needs_all_cores();

    /// It takes no lock.
    bool has_failed(DeviceIndex device) const { return state_.executor.has_failed(device); }
    /// Then a thread may be caught in a driver, and neither the engine nor the devices may ever be destroyed.
    bool has_abandoned_a_device();
    /// Waits for all that came before, and throws nothing.
    void settle();

    std::vector<DeviceWork> work();
    /// From now on the totals are kept there, where they can outlast the process.
    void keep_work_in(std::span<DeviceWork> totals);

private:
    struct Waiter {
        std::function<bool()> condition;
        std::atomic<bool> satisfied = false;
        bool roused = false;
    };

    using Lock = std::unique_lock<std::mutex>;

    std::shared_ptr<Task> removal(BufferId id);
    std::shared_ptr<Task> host_access(BufferId id, const ByteSet& bytes, Access access);
    void apply_backpressure(Lock& lock, std::size_t most_ahead);
    void submit(Lock& lock, std::shared_ptr<Task> task, bool host_reads = false);
    void wait_until(Lock& lock, std::function<bool()> condition);
    void deliver(std::span<Completion> completions);
    bool watch_devices();
    bool advance_simulation();
    void enter(std::shared_ptr<Task> task);
    void recover();
    void trace_idle_time();
    void write_trace();

    /// Does all that has become possible, and unlocks.
    void advance(Lock& lock);
    void plan(Task& task, Seconds now);
    void hand_over_steps(Task& task);
    void step_finished(const StepGraph::Node& node, Seconds now);
    void finish_if_done(Task& task, Seconds now);
    bool is_interrupted(const Task& task) const;

    VirtualClock* const clock_;
    trace::Recorder* const recorder_;
    const Seconds caller_spin_;

    std::mutex mutex_;
    std::condition_variable wake_;
    std::vector<Waiter*> waiters_;
    std::list<std::shared_ptr<Task>> unfinished_;  ///< Oldest first.
    std::list<std::shared_ptr<Task>>
        finished_;  ///< Destroying them can be slow, so it waits until the lock is let go.
    std::size_t unfinished_steps_ = 0;
    Seconds last_finish_ = now();
    TaskGraph graph_;
    std::vector<Task*> to_resume_;
    std::vector<DeviceWork> own_work_;
    std::span<DeviceWork> work_ = own_work_;
    std::string unreported_failure_;
    std::vector<std::shared_ptr<Task>> leaked_;  ///< An abandoned device's commands point into them.
    Seconds next_watch_ = 0;                     ///< On the virtual clock.

    EngineState state_;  ///< Its threads use all of the above.
    std::optional<Ticker> watchdog_;
    std::optional<Ticker> trace_writer_;
    ExitGuard exit_guard_{[this] { settle(); }};
};

}  // namespace chorus
