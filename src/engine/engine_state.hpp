/// The components that tasks work with (planner, balancer, executor), and the life cycle of the buffers that
/// they share. Everything here needs the engine's lock.
#pragma once

#include "base/log.hpp"
#include "engine/accounting.hpp"
#include "engine/host_copy_tracker.hpp"
#include "exec/executor.hpp"
#include "memory/joint_footprint.hpp"
#include "memory/planner.hpp"
#include "sched/balancer.hpp"

namespace chorus {

class Task;

class EngineState {
public:
    EngineState(std::span<Device* const> devices, Policy policy, const Executor::Settings& execution,
                const Accounting::Settings& accounting, Log log, const Deliver& deliver);

    Planner& planner() { return planner_; }
    const Planner& planner() const { return planner_; }
    Balancer& balancer() { return balancer_; }
    Executor& executor() { return executor_; }
    const Executor& executor() const { return executor_; }
    Accounting& accounting() { return accounting_; }
    HostCopyTracker& host_copies() { return host_copies_; }
    std::vector<BufferRecord>& records() { return records_; }

    /// A buffer with the positions of some ghost elements, counted from the first.
    struct GhostList {
        ByteSet ghosts;
        BufferId indices = 0;
    };
    /// The most recently used comes first.
    std::list<GhostList>& ghost_lists() { return ghost_lists_; }

    JointFootprints& joint_footprints() { return joint_footprints_; }

    /// Gives the buffer a version that no buffer has had before.
    void note_change(BufferId id) { records_[id].version = ++last_version_; }

    // These never change, so they need no lock.
    std::span<const DeviceTraits> devices() const { return planner_.devices(); }
    const Policy& policy() const { return balancer_.policy(); }
    const Log& log() const { return log_; }
    /// The pseudo-buffer whose offsets are host addresses.
    BufferId address_space() const { return address_space_; }
    /// The fraction of an upload's time, on the slowest link, that exceeds the time of a host copy.
    double link_surcharge() const { return link_surcharge_; }

    /// The contents are in the host's memory unless `fill` gives them.
    BufferId add_buffer(HostAllocation host, Bytes size, const Pattern& fill);
    /// Plans the buffer's end. Once those steps have finished, call `release_buffer`.
    void remove_buffer(BufferId id);
    void release_buffer(BufferId id);

    /// Starts the steps that a task has planned so far, so that they run while it plans more. The engine sets
    /// it.
    std::function<void(Task&)> start_planned;

    /// Destroying an object may be slow or enter a driver, so the engine does it after unlocking.
    template <class Object>
    void discard(std::shared_ptr<Object>& object) {
        if (object) garbage_.emplace_back(std::move(object));
    }
    std::vector<std::shared_ptr<const void>> take_garbage() { return std::exchange(garbage_, {}); }

private:
    const Log log_;
    Planner planner_;
    const BufferId address_space_ = planner_.add_address_space();
    Balancer balancer_;
    Accounting accounting_;
    double link_surcharge_ = 0;
    std::vector<BufferRecord> records_ = std::vector<BufferRecord>(1);  ///< By buffer.
    HostCopyTracker host_copies_{records_};
    std::list<GhostList> ghost_lists_;
    JointFootprints joint_footprints_;
    std::uint64_t last_version_ = 0;

    std::vector<std::shared_ptr<const void>> garbage_;
    Executor executor_;  ///< Last, because its threads use all of the above.
};

}  // namespace chorus
