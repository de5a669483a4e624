#pragma once

#include "memory/planner.hpp"

#include <functional>
#include <vector>

namespace chorus {

/// The copies that a launch's devices work on in place of buffers that they cannot share. Of each copy, only
/// the bytes that its device's chunks touch are ever set up or merged.
class PrivateCopies {
public:
    struct Maker {
        std::function<BufferId(Bytes size)> new_buffer;
        std::function<Pattern(const Use& use)> identity;
    };

    PrivateCopies(Planner& planner, const LaunchView& launch, std::size_t shares, Maker maker);

    /// By slot: what a share runs on.
    std::span<const BufferId> buffers(std::size_t share) const { return shares_[share].buffers; }

    /// Call before a share's chunk is planned.
    void prepare(std::size_t share, SliceRange slices);

    /// Call after all chunks are.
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
