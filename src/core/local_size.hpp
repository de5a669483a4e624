/// Chooses the work-group size of a launch whose caller gave none.
#pragma once

#include "core/shape.hpp"

namespace chorus {

/// The largest work-group that a device, or all of several, can run for one kernel.
struct GroupLimits {
    std::uint64_t items;
    Sizes sizes;

    bool allow(const Sizes& local) const;
    GroupLimits operator&(const GroupLimits& other) const;
};

/// What the devices that may run a launch want of its groups.
struct WorkGroupHints {
    std::size_t devices = 0;
    std::uint64_t groups = 1;  ///< The groups wanted for each device, where the launch is large enough.
    std::uint64_t width = 1;   ///< The fewest work-items wanted in a group.

    bool likes_tiles = false;  ///< A card's group shares a cache, where a CPU does best on long rows.

    void add(std::uint64_t compute_units, bool is_cpu);
    void add(const WorkGroupHints& others);
};

/// A local size small enough to give every compute unit work and to let the devices split the launch finely.
/// If `uniform`, it divides the global size. Otherwise speed comes first, and the last groups may be smaller.
Sizes choose_local_size(const Shape& shape, const GroupLimits& limits, bool uniform, WorkGroupHints hints);

}  // namespace chorus
