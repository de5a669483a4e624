#pragma once

#include "core/shape.hpp"
#include "frontends/icd/entry.hpp"
#include "memory/planner.hpp"

namespace chorus::icd {

/// The regions of rectangular commands. An *extent* is bytes in a row, rows in a slice, and slices.

struct Pitches {
    Bytes row = 0;
    Bytes slice = 0;
};

/// Where a region lies in one of the engine's buffers.
struct PitchedRegion {
    BufferId buffer = 0;
    Bytes offset = 0;
    Pitches pitches;

    /// Its end saturates.
    ByteRange hull(const Sizes& extent) const;
    ByteSet bytes(const Sizes& extent) const;
};

/// Three numbers that the program gave. Refuses null.
Sizes triple(const std::size_t* numbers);
/// Also refuses zeros.
Sizes region_size(const std::size_t* numbers);

/// Zeros stand for packed rows or slices. Refuses pitches that are too short for the extent.
Pitches settle_pitches(Pitches given, const Sizes& extent, cl_int otherwise = CL_INVALID_VALUE);
/// Saturates.
Bytes offset_of(const Sizes& position, Pitches pitches);

/// As few as there can be.
SmallVector<CopyRegion, 1> copy_regions(const PitchedRegion& from, const PitchedRegion& to,
                                        const Sizes& extent);

}  // namespace chorus::icd
