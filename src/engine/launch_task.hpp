/// The task of one kernel launch. It gets a placement from the balancer, plans the chunks, feeds their
/// timings back, and keeps what it needs to run again after a device fails.
#pragma once

#include "engine/engine_state.hpp"
#include "engine/launch_request.hpp"
#include "engine/saved_bytes.hpp"
#include "engine/task.hpp"
#include "sched/launch_plan.hpp"

#include <atomic>
#include <optional>

namespace chorus {

/// Adds what a finished step moved or computed to the devices' totals.
void account(const StepGraph::Node& node, std::span<DeviceWork> work);

class LaunchTask final : public Task, private LaunchDetails {
public:
    LaunchTask(EngineState& state, LaunchRequest request);

    Throttle* throttle() override;
    bool throttle_is_full() const override;
    bool has_side_effects() const override { return request_.spec->stateful; }
    std::size_t most_planned_ahead() const override;
    void name_outputs() override;
    bool plan(Seconds now) override;
    void step_added(Step& step) override;
    void step_finished(const StepGraph::Node& node, Seconds now) override;
    void finish(Seconds now) override;

    void host_wants(const Claim& claim) override;
    const LaunchDetails* launch() const override { return this; }
    std::span<const DeviceWork> work() const override { return work_; }

    std::vector<Effect> effects() const override;

    std::string obstacle() const override;
    bool has_overwritten_its_input() const override { return saved_.is_incomplete(); }
    void keep_finished_chunks(const std::function<bool(std::span<const Effect>)>& may_keep) override;
    std::vector<std::pair<BufferId, ByteSet>> restore(std::vector<Restoration>& copies) override {
        return saved_.restore(state_, effects(), copies);
    }
    void rewind() override;

    /// Valid once the launch has finished.
    LaunchReport report() const;

    /// Whether the finished launch's merge may have made values that no work-item stored.
    bool blended() const { return blended_; }

private:
    struct ChunkProgress {
        std::size_t unfinished_steps = 0;
        std::optional<Seconds> compute;
        SliceRange computed;  ///< Empty until the kernel call has succeeded.
        DeviceId device = 0;
    };

    Command command(const Step& step, const step::Run& run) const override;
    std::span<const BufferId> buffers(DeviceId device) const override;
    const LaunchFootprint& footprint() const override { return *request_.spec->footprint; }
    void describe(const step::Run& run, trace::Recorder& recorder, trace::Record& record) const override;
    CopyPool::Work merge(const step::Merge& merge, std::byte* target,
                         SmallVector<const std::byte*> sources) const override;

    bool is_confined() const { return request_.device && !state_.executor().has_failed(*request_.device); }
    std::shared_ptr<const Placement> place();
    void begin(Seconds now);
    void save_what_changes();
    std::vector<Effect> effects_of(std::span<const SliceRange> chunks) const;
    std::vector<HostMemory> allocate_private_copies(std::size_t devices) const;
    PrivateCopies::Maker private_copy_maker(std::vector<HostMemory> memories);

    EngineState& state_;
    LaunchRequest request_;

    SavedBytes saved_;
    std::vector<Claim> wanted_early_;
    std::optional<LaunchPlan> plan_;
    SmallVector<ChunkProgress> chunks_;
    std::vector<ChunkProgress> kept_;  ///< Chunks that ran before a failure, and do not run again. In order.
    mutable std::atomic<bool> blended_ = false;  ///< Copy threads set it.
    SmallVector<DeviceWork, 2> work_;            ///< By device.
    LaunchReport report_;
};

}  // namespace chorus
