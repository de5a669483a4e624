#include "engine/replay_task.hpp"

#include "core/tuning.hpp"

#include <ranges>

namespace chorus {
namespace {

/// The device that has done most of such a launch lately.
DeviceId main_device(const LaunchSpec& spec) {
    return spec.has_one_build ? spec.eligible.front() : largest_share(spec.profile->last->partition);
}

Seconds expected_time(const LaunchSpec& spec, std::span<const DeviceTraits> devices) {
    const Shape& shape = spec.footprint->shape;
    const DeviceId device = main_device(spec);
    return spec.profile->model->rates[device].mean *
           devices[device].counted_items(shape.items(), shape.group_items());
}

}  // namespace

ReplayTask::ReplayTask(EngineState& state) : state_(state) {
    members_.reserve(tuning::most_replayed);
    calls_.reserve(tuning::most_replayed);
}

/// `holds_any_launches` also rules out images, whose shadows are brought up to date only between commands.
bool ReplayTask::suits(EngineState& state, const LaunchRequest& request) {
    const LaunchSpec& spec = *request.spec;
    const KernelProfile& profile = *spec.profile;
    if (!spec.may_be_replayed || !profile.last || profile.last->is_replicated || request.device ||
        request.only || request.profiled || request.delivers_first_slot || spec.footprint->shape.is_part() ||
        state.policy().keep_host_copy || state.policy().deadline > 0)
        return false;
    const auto has_partials = [&](BufferId id) { return state.records()[id].partials != nullptr; };
    const auto has_room = [&](DeviceId device) {
        return state.planner().demand().holds_any_launches(device, request.view());
    };
    return !profile.last->probing && profile.model->rates[main_device(spec)].is_trusted() &&
           profile.launches >= tuning::first_timed_launches &&
           profile.replayed < tuning::most_untimed_replays &&
           expected_time(spec, state.devices()) < tuning::short_command &&
           std::ranges::all_of(spec.eligible, has_room) &&
           std::ranges::none_of(request.buffers, has_partials);
}

bool ReplayTask::has_room() const {
    return members_.size() < tuning::most_replayed && expected_ < tuning::longest_gathered;
}

/// If this throws, the task has at most some claims too many.
void ReplayTask::add(std::shared_ptr<LaunchTask> launch) {
    const LaunchRequest& request = launch->request();
    const LaunchSpec& spec = *request.spec;
    if (std::ranges::none_of(calls_, [&](const LaunchTask* known) {
            return known->request().spec == request.spec && known->request().buffers == request.buffers;
        })) {
        std::shared_ptr<const ChunkFootprint>& bytes = spec.cached.as_one_chunk;
        if (!bytes) bytes = footprint_of_chunk(*spec.footprint, spec.footprint->shape.whole());
        claims.insert(claims.end(), launch->claims.begin(), launch->claims.end());
        calls_.push_back(launch.get());
        is_on_one_device_ &= spec.has_one_build && spec.eligible == calls_.front()->request().spec->eligible;
    }
    ++spec.profile->replayed;
    if (spec.has_one_build) ++spec.profile->launches;  // the balancer counts those that it places
    expected_ +=
        members_.emplace_back(Member{std::move(launch), expected_time(spec, state_.devices())}).expected;
}

bool ReplayTask::has_side_effects() const {
    return std::ranges::any_of(calls_, &LaunchTask::has_side_effects);
}

void ReplayTask::name_outputs() {
    for (LaunchTask* call : calls_) call->name_outputs();
}

std::string ReplayTask::obstacle() const {
    for (const LaunchTask* call : calls_) {
        if (std::string cause = call->obstacle(); !cause.empty()) return cause;
    }
    return {};
}

std::shared_ptr<const JointFootprint> ReplayTask::join_calls() const {
    std::vector<JointFootprint::Launch> launches;
    launches.reserve(calls_.size());
    for (const LaunchTask* call : calls_)
        launches.push_back({call->request().spec->cached.as_one_chunk, call->request().buffers});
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

void ReplayTask::save_what_changes() {
    const std::shared_ptr<const JointFootprint> joint = join_calls();
    const bool uploads = !std::ranges::all_of(state_.devices(), &DeviceTraits::zero_copy);
    for (Slot slot = 0; slot < joint->buffers.size(); ++slot) {
        const ByteSet& changed = joint->changed_in_place[slot];
        const Directory& buffer = state_.planner().directory(joint->buffers[slot]);
        if (!buffer.fills.empty() || buffer.on_host.overlaps(changed))
            saved_.save(state_, joint->buffers[slot], changed, tuning::always_saved, uploads);
    }
}

SmallVector<ReplayTask::Share> ReplayTask::shares_of(const Member& member) {
    const LaunchSpec& spec = *member.launch->request().spec;
    if (!member.placement)
        return {{spec.eligible.front(), spec.footprint->shape.whole(), spec.cached.as_one_chunk, 1}};
    const Placement& placement = *member.placement;
    SmallVector<Share> shares;
    for (DeviceId device = 0; device < placement.partition.size(); ++device) {
        const SliceRange slices = range_of(placement.partition, device);
        if (slices.empty()) continue;
        shares.push_back({device, slices,
                          placement.chunks ? placement.chunks->of(slices)
                                           : footprint_of_chunk(*placement.footprint, slices),
                          real(slices.size()) / real(placement.workload.slices)});
    }
    return shares;
}

/// Side effects are ordered as if they were writes to one more buffer.
void ReplayTask::for_each_use(const Member& member, absl::FunctionRef<void(const BufferUse&)> visit) const {
    const SmallVector<BufferId>& buffers = member.launch->request().buffers;
    for (const Share& share : member.shares) {
        for (Slot slot = 0; slot < buffers.size(); ++slot) {
            const SlotFootprint& own = (*share.bytes)[slot];
            visit({share.device, buffers[slot], own.hull, own.touched.written.hull()});
        }
        if (member.launch->has_side_effects())
            visit({share.device, state_.address_space(), Schedule::everything, Schedule::everything});
    }
}

/// The open batches run side by side, so a launch can join them only if it has no hazard with what they do on
/// other devices.
void ReplayTask::end_batches_on_hazard(const Member& member) {
    bool has_hazard = false;
    for_each_use(member, [&](const BufferUse& own) {
        has_hazard = has_hazard || std::ranges::any_of(open_uses_, [&](const BufferUse& other) {
                         return other.buffer == own.buffer && other.device != own.device &&
                                (other.written.overlaps(own.touched) || own.written.overlaps(other.touched));
                     });
    });
    if (has_hazard) plan_open_batches();
    for_each_use(member, [&](const BufferUse& own) {
        const auto known = std::ranges::find_if(open_uses_, [&](const BufferUse& other) {
            return other.buffer == own.buffer && other.device == own.device;
        });
        if (known == open_uses_.end()) return open_uses_.push_back(own);
        known->touched = known->touched.hull(own.touched);
        known->written = known->written.hull(own.written);
    });
}

void ReplayTask::add_to_batches(const Member& member) {
    const auto calls_left = static_cast<std::size_t>(&members_.back() - &member) + 1;
    for (const Share& share : member.shares) {
        const auto open = batches_ | std::views::drop(planned_batches_);
        const auto own = std::ranges::find(open, share.device, &ReplayBatch::device);
        (own != open.end() ? *own : batches_.emplace_back(share.device, calls_left))
            .add({member.launch->call(share.device, share.slices), member.launch->request().view(),
                  share.bytes, share.part * member.expected});
    }
}

void ReplayTask::plan_open_batches() {
    for (; planned_batches_ < batches_.size(); ++planned_batches_)
        batches_[planned_batches_].plan(state_, static_cast<std::uint32_t>(planned_batches_));
    open_uses_.clear();
}

bool ReplayTask::plan(Seconds now) {
    costs_.time.start = now;
    if (!is_on_one_device_) save_what_changes();
    for (Member& member : members_) {
        if (!member.launch->request().spec->has_one_build) member.placement = member.launch->place();
        member.shares = shares_of(member);
        if (!is_on_one_device_) end_batches_on_hazard(member);
        add_to_batches(member);
    }
    plan_open_batches();
    for (const LaunchTask* call : calls_) state_.planner().launch_planned(call->request().view(), true);
    return true;
}

void ReplayTask::step_added(Step& step) {
    const auto* const run = std::get_if<step::Run>(&step.action);
    if (run == nullptr) return;
    if (has_side_effects()) state_.planner().schedule().order_side_effects(step);
    batches_[step.chunk].bind(*run);
}

/// A copy is charged to the first launch that uses its buffer.
void ReplayTask::step_finished(const StepGraph::Node& node, Seconds /*now*/) {
    const auto* const copy = std::get_if<step::Copy>(&node.step.action);
    if (copy == nullptr) return;
    const auto user = std::ranges::find_if(calls_, [&](const LaunchTask* call) {
        return std::ranges::count(call->request().buffers, copy->target) > 0;
    });
    (user != calls_.end() ? *user : calls_.front())->count_step(node);
}

void ReplayTask::rewind() {
    for (Member& member : members_) member.placement = nullptr;
    batches_.clear();
    planned_batches_ = 0;
    open_uses_.clear();
    saved_ = {};
}

/// The time is shared out by what was expected of each launch.
void ReplayTask::finish(Seconds now) {
    saved_ = {};
    if (error.empty()) state_.accounting().close(costs_, {}, now, true);
    // If the work took far longer than expected, its kernels must be timed again.
    const Seconds busy = state_.accounting().corrected(expected_, costs_);
    Seconds ended = now - costs_.elapsed;
    for (Member& member : members_) {
        if (member.launch->finished) continue;
        const LaunchSpec& spec = *member.launch->request().spec;
        const double part = member.expected / expected_;
        const Accounting::Costs costs{costs_.time, part * costs_.elapsed, part * busy};
        ended += costs.elapsed;
        if (!error.empty()) member.shares.clear();
        for (const Share& share : member.shares) {
            member.launch->count_replayed(share.device, share.slices, share.part * costs.computed_alone);
            if (busy > expected_) spec.profile->model->rates[share.device].distrust();
        }
        if (const auto placement = std::exchange(member.placement, nullptr))
            state_.balancer().finished(*spec.profile, *placement, costs_.time.start,
                                       std::max(ended, placement->loop->last_finish), false);
        member.launch->finish_as_replayed(error, costs);
    }
}

}  // namespace chorus
