/// The bytes that one chunk touches, in the forms that planning needs. Working those out is half of planning,
/// and a loop runs the same chunks again and again, so they are kept.
#pragma once

#include "analysis/launch_footprint.hpp"

#include <memory>

namespace chorus {

struct SlotFootprint {
    ByteRange hull;
    Touched touched;
    // The boxes by which the chunk is ordered among other steps. They may cover more than it touches.
    SmallVector<Box, 2> reads;
    SmallVector<Box, 2> writes;
};

/// By slot.
using ChunkFootprint = std::vector<SlotFootprint>;

std::shared_ptr<const ChunkFootprint> footprint_of_chunk(const LaunchFootprint& launch, SliceRange slices);

/// The latest chunks of one launch's footprint.
class ChunkFootprints {
public:
    ChunkFootprints(std::shared_ptr<const LaunchFootprint> launch, std::size_t devices);

    bool are_of(const LaunchFootprint* launch) const { return launch == launch_.get(); }
    std::shared_ptr<const ChunkFootprint> of(SliceRange slices);

private:
    std::shared_ptr<const LaunchFootprint> launch_;
    std::size_t most_kept_;
    std::vector<std::pair<SliceRange, std::shared_ptr<const ChunkFootprint>>>
        kept_;  ///< The oldest comes first.
};

}  // namespace chorus
