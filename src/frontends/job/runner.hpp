/// What a LongJob runs, how far it has come, and the interface of the strategies that run it. A *tally* is
/// the array that search() or accumulate() reduces into, and a *hit* is a change to a search's tally.
#pragma once

#include "engine/launch_request.hpp"

#include <algorithm>
#include <functional>

namespace chorus::detail {

using Ids = Interval<struct WorkItemUnit>;

/// How far a job has come: all that a checkpoint needs to hold.
struct JobState {
    std::uint64_t next = 0;
    std::vector<std::byte> values{};  ///< Over the ids below `next`. Empty if the job has no tally.
};

struct Work {
    std::uint64_t end = 0;
    std::uint64_t group = 1;
    std::vector<DeviceId> eligible;
    /// Builds the launch of one batch. If the job has a tally, the buffer in slot 0 is a placeholder for it.
    std::function<LaunchRequest(std::uint64_t first, std::uint64_t count)> request;
    std::shared_ptr<const Combiner> combiner{};
    bool ends_at_a_change = false;
    bool has_side_effects = false;  ///< It may write buffers, so a stop must wait for batches in flight.
    std::uint64_t fixed_batch = 0;  ///< If not 0, batches have this size and are split like any launch.

    bool has_hit(const std::byte* values) const {
        return ends_at_a_change && !std::equal(combiner->identity.begin(), combiner->identity.end(), values);
    }
    bool is_done_at(const JobState& state) const { return state.next == end || has_hit(state.values.data()); }

    /// Moves `state` to `next`, and combines into it the tally of the ids in between.
    void advance(JobState& state, std::uint64_t next, const std::byte* tally) const {
        state.next = next;
        if (!state.values.empty()) combiner->combine(state.values.data(), tally, state.values.size());
    }
};

/// Runs a job's ids. Between calls, `state()` is always a consistent point to save or to stop at.
class Runner {
public:
    virtual ~Runner() = default;

    /// Keeps the devices busy until the job is finished or stopped, or this time has passed. Throws if a
    /// batch fails for good.
    virtual void run_for(Seconds time) = 0;

    virtual const JobState& state() const = 0;
    virtual bool is_finished() const = 0;
    virtual bool is_stopped() const = 0;
};

}  // namespace chorus::detail
