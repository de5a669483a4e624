/// A launch's footprint: which bytes of each buffer each slice may read or write, and in what way.
#pragma once

#include "analysis/extent.hpp"
#include "core/operand.hpp"

#include <optional>
#include <vector>

namespace chorus {

enum class Access : std::uint8_t {
    read,
    update,      ///< May write, so the old bytes must be there.
    overwrite,   ///< Writes every byte, so the old bytes are not needed.
    merge,       ///< May write anywhere in the extent. Each device can work on a private copy of it.
    accumulate,  ///< Combines into the bytes in any order. Private copies start as the identity.
    /// May use the bytes in any way. Each device tries that on a private copy, which is sound if at most one
    /// device changes any such bytes.
    speculate,
};

inline bool needs_private_copy(Access access) {
    return access >= Access::merge;
}

/// Families of atomic operations. The operations of one family commute.
enum class Reduction : std::uint8_t {
    sum,
    signed_min,
    signed_max,
    unsigned_min,
    unsigned_max,
    bit_and,
    bit_or,
    bit_xor,
    float_sum,
    float_min,
    float_max,
    float_bits_min,  ///< By integer atomics on a float's bits, which give NaNs a place in the order.
    float_bits_max,
};

/// Kernels differ in how their minima and maxima treat NaNs, so no value is an identity for all. Private
/// copies start from the buffer's own values instead, which does no harm to an idempotent operation.
constexpr bool has_identity(Reduction reduction) {
    return reduction < Reduction::float_min;
}

/// How private copies go back into their buffer.
struct Merging {
    Bytes element = 1;       ///< Every store and atomic is of whole, aligned elements of this size.
    Bytes widest_store = 1;  ///< If wider than `element`, one value could mix two devices' changes.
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
    std::size_t argument = 0;  ///< The first argument that refers to the buffer.
    Merging merging{};

    /// The extent in whole elements, as far as that is writable. One of many rows is taken as its hull.
    ByteSet elements(SliceRange slices) const;

    /// About how many bytes both halves of the launch touch.
    Bytes shared_by_halves(const Shape& shape) const;

    bool is_scattered() const;
    bool may_blend() const { return access == Access::merge && merging.widest_store > merging.element; }

    bool operator==(const Use&) const = default;
};

/// What a range of slices does to one buffer, through all arguments.
struct Touched {
    ByteSet needed;
    ByteSet written;
};

/// Buffers appear only as slots, so the launches of a ping-pong loop have equal footprints.
struct LaunchFootprint {
    Shape shape;
    std::vector<Use> uses;  ///< At least one for each slot.

    /// These slices as a launch of their own.
    LaunchFootprint part(SliceRange slices) const;

    /// The same launch as `Shape::cycle` describes. None if some use cannot be folded.
    std::optional<LaunchFootprint> folded(std::uint64_t cycle) const;

    Touched touched(Slot slot, SliceRange slices) const;
    Touched touched(Slot slot, std::span<const SliceRange> chunks) const;
    ByteRange hull(Slot slot, SliceRange slices) const;
    ByteRange written_hull(Slot slot) const;
    bool irregular() const;

    /// Whether inspection has found more separate ranges than are worth a copy each.
    bool is_scattered() const;

    /// Whether each device of a split gets a private copy of this buffer, or of any buffer.
    bool has_private_copies(Slot slot) const;
    bool has_private_copies() const;

    /// The index of a use through which two slices may write a byte that no merge can resolve. Such a
    /// use forbids splitting.
    std::optional<std::size_t> overlapping_write() const;

    /// Whether a slice may read where another may write. A race-free kernel never really does, so the launch
    /// can split, but its chunks must be planned together or they would wait for each other.
    bool has_cross_slice_reads() const;

    bool operator==(const LaunchFootprint&) const = default;
};

}  // namespace chorus
