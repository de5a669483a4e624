/// Where the devices of a split may write the same bytes, each works on a private copy of the buffer, and the
/// host merges the copies. Only the bytes that a device's chunks touch are ever set up or merged.
#pragma once

#include "memory/planner.hpp"

#include <functional>
#include <vector>

namespace chorus {

class PrivateCopies {
public:
    struct Maker {
        std::function<BufferId(Bytes size)> new_buffer;
        std::function<Pattern(const Use& use)> identity;
    };

    PrivateCopies(Planner& planner, const LaunchView& launch, std::size_t shares, Maker maker);

    /// The buffers that a share runs on, by slot.
    std::span<const BufferId> buffers(std::size_t share) const { return shares_[share].buffers; }

    /// Call before a share's chunk is planned.
    void prepare(std::size_t share, SliceRange slices);

    /// Call after all chunks are planned.
    void merge();

private:
    struct Copies {
        SmallVector<BufferId> buffers;  ///< By slot, as is the next.
        std::vector<ByteSet> prepared;
        std::vector<ByteSet> written;  ///< By use.
    };

    void merge_use(std::size_t index);

    Planner& planner_;
    LaunchView launch_;
    Maker maker_;
    std::vector<Copies> shares_;
};

}  // namespace chorus
