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

/// What a long job does.
struct Work {
    std::uint64_t end = 0;
    std::uint64_t group = 1;
    std::vector<DeviceId> eligible;
    /// If the job has a tally, the buffer in slot 0 stands for it.
    std::function<LaunchRequest(std::uint64_t first, std::uint64_t count)> request;
    std::shared_ptr<const Combiner> combiner{};
    bool ends_at_a_change = false;
    bool leaves_traces = false;  ///< It writes to more than its tally, so every batch that starts must count.
    std::uint64_t fixed_batch = 0;  ///< If not 0, batches have this size and are split like any launch.

    bool has_hit(const std::byte* values) const {
        return ends_at_a_change && !std::equal(combiner->identity.begin(), combiner->identity.end(), values);
    }
    bool is_done_at(const JobState& state) const { return state.next == end || has_hit(state.values.data()); }

    /// Takes in the tally of the ids from the standing up to `next`.
    void advance(JobState& state, std::uint64_t next, const std::byte* tally) const {
        state.next = next;
        if (!state.values.empty()) combiner->combine(state.values.data(), tally, state.values.size());
    }
};

/// A way to get through a job's ids. There is a standing to save or to stop at at any moment.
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
