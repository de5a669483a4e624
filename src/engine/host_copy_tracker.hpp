#pragma once

#include "exec/executor.hpp"
#include "memory/planner.hpp"

#include <memory>
#include <vector>
#include "engine/buffer_record.hpp"

namespace chorus {

/// Tells whether the host's memory still holds the values that a launch started from.
///
/// The directories say where bytes will be once all planned steps have run. After a failure some never do. A
/// card that changes a buffer in place works on its own copy, so the old values stay on the host until a step
/// really writes there, and the launch can run again from them without having saved any.
class HostCopyTracker {
public:
    HostCopyTracker(const Planner& planner, std::vector<BufferRecord>& buffers)
        : planner_(planner), buffers_(buffers) {}

    /// Tracks these bytes for as long as the result is held. Null if they are tracked too often already.
    std::shared_ptr<const TrackedCopy> track(BufferId id, ByteSet bytes, std::uint64_t first_step);

    void step_finished(const StepGraph::Node& node);

private:
    bool is_tracked(BufferId id);
    void note_write(const StepGraph::Node& node, BufferId id, const ByteSet& bytes);

    const Planner& planner_;
    std::vector<BufferRecord>& buffers_;
    bool has_tracked_ = false;
};

}  // namespace chorus
