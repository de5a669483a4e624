/// Recovers from a failure: works out which bytes are lost, and which tasks can run again.
///
/// After a failure nothing is planned until every planned step has ended, most by being cancelled. Then the
/// interrupted tasks are rolled back, last first: the bytes that a task was to write are lost, unless it
/// saved their old values. The tasks then start again in order, and each succeeds if none of its input is
/// lost. Lost bytes become valid again when they are overwritten.
///
/// A launch that has overwritten part of its input cannot start again from the beginning. Its successful
/// chunks are kept, and only the other slices are rolled back and redone.
#pragma once

#include "engine/engine_state.hpp"
#include "engine/task_graph.hpp"

namespace chorus {

class Recovery {
public:
    Recovery(EngineState& state, const TaskGraph& graph)
        : state_(state), graph_(graph), records_(state.records()) {}

    /// Call after a failed step, once no step is under way. Returns the devices that have failed.
    std::vector<DeviceId> roll_back();
    /// After an exception, once the executor is idle. Every task that has begun fails with this cause.
    void reset(const std::string& cause);
    /// The copies that put saved bytes back. They must be made before anything is planned.
    std::vector<Restoration> take_restorations() { return std::exchange(restorations_, {}); }

    /// Call just before a task is planned. On false, the task has been given an error and must
    /// not be planned.
    bool admits(Task& task) { return (!any_failure_ && task.error.empty()) || check(task); }

    bool has_seen_failure() const { return any_failure_; }

private:
    std::vector<Task*> interrupted_tasks() const;
    void note_losses(const std::string& cause);
    bool check(Task& task);
    void lose(BufferId id, const ByteSet& bytes, const std::string& cause);
    void keep_finished_chunks(std::span<Task* const> interrupted);
    /// Whether the host has already read, in place, bytes that undoing the task would put back.
    bool has_shown_changes(const Task& task) const;
    bool can_run_again(const Task& task, std::span<Task* const> later) const;
    std::string describe_loss(BufferId id) const;

    EngineState& state_;
    const TaskGraph& graph_;
    std::vector<BufferRecord>& records_;
    std::vector<Restoration> restorations_;
    /// Tasks from this sequence number on ignore lost host memory: the program knows of the failed reads.
    std::uint64_t reads_reported_before_ = 0;
    bool any_failure_ = false;
};

}  // namespace chorus
