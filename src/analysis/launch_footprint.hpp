#pragma once

#include "analysis/extent.hpp"
#include "core/operand.hpp"

#include <optional>
#include <vector>

namespace chorus {

enum class Access : std::uint8_t {
    read,
    update,      ///< May write, so the old bytes must be there.
    overwrite,   ///< Must write, so they need not.
    merge,       ///< May write anywhere in the extent. Each device can work on a private copy of it.
    accumulate,  ///< Combines into the bytes, in any order. The private copies can start from nothing.
};

inline bool needs_private_copy(Access access) {
    return access == Access::merge || access == Access::accumulate;
}

/// The families of atomics whose members commute.
enum class Reduction : std::uint8_t {
    sum,
    signed_min,
    signed_max,
    unsigned_min,
    unsigned_max,
    bit_and,
    bit_or,
    bit_xor
};

/// How private copies go back into their buffer.
struct Merging {
    Bytes element = 1;  ///< Every store and atomic is of whole, aligned elements of this size.
    Bytes widest_store =
        1;  ///< Where it is more than that, the changes of two devices could blend within one.
    /// The bytes that the launch's writable arguments cover. Nothing outside them is merged, because the
    /// program may be writing to a mapped sub-buffer that lies between two arguments.
    ByteSet writable = ByteRange{0, UINT64_MAX};
    std::optional<Reduction> reduction{};  ///< None for `accumulate` if the launch brings its own operator.

    bool operator==(const Merging&) const = default;
};

struct Use {
    Slot slot;
    Access access;
    Extent extent;
    std::size_t argument = 0;  ///< The first that it comes through.
    Merging merging{};

    /// The extent's hull in whole elements, as far as that is writable.
    ByteSet elements(SliceRange slices) const;

    bool may_blend() const { return access == Access::merge && merging.widest_store > merging.element; }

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
    std::vector<Use> uses;  ///< At least one for each slot.

    /// These slices as a launch of their own.
    LaunchFootprint part(SliceRange slices) const;

    Touched touched(Slot slot, SliceRange slices) const;
    Touched touched(Slot slot, std::span<const SliceRange> parts) const;
    ByteRange hull(Slot slot, SliceRange slices) const;
    ByteRange written_hull(Slot slot) const;
    bool irregular() const;

    /// Whether devices that share the launch each get a copy of this buffer, or of any.
    bool has_private_copies(Slot slot) const;
    bool has_private_copies() const;

    /// The index of a use through which two slices may write the same byte, with no way to sort that out
    /// afterwards. That forbids splitting.
    std::optional<std::size_t> overlapping_write() const;

    /// Whether a slice may read where another may write. A race-free kernel never really does, so the launch
    /// can split, but its chunks must be planned together or they would wait for each other.
    bool has_cross_slice_reads() const;

    bool operator==(const LaunchFootprint&) const = default;
};

}  // namespace chorus
