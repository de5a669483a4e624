/// What several launches touch when one device runs them one after another, in the form of one launch of one
/// work-item. A loop repeats its sequences of launches, so these are kept.
#pragma once

#include "core/ids.hpp"
#include "memory/chunk_footprint.hpp"

#include <list>

namespace chorus {

struct JointFootprint {
    struct Launch {
        std::shared_ptr<const ChunkFootprint> bytes;
        SmallVector<BufferId> buffers;

        bool operator==(const Launch&) const = default;
    };

    explicit JointFootprint(std::vector<Launch> given);

    std::vector<Launch> launches;
    std::vector<SmallVector<Slot>> slots;   ///< By launch and its own slot: the slot here.
    std::vector<BufferId> buffers;          ///< By slot.
    std::vector<ByteSet> changed_in_place;  ///< By slot.
    LaunchFootprint footprint;
    std::shared_ptr<const ChunkFootprint> bytes;
};

class JointFootprints {
public:
    std::shared_ptr<const JointFootprint> of(std::vector<JointFootprint::Launch> launches);

private:
    std::list<std::shared_ptr<const JointFootprint>> kept_;  ///< The most recently used comes first.
};

}  // namespace chorus
