#include "providers/cuda/relay.hpp"

namespace chorus::cuda {

std::byte* Relay::take(Bytes size, const Card& card, Stream& download, Stream& upload) {
    if (segments_.empty() || used_ + size > tuning::staging_segment) {
        if (!segments_.empty()) segments_.back().read_before = upload.next_position();
        const bool grows = segments_.empty() || (segments_.size() < tuning::relay_segments &&
                                                 segments_.front().read_before > upload.first_position());
        if (HostMemory more = grows ? card.allocate_pinned(tuning::staging_segment) : nullptr)
            segments_.push_front({std::move(more)});
        // CUDA finishes with pageable memory before a copy's call returns, so that is as right, and only
        // slower.
        if (segments_.empty()) segments_.push_front({allocate_pageable(tuning::staging_segment)});
        std::ranges::rotate(segments_, segments_.begin() + 1);
        used_ = 0;
    }
    const Segment& segment = segments_.back();
    if (segment.read_before > 0) download.wait_for(upload, segment.read_before - 1);
    return segment.memory.get() + std::exchange(used_, used_ + size);
}

}  // namespace chorus::cuda
