/// The pinned memory through which a device receives copies from cards that cannot send to it directly. The
/// sender downloads into it and the receiver uploads from it, chained by an event. Unlike a buffer's own host
/// memory it is pinned once and for all, so a halo of a short-lived buffer costs no more than any other.
#pragma once

#include "providers/cuda/card.hpp"
#include "providers/cuda/stream.hpp"

namespace chorus::cuda {

class Relay {
public:
    /// Room for the next uploads, which must be enqueued before this is called again. `download` is made to
    /// wait for the uploads that had the room before, so its context must be current.
    std::byte* take(Bytes size, const Card& card, Stream& download, Stream& upload);

private:
    struct Segment {
        HostMemory memory;
        Stream::Position read_before = 0;  ///< The uploads of its last turn come before this position.
    };

    std::deque<Segment>
        segments_;  ///< A ring, which grows only while all of it is in use. The last is being filled.
    Bytes used_ = 0;
};

}  // namespace chorus::cuda
