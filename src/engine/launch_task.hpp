/// The task of one kernel launch. It gets a placement from the balancer, plans the chunks, feeds their
/// timings back, and keeps what it needs to run again after a device fails.
#pragma once

#include "engine/engine_state.hpp"
#include "engine/launch_request.hpp"
#include "engine/saved_bytes.hpp"
#include "engine/speculation.hpp"
#include "engine/task.hpp"
#include "sched/launch_plan.hpp"

#include <atomic>
#include <optional>

namespace chorus {

class LaunchTask final : public Task, private LaunchDetails {
public:
    LaunchTask(EngineState& state, LaunchRequest request);

    /// Some slices of a launch, for one device. A launch that is cut up in this way is never submitted
    /// itself. It finishes with the last of its parts, which must cover it.
    static std::shared_ptr<LaunchTask> part_of(const std::shared_ptr<LaunchTask>& whole, SliceRange slices,
                                               DeviceId device);

    const LaunchRequest& request() const { return request_; }

    // A replayed launch is never submitted. Its `ReplayTask` runs it through the next five functions.
    /// Places the launch and chooses its cut. The caller must pass the placement to `Balancer::finished` or
    /// `withdraw`.
    std::shared_ptr<const Placement> place();
    /// The kernel call for these slices, without its bindings.
    command::Run call(DeviceId device, SliceRange slices) const;
    void count_step(const StepGraph::Node& node);
    void count_replayed(DeviceId device, SliceRange slices, Seconds busy);
    void finish_as_replayed(const std::string& failure, const Accounting::Costs& costs);

    Throttle* throttle() override;
    bool throttle_is_full() const override;
    bool has_side_effects() const override { return request_.spec->stateful; }
    std::size_t most_planned_ahead() const override;
    bool adds_to(BufferId id, const Partials& partials) const override;
    void claim_partials() override;
    void name_outputs() override;
    bool plan(Seconds now) override;
    void step_added(Step& step) override;
    void step_finished(const StepGraph::Node& node, Seconds now) override;
    void finish(Seconds now) override;

    void host_wants(const Claim& claim) override;
    const LaunchDetails* launch() const override { return this; }
    CopyPool::Work merge(const step::Merge& merge, std::byte* target,
                         const SmallVector<std::byte*>& sources) const override {
        return merger_->work_for(merge, target, sources);
    }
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
    bool leaves_data_resident() const override {
        return plan_ && error.empty() && !cut_->shape.is_part() &&
               std::ranges::none_of(plan_->shares(), &LaunchPlan::Share::streams);
    }

    /// Whether the finished launch's merge may have made values that no work-item stored.
    bool blended() const { return merger_ && merger_->blended(); }

private:
    struct ChunkProgress {
        std::size_t unfinished_steps = 0;
        std::optional<Seconds> compute;
        SliceRange computed;  ///< Empty until the kernel call has succeeded.
        DeviceId device = 0;
    };

    Command command(const Step& step, const step::Run& run) const override;
    std::span<const BufferId> buffers(DeviceId device) const override;
    const LaunchFootprint& footprint() const override { return *view().footprint; }
    bool is_helper() const override { return request_.spec->is_helper; }
    void describe(const step::Run& run, trace::Recorder& recorder, trace::Record& record) const override;

    bool is_confined() const { return request_.device && !state_.executor().has_failed(*request_.device); }
    LaunchView request_view() const {
        LaunchView view = request_.view();
        view.footprint = cut_.get();
        return view;
    }
    LaunchView view() const { return speculation_ ? speculation_->view() : request_view(); }
    bool may_keep_apart(const Use& use) const;
    std::shared_ptr<const Placement> ask_balancer();
    std::shared_ptr<const Placement> confine_to_best();
    void prepare_split(const Placement& placement);
    void begin(Seconds now);
    void start_plan(std::shared_ptr<const Placement> placement, Seconds now);
    bool settle_changes(Seconds now);
    void forget_attempt();
    void note_traffic(const Step& step, const step::Copy& copy);
    void add_part(const LaunchTask& part);
    void count();
    void finish_unsubmitted();
    void save_what_changes(const Placement& placement);
    std::vector<Effect> effects_on_partials() const;
    std::vector<Effect> effects_of(std::span<const SliceRange> chunks) const;

    EngineState& state_;
    LaunchRequest request_;
    std::shared_ptr<const LaunchFootprint> cut_ =
        request_.spec->footprint;                                  ///< The one that the balancer has chosen.
    const std::size_t given_operands_ = request_.operands.size();  ///< The flag for `printf` may follow them.

    SavedBytes saved_;
    std::vector<Claim> wanted_early_;
    std::vector<std::shared_ptr<const Partials>> partials_;  ///< By slot, or empty.
    HelperCalls helpers_{state_, request_.spec->helpers.get()};
    std::unique_ptr<Speculation> speculation_;
    std::unique_ptr<Merger> merger_;
    bool awaits_changes_ = false;
    Accounting::Costs costs_;
    std::shared_ptr<LaunchTask> whole_;  ///< Null unless this is a part.
    std::uint64_t slices_in_parts_ = 0;  ///< Of the parts that have finished.
    std::optional<LaunchPlan> plan_;
    SmallVector<ChunkProgress> chunks_;
    std::vector<ChunkProgress> kept_;  ///< Chunks that ran before a failure, and do not run again. In order.
    SmallVector<DeviceWork, 2> work_;  ///< By device.
    LaunchReport report_;
};

}  // namespace chorus
