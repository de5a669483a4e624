#pragma once

#include "engine/engine_state.hpp"
#include "engine/task.hpp"

#include <vector>

namespace chorus {

/// The old values of bytes that a launch changes in place, without which it could not run a second time.
class SavedBytes {
public:
    /// Keeps those that are a pattern, and copies those that lie ready on the host unless they are more than
    /// `most`. With `tracks`, any others on the host are relied on for as long as nothing overwrites them
    /// there.
    void save(EngineState& state, BufferId id, const ByteSet& bytes, Bytes most, bool tracks);

    /// Whether bytes that were relied on have been overwritten.
    bool is_incomplete() const;

    /// Puts back what it has of the bytes that these effects write, says what that is, and forgets all. No
    /// step may be under way.
    std::vector<std::pair<BufferId, ByteSet>> restore(EngineState& state, std::span<const Effect> effects,
                                                      std::vector<Restoration>& copies);

private:
    /// It has one of a pattern, a copy and a tracker.
    struct Part {
        BufferId id;
        ByteSet bytes;
        Pattern pattern{};
        HostMemory copy{};  ///< The rows of its boxes, one after another.
        std::shared_ptr<const TrackedCopy> tracked{};
    };

    bool take_copy(EngineState& state, BufferId id, const ByteSet& bytes);

    std::vector<Part> parts_;
};

}  // namespace chorus
