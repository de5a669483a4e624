/// Placing, planning and tracking a launch takes the host longer than a short kernel takes to run. So while a
/// device is busy, short launches that repeat earlier ones on it are gathered, and replayed as one task. They
/// get no placements, the bytes that they touch are planned for once, and the device gets them as one
/// command.
#pragma once

#include "engine/launch_task.hpp"

namespace chorus {

class ReplayTask final : public Task, private LaunchDetails {
public:
    ReplayTask(EngineState& state, DeviceId device);

    /// Whether the launch is short, has only one way to run, and would teach the scheduler nothing.
    static bool suits(EngineState& state, const LaunchRequest& request);

    /// Whether a launch that suits a replay can be added to this one.
    bool has_room_for(const LaunchRequest& request) const;
    /// The launch is never submitted itself. It finishes with this task.
    void add(std::shared_ptr<LaunchTask> launch);

    bool has_side_effects() const override;
    void name_outputs() override;
    bool plan(Seconds now) override;
    void step_added(Step& step) override;
    void step_finished(const StepGraph::Node& node, Seconds now) override;
    void finish(Seconds now) override;
    const LaunchDetails* launch() const override { return this; }
    std::vector<Effect> effects() const override;
    std::string obstacle() const override { return calls_.front().first->obstacle(); }

private:
    /// What the launches with the same spec and buffers have in common.
    struct Call {
        LaunchTask* first;
        Seconds expected;
        SmallVector<Binding> bindings{};
    };

    struct Member {
        std::shared_ptr<LaunchTask> launch;
        std::size_t call;
    };

    std::shared_ptr<const JointFootprint> join_calls() const;

    Command command(const Step& step, const step::Run& run) const override;
    std::span<const BufferId> buffers(DeviceId /*device*/) const override { return joint_->buffers; }
    const LaunchFootprint& footprint() const override { return joint_->footprint; }
    /// The launches' work-items are counted one by one, in `finish`.
    bool is_helper() const override { return true; }
    /// Nothing is replayed while there is a trace.
    void describe(const step::Run& /*run*/, trace::Recorder& /*recorder*/,
                  trace::Record& /*record*/) const override {}

    EngineState& state_;
    const DeviceId device_;
    std::vector<Member> members_;
    std::vector<Call> calls_;
    Seconds expected_ = 0;

    std::shared_ptr<const JointFootprint> joint_;  ///< From when the task is planned.
    std::vector<command::Run> runs_;
    Accounting::Costs costs_;
    SmallVector<DeviceWork, 2> work_;
};

}  // namespace chorus
