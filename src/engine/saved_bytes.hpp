/// The old values of bytes that a launch changes in place, kept so that it can run again after a failure.
#pragma once

#include "engine/engine_state.hpp"
#include "engine/task.hpp"

#include <vector>

namespace chorus {

class SavedBytes {
public:
    /// Remembers the bytes that hold a fill pattern, and copies the rest if they are ready on the host and at
    /// most `most`. Failing that, with `tracks`, it relies on the host's copy until that is overwritten.
    void save(EngineState& state, BufferId id, const ByteSet& bytes, Bytes most, bool tracks);

    /// Whether bytes that were relied on have been overwritten.
    bool is_incomplete() const;

    /// Restores the saved bytes that these effects write, returns them, and forgets everything. The caller
    /// makes the `copies`. No step may be under way.
    std::vector<std::pair<BufferId, ByteSet>> restore(EngineState& state, std::span<const Effect> effects,
                                                      std::vector<Restoration>& copies);

private:
    /// Exactly one of `pattern`, `copy` and `tracked` is set.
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
