#pragma once

#include "base/units.hpp"

#include <algorithm>
#include <cstdint>

namespace chorus {

using DeviceIndex = std::uint32_t;

/// What it costs to talk to a device. Measured when it is opened.
struct Link {
    Seconds command = 5 * microsecond;      ///< Per command, in a busy queue.
    Seconds round_trip = 20 * microsecond;  ///< From submitting one command to knowing that it is done.
    double upload_rate = 10e9;              ///< Bytes per second.
    double download_rate = 10e9;
};

/// All that planning knows about a device.
struct DeviceTraits {
    Bytes memory = 0;
    Bytes largest_block = 0;
    bool zero_copy = false;     ///< Kernels use host memory directly.
    bool needs_pinned = false;  ///< Copies are fast only from pinned memory.
    bool always_staged =
        false;  ///< It touches no host memory but its own rings, so it can be left behind in mid-command.
    bool overlaps = false;       ///< Uploads, kernels and downloads can run at once.
    bool shares_blocks = false;  ///< Commands may use disjoint parts of one allocation at once.

    std::uint64_t units = 1;            ///< Fewer work-groups than this take as long as this many,
    std::uint64_t busy_items = 1;       ///< and so do fewer work-items than this.
    std::uint64_t efficient_items = 1;  ///< A chunk with fewer wastes much of its time starting and ending.
    double nominal_speed = 1;           ///< Lanes times gigahertz: the guess before anything is measured.
    DeviceIndex device_class = 0;       ///< The first device of the same model and size.
    Link link{};

    /// The fewest work-items that keep it busy, in groups of this size.
    std::uint64_t least_items(std::uint64_t group) const { return std::max(busy_items, units * group); }
};

}  // namespace chorus
