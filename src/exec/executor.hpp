#pragma once

#include "exec/copy_pool.hpp"
#include "exec/device_worker.hpp"
#include "exec/host_pool.hpp"
#include "exec/simulated_copier.hpp"
#include "exec/step_graph.hpp"
#include "exec/step_tracer.hpp"
#include "memory/mover.hpp"

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace chorus {

/// What only a launch knows about its run and merge steps.
class LaunchDetails {
public:
    virtual ~LaunchDetails() = default;
    virtual Command command(const Step& step, const step::Run& run) const = 0;
    virtual std::span<const BufferId> buffers(DeviceIndex device) const = 0;
    virtual std::uint64_t items(SliceRange slices) const = 0;
    virtual bool writes(std::size_t slot) const = 0;
    virtual ByteSet written(std::size_t slot, SliceRange slices) const = 0;
    /// Fills in the kernel, its work-items and how it was placed.
    virtual void describe(const step::Run& run, trace::Recorder& recorder, trace::Record& record) const = 0;
    /// The work of a merge step, given where its buffers are. Any thread may do any part of it.
    virtual CopyPool::Work merge(const step::Merge& merge, std::byte* target,
                                 SmallVector<const std::byte*> sources) const = 0;
};

/// The operation that a step belongs to.
class StepOwner {
public:
    virtual ~StepOwner() = default;
    virtual const LaunchDetails* launch() const { return nullptr; }
};

/// Carries out steps on the devices' workers and the copy threads.
///
/// A failure is never silent. The device that failed runs nothing more. Every buffer that a failed step was
/// to write is poisoned, and each step that reads a poisoned buffer fails too, until the failure is cleared.
///
/// Not thread-safe, except for `kick`, `host_pool` and `has_failed`.
class Executor {
public:
    struct Settings {
        unsigned copy_threads = 0;
        bool workers_may_spin = false;   ///< Some core is free, so a short wait need not sleep.
        VirtualClock* clock = nullptr;   ///< With one there are no threads.
        double simulated_copy_rate = 0;  ///< Of the host, on that clock. 0: its work takes no time.
        trace::Recorder* recorder = nullptr;
    };

    /// Bytes of a buffer that were to be copied from one of its places to another, and were not.
    struct Damage {
        ByteSet on_host;
        ByteSet on_devices;
    };

    struct FailureState {
        std::string cause;  ///< The first failure. Empty while there is none.
        std::vector<DeviceIndex> failed_devices;
        std::map<BufferId, Damage> damage;  ///< It has an entry for each poisoned buffer.
    };

    /// The calls of `watch` that make a deadline. They are counted, and not timed, because the whole process
    /// may have been stopped in between.
    static constexpr unsigned watches_per_deadline = 8;

    Executor(std::span<Device* const> devices, const Settings& settings, const Deliver& deliver);
    Executor(const Executor&) = delete;
    Executor& operator=(const Executor&) = delete;
    ~Executor();

    HostPool& host_pool() { return host_pool_; }
    /// Null unless there is a trace.
    StepTracer* tracer() { return tracer_.get(); }
    void trace_runs_older_than(Seconds age) { tracer_->note_runs(graph_.at_work(), age); }
    void attach(BufferId id, std::byte* memory);
    /// Its offsets are addresses.
    void attach_address_space(BufferId id);

    bool has_failure() const { return !failure_.cause.empty(); }
    bool is_poisoned(BufferId id) const { return failure_.damage.contains(id); }
    /// Call when no step is unfinished. No buffer is poisoned afterwards.
    FailureState take_failure();

    bool any_device_failed() const { return any_device_failed_; }
    bool has_failed(DeviceIndex device) const { return devices_[device].failed; }
    /// Empty while all is well.
    const std::string& device_failure(DeviceIndex device) const { return devices_[device].failure; }

    /// Abandons each device that has had work and been silent for a deadline. False if no device has work.
    bool watch(Seconds deadline);
    /// An abandoned device may wake at any time, and go on with the commands that it was given. So the steps
    /// of those, and all that they point to, must be left as they are.
    bool is_abandoned(DeviceIndex device) const { return device != the_host && devices_[device].abandoned; }

    void add(Step&& step, StepOwner& owner) { graph_.add(std::move(step), owner); }
    std::uint64_t next_step_sequence() const { return graph_.next_sequence(); }
    void complete(Completion&& completion);

    /// Starts what can start, and returns a finished step if there is one. It is good until the next `add`.
    const StepGraph::Node* next_finished();

    /// Sends off what was started. Call it with no lock held, since it may enter a driver.
    void kick();

    /// For a caller that spins while it waits. Call it with no lock held.
    void help_workers(bool is_waiting);

    /// For workers without threads.
    bool advance_workers();

private:
    struct DeviceEntry {
        Device* device;
        Link link;
        std::array<HostMemory, 2 * staging_ring_size / staging_segment> staging{};
        std::string failure{};
        std::atomic<bool> failed = false;
        bool abandoned = false;
        std::size_t unfinished = 0;  ///< Commands.
        unsigned silent_watches = 0;
        Seconds computed_until =
            0;  ///< On the host's clock, the earliest that its last timed kernel can have ended.

        explicit DeviceEntry(Device& entered) : device(&entered), link(entered.traits().link) {}
    };

    Seconds now() const { return clock_ != nullptr ? clock_->now() : steady_now(); }
    void check_stamps(const StepGraph::Node& node, Completion& completion);
    void start(StepGraph::Node& node);
    void start_on_host(const StepGraph::Node& node);
    Command command_for(const StepGraph::Node& node);
    Command copy_command(const Step& step, const step::Copy& copy);
    std::byte* address(const Location& location);
    void note_failure(DeviceIndex device, const std::string& error);
    bool is_cancelled(const StepGraph::Node& node) const;
    void poison_outputs(const StepGraph::Node& node);

    const VirtualClock* const clock_;
    HostPool host_pool_;
    std::vector<std::byte*> memories_;  ///< By buffer.
    std::deque<DeviceEntry> devices_;
    std::optional<BufferId> address_space_;
    FailureState failure_;
    bool any_device_failed_ = false;
    StepGraph graph_;
    std::unique_ptr<StepTracer> tracer_;
    std::optional<SimulatedCopier> simulated_copier_;

    // Last, so that the threads end before anything that they use.
    std::deque<DeviceWorker> workers_;
    CopyPool copy_pool_;
};

}  // namespace chorus
