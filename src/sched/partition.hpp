/// A partition says how many slices each device has. The shares are consecutive, in the order of device ids.
#pragma once

#include "core/shape.hpp"
#include "core/traits.hpp"

#include <span>
#include <vector>

namespace chorus {

using Partition = std::vector<std::uint64_t>;

/// Divides `slices` in proportion to `weights`, of which one at least is positive.
Partition divide(std::span<const double> weights, std::uint64_t slices);

/// The same boundaries, as near as may be, for another number of slices.
Partition rescale(const Partition& partition, std::uint64_t slices);

/// Gives each of `devices` at least `least` slices, taken from whoever has most, while there are enough.
void ensure_shares(Partition& partition, std::span<const DeviceId> devices, std::uint64_t least);

/// The fraction of the work that would change devices between two partitions, which may differ in size.
double distance(const Partition& a, const Partition& b);

Partition all_on(DeviceId device, std::size_t devices, std::uint64_t slices);
DeviceId largest_share(const Partition& partition);
std::size_t participants(const Partition& partition);
SliceRange range_of(const Partition& partition, DeviceId device);

}  // namespace chorus
