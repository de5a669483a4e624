/// Runs the planner's steps: a device's steps on its worker, and the host's on the copy threads. Every
/// function needs the engine's lock, unless its comment says otherwise.
///
/// A device that has failed runs nothing more. Every buffer that a failed step was to write is poisoned, and
/// each step that reads a poisoned buffer is cancelled, until the engine calls `take_failure`. An exception
/// may leave any table half changed, so it halts the executor altogether.
#pragma once

#include "exec/copy_pool.hpp"
#include "exec/device_worker.hpp"
#include "exec/host_pool.hpp"
#include "exec/simulation.hpp"
#include "exec/step_graph.hpp"
#include "exec/step_tracer.hpp"
#include "memory/planner.hpp"

#include <deque>
#include <map>

namespace chorus {

/// What only a launch knows about its run and merge steps.
class LaunchDetails {
public:
    virtual ~LaunchDetails() = default;
    virtual Command command(const Step& step, const step::Run& run) const = 0;
    virtual std::span<const BufferId> buffers(DeviceId device) const = 0;
    virtual const LaunchFootprint& footprint() const = 0;
    /// Fills in the trace record's kernel, work-items and placement.
    virtual void describe(const step::Run& run, trace::Recorder& recorder, trace::Record& record) const = 0;
    /// Whether the kernel is Chorus's own, so that its work-items are not the program's.
    virtual bool is_helper() const = 0;
};

/// The task that a step belongs to.
class StepOwner {
public:
    virtual ~StepOwner() = default;
    virtual const LaunchDetails* launch() const { return nullptr; }
    /// The work of a merge step, given where its buffers are. Any thread may do any part of it.
    virtual CopyPool::Work merge(const step::Merge& /*merge*/, std::byte* /*target*/,
                                 const SmallVector<std::byte*>& /*sources*/) const {
        return {};
    }
};

/// The kernel call that a Run step belongs to.
inline const LaunchDetails& launch_of(const StepGraph::Node& node) {
    const LaunchDetails* const helper = std::get<step::Run>(node.step.action).helper;
    return helper != nullptr ? *helper : *node.owner->launch();
}

class Executor {
public:
    struct Settings {
        unsigned copy_threads = 0;
        bool workers_may_spin = false;  ///< Some core is free, so a short wait need not sleep.
        Simulation* simulation = nullptr;
        trace::Recorder* recorder = nullptr;
    };

    /// Bytes of a buffer that were to be copied from one memory to another, and were not.
    struct Damage {
        ByteSet on_host;
        ByteSet on_devices;
    };

    struct FailureState {
        std::string cause;  ///< The first failure. Empty while there is none.
        std::vector<DeviceId> failed_devices;
        std::map<BufferId, Damage> damage;  ///< One entry for each poisoned buffer.
    };

    Executor(std::span<Device* const> devices, const Planner& planner, BufferId address_space,
             const Settings& settings, const Deliver& deliver);
    Executor(const Executor&) = delete;
    Executor& operator=(const Executor&) = delete;
    ~Executor() { stop(); }

    /// Joins the threads, which call the engine. All steps must have finished, and no lock may be held.
    void stop();

    /// It needs no lock.
    HostPool& host_pool() { return host_pool_; }
    Seconds now() const { return simulation_ != nullptr ? simulation_->now() : steady_now(); }

    /// Null unless there is a trace.
    StepTracer* tracer() { return tracer_.get(); }
    void trace_runs_older_than(Seconds age) { tracer_->note_runs(graph_->in_flight(), age); }

    /// Call when a buffer's id comes into use.
    void add_buffer(BufferId id);

    void add(Step&& step, StepOwner& owner);
    std::uint64_t next_step_sequence() const { return graph_->next_sequence(); }

    /// Counts the delivery, and never throws. If it returns true, call `complete` for each completion.
    bool accept(const Delivery& delivery);
    void complete(Completion&& completion);
    /// Starts the ready steps, and returns a finished step or null. The node is valid until the next `add`.
    const StepGraph::Node* advance_to_next_finished();

    /// Starts the ready steps, and has the workers' threads submit them while this thread keeps the lock.
    void start_early();

    // These three may enter a driver, so no lock may be held.
    /// Sends off what was started.
    void kick();
    /// For a caller that spins while it waits.
    void help_workers(bool is_waiting);
    /// For workers without threads. False if they had nothing to do.
    bool advance_workers();

    bool has_failure() const { return !failure_.cause.empty(); }
    bool is_poisoned(BufferId id) const { return failure_.damage.contains(id); }
    /// Call when no step is unfinished. No buffer is poisoned afterwards.
    FailureState take_failure() { return std::exchange(failure_, {}); }

    bool any_device_failed() const { return any_device_failed_; }
    /// It needs no lock.
    bool has_failed(DeviceId device) const { return devices_[device].failed; }
    /// Empty while all is well.
    const std::string& device_failure(DeviceId device) const { return devices_[device].failure; }

    /// The watchdog: abandons each busy device that has finished nothing for a deadline. False if none is
    /// busy. Time is counted in calls, not by the clock, because the whole process may have been suspended.
    bool watch(Seconds deadline);
    /// An abandoned device may wake at any time and go on with its commands. So their steps, and everything
    /// that the steps point to, must be leaked.
    bool is_abandoned(DeviceId device) const { return device != the_host && devices_[device].abandoned; }
    bool any_device_abandoned() const;

    /// Starts no more steps, and ignores completions, until `resume`.
    void halt() { halted_ = true; }
    bool is_halted() const { return halted_; }
    /// Whether no device or copy thread is using any memory.
    bool is_idle() const;
    /// Call when halted and idle.
    void drop_steps();
    void resume();

private:
    struct DeviceEntry {
        Device* device;
        std::array<HostMemory, 2 * segments_per_ring> staging{};
        DeviceId leader;                 ///< The device that it is joined to, or else itself.
        DeviceWorker* worker = nullptr;  ///< The leader's.
        bool is_joined = false;
        std::string failure{};
        std::atomic<bool> failed = false;
        bool abandoned = false;
        std::size_t unfinished = 0;  ///< Counts commands. A leader counts those of its joined devices too.
        unsigned silent_watches = 0;
        Seconds computed_until = 0;  ///< The earliest that its last timed kernel can have ended.
        Seconds stamped_until = 0;   ///< On its own clock: the latest end of a kernel that may overlap.

        DeviceEntry(Device& entered, DeviceId id) : device(&entered), leader(id) {}
    };

    void join_devices();
    static void remove_overlap(DeviceEntry& device, Completion& completion);
    void check_stamps(const StepGraph::Node& node, Completion& completion);
    void start(StepGraph::Node& node);
    void start_on_host(const StepGraph::Node& node);
    CopyPool::Work work_for(const StepGraph::Node& node);
    Command command_for(const StepGraph::Node& node);
    Command copy_command(const Step& step, const step::Copy& copy);
    HostMemory& segment_at(const Location& location);
    std::byte* address(const Location& location);

    void note_failure(DeviceId device, const std::string& error);
    bool is_cancelled(const StepGraph::Node& node);
    void poison_outputs(const StepGraph::Node& node);

    const Planner& planner_;
    const BufferId address_space_;
    Simulation* const simulation_;
    const Deliver deliver_;
    HostPool host_pool_;
    std::deque<DeviceEntry> devices_;
    std::size_t unfinished_on_host_ = 0;
    FailureState failure_;
    bool any_device_failed_ = false;
    bool halted_ = false;
    std::unique_ptr<StepGraph> graph_ = std::make_unique<StepGraph>();
    std::vector<std::unique_ptr<StepGraph>> leaked_graphs_;
    std::unique_ptr<StepTracer> tracer_;

    // Last, so that the threads end before anything that they use.
    std::deque<DeviceWorker> workers_;
    CopyPool copy_pool_;
};

}  // namespace chorus
