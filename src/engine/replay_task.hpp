/// Planning and tracking a launch takes the host longer than a short kernel takes to run, and a split
/// multiplies that. So while the devices are busy, short launches that repeat earlier ones are gathered, and
/// replayed as one task. Each device gets its shares of them as one `ReplayBatch`. Where a launch needs what
/// another device's batch has touched, all batches end, so that the exchange can come between them.
#pragma once

#include "engine/launch_task.hpp"
#include "engine/replay_batch.hpp"

#include <deque>

namespace chorus {

class ReplayTask final : public Task {
public:
    explicit ReplayTask(EngineState& state);

    /// Whether the launch is short, needs no more than a kernel call on each device, and would teach the
    /// scheduler nothing.
    static bool suits(EngineState& state, const LaunchRequest& request);

    bool has_room() const;
    /// The launch is never submitted itself. It finishes with this task.
    void add(std::shared_ptr<LaunchTask> launch);

    bool has_side_effects() const override;
    void name_outputs() override;
    bool plan(Seconds now) override;
    void step_added(Step& step) override;
    void step_finished(const StepGraph::Node& node, Seconds now) override;
    void finish(Seconds now) override;

    std::vector<Effect> effects() const override;
    std::string obstacle() const override;
    bool has_overwritten_its_input() const override { return saved_.is_incomplete(); }
    std::vector<std::pair<BufferId, ByteSet>> restore(std::vector<Restoration>& copies) override {
        return saved_.restore(state_, effects(), copies);
    }
    void rewind() override;

private:
    /// One device's part of a launch.
    struct Share {
        DeviceId device;
        SliceRange slices;
        std::shared_ptr<const ChunkFootprint> bytes;
        double part;  ///< Of the launch's slices.
    };

    struct Member {
        std::shared_ptr<LaunchTask> launch;
        Seconds expected;                              ///< On one device.
        std::shared_ptr<const Placement> placement{};  ///< A launch with one build needs none.
        SmallVector<Share> shares{};                   ///< From when the task is planned.
    };

    /// The hulls of the bytes that one device touches and writes in a buffer.
    struct BufferUse {
        DeviceId device;
        BufferId buffer;
        ByteRange touched;
        ByteRange written;
    };

    static SmallVector<Share> shares_of(const Member& member);
    void for_each_use(const Member& member, absl::FunctionRef<void(const BufferUse&)> visit) const;
    void end_batches_on_hazard(const Member& member);
    void add_to_batches(const Member& member);
    void plan_open_batches();
    void save_what_changes();
    std::shared_ptr<const JointFootprint> join_calls() const;

    EngineState& state_;
    std::vector<Member, PoolAllocator<Member>> members_;
    std::vector<LaunchTask*> calls_;  ///< The first launch with each spec and set of buffers.
    Seconds expected_ = 0;
    bool is_on_one_device_ = true;

    std::deque<ReplayBatch> batches_;
    std::size_t planned_batches_ = 0;   ///< The later ones are open.
    std::vector<BufferUse> open_uses_;  ///< Of the open batches.
    SavedBytes saved_;
    Accounting::Costs costs_;
};

}  // namespace chorus
