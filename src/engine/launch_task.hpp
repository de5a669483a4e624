#pragma once

#include "engine/engine_state.hpp"
#include "engine/launch_request.hpp"
#include "engine/saved_bytes.hpp"
#include "engine/task.hpp"
#include "sched/launch_plan.hpp"

#include <atomic>
#include <optional>

namespace chorus {

/// Adds what a finished step moved or computed to a device's account.
void account(const StepGraph::Node& node, DeviceWork& work);

class LaunchTask final : public Task, private LaunchDetails {
public:
    LaunchTask(EngineState& state, LaunchRequest request);

    bool may_begin() override;
    bool plan(Seconds now) override;
    void step_added(const Step& step) override;
    void step_finished(const StepGraph::Node& node, Seconds now) override;
    void finish(Seconds now) override;
    Task* release_one() override;
    void host_wants(const Claim& claim) override;
    const LaunchDetails* launch() const override { return this; }
    std::span<const DeviceWork> work() const override { return work_; }

    std::vector<Effect> effects() const override;
    bool is_repeatable() const override { return !request_.spec->stateful; }
    std::string obstacle() const override;
    bool has_overwritten_its_input() const override { return saved_.is_incomplete(); }
    void keep_finished_chunks(const std::function<bool(std::span<const Effect>)>& may_keep) override;
    std::vector<std::pair<BufferId, ByteSet>> restore() override { return saved_.restore(state_, effects()); }
    std::vector<BufferId> rewind() override;

    /// How far its caller should run ahead, where that is less than usual.
    std::optional<std::size_t> most_planned_ahead() const;

    /// Once it has finished.
    LaunchReport report() const;

    /// Once it has finished: whether merging may have made values that no work-item stored.
    bool blended() const { return blended_; }

private:
    struct ChunkProgress {
        std::size_t unfinished_steps = 0;
        std::optional<Seconds> compute;
        SliceRange computed;  ///< Empty until its kernel has run well.
        DeviceIndex device = 0;
    };

    Command command(const Step& step, const step::Run& run) const override;
    std::span<const BufferId> buffers(DeviceIndex device) const override;
    bool writes(std::size_t slot) const override;
    ByteSet written(std::size_t slot, SliceRange slices) const override {
        return request_.spec->footprint->touched(slot, slices).written;
    }
    void describe(const step::Run& run, trace::Recorder& recorder, trace::Record& record) const override;
    CopyPool::Work merge(const step::Merge& merge, std::byte* target,
                         SmallVector<const std::byte*> sources) const override;
    std::uint64_t items(SliceRange slices) const override {
        return request_.spec->footprint->shape.items(slices);
    }

    bool profile_is_full() const;
    std::shared_ptr<const Placement> place();
    void begin(Seconds now);
    void save_what_changes();
    std::vector<Effect> effects_of(std::span<const SliceRange> parts) const;
    std::vector<HostMemory> allocate_private_copies(std::size_t devices) const;
    PrivateCopies::Maker private_copy_maker(std::vector<HostMemory> memories);

    EngineState& state_;
    LaunchRequest request_;
    bool has_turn_ = false;  ///< It counts as in flight at its profile.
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
