#pragma once

#include "base/log.hpp"
#include "engine/host_copy_tracker.hpp"
#include "engine/recovery.hpp"
#include "exec/executor.hpp"
#include "memory/planner.hpp"
#include "sched/balancer.hpp"

#include <span>
#include <vector>

namespace chorus {

/// The parts that tasks work with. All of it is under the engine's lock.
struct EngineState {
    EngineState(std::span<Device* const> members, Policy policy, const Executor::Settings& execution,
                Log logger, const Deliver& deliver);

    /// The contents are in `memory` unless `fill` gives them.
    BufferId add_buffer(HostPool::Allocation memory, Bytes size, const Pattern& fill);

    /// Plans the buffer's end. Once those steps have finished, call `release_buffer`.
    void remove_buffer(BufferId id);
    void release_buffer(BufferId id);

    const std::vector<Device*> devices;
    const Log log;
    /// Of the time that a byte takes over the slowest link, the part that a copy within the host would not.
    const double link_surcharge;
    Planner planner;
    Balancer balancer;
    std::vector<HostMemory> memories;  ///< By buffer.
    std::vector<HostMemory> released;  ///< Freeing can be slow, so it waits until the lock is let go.
    Recovery recovery{*this};
    HostCopyTracker host_copies{planner};
    std::uint64_t next_sequence = 0;  ///< Numbers the tasks.
    Executor executor;
    /// The buffer whose offsets are the program's addresses.
    const BufferId address_space = add_address_space();

private:
    BufferId add_address_space();
};

}  // namespace chorus
