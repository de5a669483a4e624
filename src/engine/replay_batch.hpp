/// The kernel calls of a replay that one device gets as one command. The planner sees them as one launch.
#pragma once

#include "base/pool_allocator.hpp"
#include "engine/engine_state.hpp"

namespace chorus {

class ReplayBatch final : private LaunchDetails {
public:
    struct Call {
        command::Run run;  ///< Without its bindings.
        LaunchView view;
        const std::shared_ptr<const ChunkFootprint>& bytes;
        Seconds expected;
    };

    ReplayBatch(DeviceId device, std::size_t most_calls);
    ReplayBatch(const ReplayBatch&) = delete;
    ReplayBatch& operator=(const ReplayBatch&) = delete;
    ~ReplayBatch() override = default;

    DeviceId device() const { return device_; }

    void add(const Call& call);
    /// Plans the batch, after which nothing may be added. Its steps get `chunk` as their number.
    void plan(EngineState& state, std::uint32_t chunk);
    /// Gives each call its buffers' places, which the batch's step has.
    void bind(const step::Run& step);

private:
    Command command(const Step& step, const step::Run& run) const override;
    std::span<const BufferId> buffers(DeviceId /*device*/) const override { return joint_->buffers; }
    const LaunchFootprint& footprint() const override { return joint_->footprint; }
    /// The replay counts the work-items, launch by launch.
    bool is_helper() const override { return true; }
    /// Nothing is replayed while there is a trace.
    void describe(const step::Run& /*run*/, trace::Recorder& /*recorder*/,
                  trace::Record& /*record*/) const override {}

    const DeviceId device_;
    Seconds expected_ = 0;
    LaunchView view_;
    std::vector<command::Run, PoolAllocator<command::Run>> runs_;
    std::vector<JointFootprint::Launch> distinct_;  ///< A call that repeats another touches nothing new.
    std::vector<std::size_t> distinct_of_;          ///< By run.

    std::shared_ptr<const JointFootprint> joint_;  ///< From when the batch is planned.
    std::vector<SmallVector<Binding>> bindings_;   ///< By distinct call.
};

}  // namespace chorus
