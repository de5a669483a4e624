#pragma once

#include "engine/launch_request.hpp"
#include "engine/task.hpp"

#include <span>
#include <string>
#include <vector>

namespace chorus {

struct EngineState;

/// Knows which bytes a failure has cost, and which tasks can make up for it.
///
/// After a failure nothing is planned until every planned step has ended, most of them by being skipped. Then
/// the tasks that it interrupted are undone, last first: what one was to write is lost, unless it has
/// saved the old bytes. All of them start again in their order, and each succeeds if nothing that it needs is
/// lost. Writing lost bytes anew heals them.
///
/// A launch that has overwritten part of its input cannot start again from the beginning. Then the chunks
/// that ran well are kept, and only the rest is undone and redone.
class Recovery {
public:
    explicit Recovery(EngineState& state) : state_(state) {}

    /// Call when a buffer's number comes into use, and when it is free again.
    void reset_buffer(BufferId id, Bytes size, std::uint64_t sequence);
    /// A buffer has no name but the argument that a kernel last wrote it as.
    void note_writer(BufferId id, const std::shared_ptr<const LaunchSpec>& spec, Slot slot);
    void finished(const Task& task);

    /// Call when no step is under way. `interrupted` is in the program's order. Gives the devices that have
    /// failed.
    std::vector<DeviceIndex> roll_back(std::span<Task* const> interrupted);

    /// Call just before an task is planned. If false, it has an error now and must not be.
    bool admits(Task& task) { return !any_ || check(task); }

private:
    struct Record {
        Bytes size = 0;
        ByteSet lost{};
        std::string cause{};
        /// The latest task to have changed it for good, or lost it by failing. An earlier one that ran
        /// again would find it changed, or undo the change.
        std::uint64_t settled = 0;
        std::shared_ptr<const LaunchSpec> writer{};
        Slot slot = 0;
    };

    bool check(Task& task);
    void lose(BufferId id, const ByteSet& bytes, const std::string& cause);
    void keep_finished_chunks(std::span<Task* const> interrupted);
    bool can_run_again(const Task& task, std::span<Task* const> later) const;
    std::string describe_loss(BufferId id) const;

    EngineState& state_;
    std::vector<Record> records_;  ///< By buffer.
    /// A program that starts an task from here on has been told which of its own memory failed reads
    /// left wrong.
    std::uint64_t program_knows_from_ = 0;
    bool any_ = false;
};

}  // namespace chorus
