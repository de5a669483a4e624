/// Knows which bytes a failure has cost, and which tasks can make up for it.
///
/// After a failure nothing is planned until every planned step has ended, most of them by being cancelled.
/// Then the tasks that it interrupted are undone, last first: what one was to write is lost, unless it has
/// saved the old bytes. All of them start again in their order, and each succeeds if nothing that it needs is
/// lost. Writing lost bytes anew heals them.
///
/// A launch that has overwritten part of its input cannot start again from the beginning. Then the chunks
/// that ran well are kept, and only the rest is undone and redone.
#pragma once

#include "engine/engine_state.hpp"
#include "engine/task_graph.hpp"

namespace chorus {

class Recovery {
public:
    Recovery(EngineState& state, const TaskGraph& graph)
        : state_(state), graph_(graph), records_(state.records()) {}

    /// After a failed step, once no step is under way. Gives the devices that have failed.
    std::vector<DeviceId> roll_back();
    /// After an exception, once the executor is idle. Every task that has begun fails with this cause.
    void reset(const std::string& cause);
    /// The copies that put saved bytes back. They must be made before anything is planned.
    std::vector<Restoration> take_restorations() { return std::exchange(restorations_, {}); }

    /// Call just before a task is planned. If false, it has an error now and must not be.
    bool admits(Task& task) { return !any_failure_ || check(task); }

private:
    std::vector<Task*> interrupted_tasks() const;
    void note_losses(const std::string& cause);
    bool check(Task& task);
    void lose(BufferId id, const ByteSet& bytes, const std::string& cause);
    void keep_finished_chunks(std::span<Task* const> interrupted);
    bool can_run_again(const Task& task, std::span<Task* const> later) const;
    std::string describe_loss(BufferId id) const;

    EngineState& state_;
    const TaskGraph& graph_;
    std::vector<BufferRecord>& records_;
    std::vector<Restoration> restorations_;
    /// A program that starts a task from here on has been told which of its own memory failed reads left
    /// wrong.
    std::uint64_t program_knows_from_ = 0;
    bool any_failure_ = false;
};

}  // namespace chorus
