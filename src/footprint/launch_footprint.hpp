#pragma once

#include "footprint/extent.hpp"

#include <optional>
#include <vector>

namespace chorus {

enum class Access : std::uint8_t {
    read,
    update,      ///< May write, so the old bytes must be there.
    overwrite,   ///< Must write, so they need not.
    accumulate,  ///< Combines into the bytes, in any order. Each device can work on a private copy.
};

/// Numbers a launch's distinct buffers. Arguments that alias share a slot.
using Slot = std::size_t;

struct Use {
    Slot slot;
    Access access;
    Extent extent;

    bool operator==(const Use&) const = default;
};

/// What a run of slices does to one buffer, through all arguments.
struct Touched {
    ByteSet needed;
    ByteSet written;
};

/// All that a launch may do to its buffers. It names none of them, so the launches of a ping-pong loop have
/// equal footprints.
struct LaunchFootprint {
    Shape shape;
    std::vector<Use> uses;  ///< One for each buffer parameter, in order.

    Touched touched(Slot slot, SliceRange slices) const;
    ByteRange hull(Slot slot, SliceRange slices) const;
    ByteRange written_hull(Slot slot) const;
    bool accumulates(Slot slot) const;
    bool irregular() const;

    /// The index of a use through which two slices may write the same byte. That forbids splitting.
    std::optional<std::size_t> overlapping_write() const;

    /// Whether a slice may read where another may write. A race-free kernel never really does, so the launch
    /// can split, but its pieces must be planned together or they would wait for each other.
    bool entangled() const;

    bool operator==(const LaunchFootprint&) const = default;
};

}  // namespace chorus
