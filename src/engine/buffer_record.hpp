/// What the engine keeps for each buffer, beside the planner's directory.
#pragma once

#include "core/byte_set.hpp"
#include "memory/hazards.hpp"

#include <memory>
#include <string>

namespace chorus {

struct LaunchSpec;

/// Old values on the host that a launch relies on, in case it has to run again. See HostCopyTracker.
struct TrackedCopy {
    ByteSet intact;
    std::uint64_t first_step;  ///< Earlier steps make the copy, and later ones overwrite it.
    bool overwritten = false;  ///< Some of it is no longer intact.
};

struct BufferRecord {
    Hazards claims;  ///< Of the tasks that later ones have to wait for.
    SmallVector<std::pair<ByteRange, std::weak_ptr<TrackedCopy>>, 2> tracked;  ///< Each with its hull.

    ByteSet lost;
    std::string cause;  ///< Of the loss.
    /// The latest finished task that wrote the buffer. An earlier task cannot run again, since it would read
    /// the newer values or undo them.
    std::uint64_t settled = 0;
    /// A buffer has no name but the argument that a kernel last wrote it as.
    std::shared_ptr<const LaunchSpec> writer;
    std::size_t writer_slot = 0;
};

}  // namespace chorus
