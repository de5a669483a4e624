#pragma once

#include "engine/machinery.hpp"

#include <vector>

namespace chorus {

/// The old values of bytes that a launch changes in place, without which it could not run a second time.
class SavedBytes {
public:
    /// Keeps those that are a pattern, and those that lie ready on the host unless they are more than `most`.
    void save(Machinery& machinery, BufferId id, const ByteSet& bytes, Bytes most);

    /// Puts back what was kept, says what that is, and forgets it. No step may be under way.
    std::vector<std::pair<BufferId, ByteSet>> restore(Machinery& machinery);

private:
    struct Part {
        BufferId id;
        ByteSet bytes;
        Pattern pattern;
        HostMemory copy{};  ///< The ranges one after another, unless there is a pattern.
    };

    std::vector<Part> parts_;
};

}  // namespace chorus
