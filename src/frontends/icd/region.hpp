/// Pitched regions, for rectangular and image commands. An *extent* is {bytes per row, rows, 2D slices}.
#pragma once

#include "core/shape.hpp"
#include "frontends/icd/entry.hpp"
#include "memory/planner.hpp"

namespace chorus::icd {

struct Pitches {
    Bytes row = 0;
    Bytes slice = 0;
};

/// Where a region lies in one of the engine's buffers.
struct PitchedRegion {
    BufferId buffer = 0;
    Bytes offset = 0;
    Pitches pitches;

    /// The range from the first byte to the last. Its end saturates on overflow.
    ByteRange hull(const Sizes& extent) const;
    ByteSet bytes(const Sizes& extent) const;
};

/// Three numbers that the program gave. Refuses null.
Sizes triple(const std::size_t* numbers);
/// Like `triple`, but also refuses zeros.
Sizes region_size(const std::size_t* numbers);

/// Zeros stand for packed rows or slices. Refuses pitches that are too short for the extent.
Pitches resolve_pitches(Pitches given, const Sizes& extent, cl_int otherwise = CL_INVALID_VALUE);
/// Saturates on overflow.
Bytes offset_of(const Sizes& position, Pitches pitches);

/// Expresses a 3D copy as the fewest 2D copies.
SmallVector<CopyRegion, 1> copy_regions(const PitchedRegion& from, const PitchedRegion& to,
                                        const Sizes& extent);

}  // namespace chorus::icd
