#include "engine/replay_task.hpp"

#include "core/tuning.hpp"

namespace chorus {
namespace {

Seconds expected_time(const LaunchSpec& spec, const DeviceTraits& device) {
    const Shape& shape = spec.footprint->shape;
    return spec.profile->model->rates[spec.eligible.front()].mean *
           real(std::max(shape.items(), device.least_items(shape.group_items())));
}

}  // namespace

ReplayTask::ReplayTask(EngineState& state, DeviceId device)
    : state_(state), device_(device), work_(state.devices().size()) {
    members_.reserve(tuning::most_replayed);
    calls_.reserve(tuning::most_replayed);
}

/// With ample memory, the buffers of any number of launches fit the device together. `surely_fits` also rules
/// out images, whose shadows are brought up to date only between commands.
bool ReplayTask::suits(EngineState& state, const LaunchRequest& request) {
    const LaunchSpec& spec = *request.spec;
    const KernelProfile& profile = *spec.profile;
    if (!spec.may_be_replayed || !profile.last || request.device || request.only || request.profiled ||
        request.delivers_first_slot || spec.footprint->shape.is_part() || state.policy().keep_host_copy ||
        state.policy().deadline > 0)
        return false;
    const DeviceId device = spec.eligible.front();
    const auto has_partials = [&](BufferId id) { return state.records()[id].partials != nullptr; };
    return expected_time(spec, state.devices()[device]) < tuning::short_command &&
           !LaunchPlan::is_to_be_timed(*profile.model, *profile.last, request.view(), profile.launches + 1) &&
           state.planner().demand().surely_fits(device, request.view()) &&
           std::ranges::none_of(request.buffers, has_partials);
}

bool ReplayTask::has_room_for(const LaunchRequest& request) const {
    return request.spec->eligible.front() == device_ && members_.size() < tuning::most_replayed &&
           expected_ < tuning::longest_gathered;
}

/// If this throws, the task has at most some claims too many.
void ReplayTask::add(std::shared_ptr<LaunchTask> launch) {
    const LaunchRequest& request = launch->request();
    auto call = std::ranges::find_if(calls_, [&](const Call& known) {
        return known.first->request().spec == request.spec &&
               known.first->request().buffers == request.buffers;
    });
    if (call == calls_.end()) {
        const LaunchFootprint& footprint = *request.spec->footprint;
        std::shared_ptr<const ChunkFootprint>& bytes = request.spec->cached.as_one_chunk;
        if (!bytes) bytes = footprint_of_chunk(footprint, footprint.shape.whole());
        claims.insert(claims.end(), launch->claims.begin(), launch->claims.end());
        call = calls_.insert(call, {launch.get(), expected_time(*request.spec, state_.devices()[device_])});
    }
    expected_ += call->expected;
    ++request.spec->profile->launches;
    members_.push_back({std::move(launch), static_cast<std::size_t>(call - calls_.begin())});
}

bool ReplayTask::has_side_effects() const {
    return std::ranges::any_of(calls_, [](const Call& call) { return call.first->has_side_effects(); });
}

void ReplayTask::name_outputs() {
    for (const Call& call : calls_) call.first->name_outputs();
}

/// A launch that repeats a call touches nothing new.
std::shared_ptr<const JointFootprint> ReplayTask::join_calls() const {
    std::vector<JointFootprint::Launch> launches;
    launches.reserve(calls_.size());
    for (const Call& call : calls_)
        launches.push_back({call.first->request().spec->cached.as_one_chunk, call.first->request().buffers});
    return state_.joint_footprints().of(std::move(launches));
}

std::vector<Effect> ReplayTask::effects() const {
    const std::shared_ptr<const JointFootprint> joint = join_calls();
    std::vector<Effect> effects;
    effects.reserve(joint->buffers.size());
    for (Slot slot = 0; slot < joint->buffers.size(); ++slot)
        effects.push_back({joint->buffers[slot], (*joint->bytes)[slot].touched.needed,
                           (*joint->bytes)[slot].touched.written});
    return effects;
}

bool ReplayTask::plan(Seconds now) {
    costs_.time.start = now;
    joint_ = join_calls();
    LaunchView view{&joint_->footprint, joint_->buffers};
    for (const Call& call : calls_) {
        view.alignment = std::max(view.alignment, call.first->request().spec->alignment);
        view.from_buffer_start |= call.first->request().spec->whole;
    }
    PlannedChunk chunk{.launch = view,
                       .device = device_,
                       .slices = {0, 1},
                       .reach = {0, 1},
                       .number = Step::no_chunk,
                       .footprint = joint_->bytes};
    state_.planner().run({&chunk, 1});
    state_.planner().launch_planned(view, true);
    return true;
}

void ReplayTask::step_added(Step& step) {
    const auto* const run = std::get_if<step::Run>(&step.action);
    if (run == nullptr) return;
    if (has_side_effects()) state_.planner().schedule().order_side_effects(step);
    for (std::size_t index = 0; index < calls_.size(); ++index) {
        calls_[index].bindings.clear();
        for (const Slot slot : joint_->slots[index]) calls_[index].bindings.push_back(run->bindings[slot]);
    }
    runs_.resize(members_.size());
    for (std::size_t index = 0; index < members_.size(); ++index) {
        const LaunchRequest& request = members_[index].launch->request();
        const LaunchFootprint& footprint = *request.spec->footprint;
        runs_[index] = {request.spec->kernels[device_].get(),
                        request.operands,
                        &footprint.shape,
                        footprint.shape.whole(),
                        calls_[members_[index].call].bindings,
                        &footprint,
                        index + 1 < runs_.size() ? &runs_[index + 1] : nullptr};
    }
}

Command ReplayTask::command(const Step& step, const step::Run& /*run*/) const {
    return {.ticket = step.ticket,
            .action = runs_.front(),
            .expected = expected_ + real(members_.size() - 1) * state_.devices()[device_].link.command};
}

void ReplayTask::step_finished(const StepGraph::Node& node, Seconds /*now*/) {
    if (node.completion.error.empty()) account(node, work_);
}

/// The time is shared out by what was expected of each launch, and the traffic goes to the first.
void ReplayTask::finish(Seconds now) {
    DeviceWork& total = state_.accounting().run().device_work()[device_];
    if (error.empty()) {
        work_[device_].busy_seconds = expected_;
        total.busy_seconds += expected_;
        state_.accounting().close(costs_, work_, now, false);
    }
    // `close` has raised the time if the work took far longer than expected, and then its kernels must be
    // timed again.
    if (work_[device_].busy_seconds > expected_) {
        for (const Call& call : calls_) call.first->request().spec->profile->model->rates[device_].distrust();
    }
    DeviceWork work = work_[device_];
    Accounting::Costs costs{costs_.time};
    for (const Member& member : members_) {
        const double part = calls_[member.call].expected / expected_;
        work.work_items = error.empty() ? member.launch->request().spec->footprint->shape.items() : 0;
        costs.computed_alone = work.busy_seconds = part * work_[device_].busy_seconds;
        costs.elapsed = part * costs_.elapsed;
        total.work_items += work.work_items;
        if (!member.launch->finished) member.launch->finish_as_replayed(error, device_, work, costs);
        work = {};
    }
}

}  // namespace chorus
