/// Fits one device's share of a launch into its memory: whole, or else with a part that stays and a rest that
/// streams.
#pragma once

#include "sched/balancer.hpp"

namespace chorus {

struct ShareFit {
    SliceRange reach{};  ///< The slices that lasting windows cover.
    /// The share cannot stay in memory until it runs again. Only the `resident` slices do, and the
    /// results of the others go back at once to make room.
    bool streams = false;
    SliceRange resident{};
    std::uint64_t most_per_chunk = UINT64_MAX;
};

struct ShareToFit {
    DeviceId device;
    SliceRange owned;  ///< Empty if the device may only steal.
    bool has_neighbours;
    bool may_stream_by_choice;  ///< It may stream to leave room for the loop's other launches.
};

ShareFit fit_share(const Planner& planner, const LaunchView& launch, const Placement& placement,
                   const ShareToFit& share);

}  // namespace chorus
