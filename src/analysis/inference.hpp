/// Footprint inference: from a kernel's access program and a launch's arguments, to the bytes of each slice.
#pragma once

#include "analysis/access_program.hpp"
#include "analysis/launch_footprint.hpp"

#include <map>
#include <span>
#include <string_view>

namespace chorus {

/// How a launch is split over devices. Each strategy costs more than the one before.
enum class Strategy : std::uint8_t { disjoint, reduce, merge, speculate, whole };

std::string_view name_of(Strategy strategy);

/// A buffer argument whose footprint is to be inferred.
struct BufferArgument {
    std::size_t parameter = 0;
    Slot slot = 0;
    ByteRange range;  ///< The part of the buffer that the kernel sees.
    Bytes buffer_size = 0;
    bool read_only = false;
    Bytes pixel_size = 0;  ///< Of an image.
};

/// What an inspection has found for some of a kernel's accesses. It holds for one kernel and one shape.
struct InspectedSets {
    std::string code_digest;  ///< Of the kernel.
    Shape shape;
    std::map<std::uint32_t, std::shared_ptr<const SliceSets>> by_access;
};

struct Call {
    const AccessProgram* program = nullptr;
    SmallVector<std::span<const std::byte>, 8> values;  ///< By parameter. Empty for a pointer.
    SmallVector<BufferArgument, 8> buffers;
    SmallVector<BufferArgument, 8> declared{};  ///< Have declared footprints. Only checked for mistakes.
    bool may_speculate = false;
    const InspectedSets* inspected = nullptr;
};

/// A write that a launch is sure to make and must not, or an index whose type is too narrow for its buffer.
struct Mistake {
    enum class Kind : std::uint8_t { overrun, read_only, overflow };

    Kind kind;
    BufferArgument buffer;
    std::uint32_t place;
};

/// Why a buffer needs a costlier strategy than `disjoint`.
struct Finding {
    enum class Kind : std::uint8_t {
        unread,        ///< The kernel could not be analysed.
        shared_write,  ///< Two slices may write the same bytes.
        reduction,     ///< Slices share atomics that commute.
        exchange,      ///< Slices share atomics that do not commute, or whose results are used.
        polling,
        mixed_atomics,  ///< Bytes that atomics combine into are also accessed in another way.
        shared_pixels,
        prints,  ///< This concerns no buffer.
    };

    Kind kind;
    std::size_t parameter;
    std::uint32_t place = 0;
    UnknownReason unknown_reason = UnknownReason::none;
    bool is_speculated = false;

    Strategy strategy() const;
};

struct Inference {
    LaunchFootprint footprint;
    std::vector<Finding> findings;  ///< At most one for each slot, and one for `printf`.
    std::optional<Mistake> mistake{};
    bool may_print = false;  ///< False if no `printf` can be reached, or the kernel could not be analysed.
    bool gains_by_inspection = false;  ///< A large footprint is loose, and the inspector can tighten it.

    /// The finding with the costliest strategy. Null if there is none.
    const Finding* gravest() const;
    Strategy strategy() const;
};

/// Infers the footprint with the split axis and slice thickness that `shape` has.
Inference infer(const Call& call, const Shape& shape);

/// Like `infer`, but also chooses the split axis and how many groups make a slice, unless an inspection has.
Inference infer_best_cut(const Call& call, const Shape& shape);

/// The cuts that can stand in for `best`, unrolled or along other axes: they treat each buffer alike, and
/// reach no further. An unrolled one may have groups of up to `most_group_items`.
std::vector<LaunchFootprint> infer_other_cuts(const Call& call, const LaunchFootprint& best,
                                              std::uint64_t most_group_items);

}  // namespace chorus
