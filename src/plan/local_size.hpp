#pragma once

#include "footprint/shape.hpp"

namespace chorus {

/// The largest work-group that a device, or all of several, can run for one kernel.
struct GroupLimits {
    std::uint64_t items;
    Sizes sizes;

    bool allow(const Sizes& local) const;
    GroupLimits operator&(const GroupLimits& other) const;
};

/// A local size for a launch whose caller gave none, small enough along the cut for `devices` to share the
/// work finely. It divides the range if `uniform` says so. Otherwise speed comes first, and the last groups
/// may be smaller.
Sizes choose_local_size(const Shape& shape, const GroupLimits& limits, bool uniform, std::size_t devices);

}  // namespace chorus
