#pragma once

#include "core/traits.hpp"

#include <chorus/runtime.hpp>

namespace chorus {

/// What follows for planning from a device's description, whichever interface it is reached through.
inline DeviceTraits traits_of(const DeviceInfo& info, bool is_discrete, double lanes_times_gigahertz,
                              const Options& options) {
    const bool is_cpu = info.type == "cpu";
    DeviceTraits traits;
    traits.memory.capacity = info.memory - info.memory / 8;  // the driver, code and displays need some too
    if (options.memory_limit != 0)
        traits.memory.capacity = std::min<Bytes>(traits.memory.capacity, options.memory_limit);
    traits.memory.largest_block = info.largest_allocation;
    traits.zero_copy = info.in_place;
    traits.memory.needs_pinned = is_discrete;
    traits.memory.always_staged = options.deadline > 0;
    traits.overlaps = is_discrete && options.overlap;
    traits.memory.shares_blocks = true;
    traits.units = info.compute_units;
    traits.busy_items = is_cpu ? 1 : traits.units * 256;
    traits.efficient_items = is_cpu ? 1 : traits.units * 2048;
    traits.nominal_speed = real(info.compute_units) * lanes_times_gigahertz;
    return traits;
}

}  // namespace chorus
