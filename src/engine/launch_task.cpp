#include "engine/launch_task.hpp"

#include "analysis/wording.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "core/tuning.hpp"
#include "engine/ghost_exchange.hpp"
#include "exec/merge.hpp"

#include <algorithm>

namespace chorus {

LaunchTask::LaunchTask(EngineState& state, LaunchRequest request)
    : state_(state), request_(std::move(request)) {
    const LaunchFootprint& footprint = *request_.spec->footprint;

    for (const Use& use : footprint.uses) {
        // Even with nothing to touch, the buffer must not be removed before the launch is planned.
        const ByteRange range = use.extent.hull(footprint.shape.whole());
        claims.push_back({request_.buffers[use.slot], range.empty() ? ByteRange{0, 1} : range,
                          use.access == Access::read ? Hazards::Mode::read : Hazards::Mode::write});
    }
    is_internal = request_.spec->is_helper;
    work_.resize(state.devices().size());
    const auto takes_print_flag = [](const auto& kernel) { return kernel && kernel->takes_print_flag; };
    if (std::ranges::any_of(request_.spec->kernels, takes_print_flag)) request_.operands.emplace_back();
}

std::shared_ptr<LaunchTask> LaunchTask::part_of(const std::shared_ptr<LaunchTask>& whole, SliceRange slices,
                                                DeviceId device) {
    LaunchRequest request = whole->request_;
    auto spec = std::make_shared<LaunchSpec>(*request.spec);
    spec->footprint = std::make_shared<const LaunchFootprint>(spec->footprint->part(slices));
    spec->cuts = {};
    request.spec = std::move(spec);
    request.operands.resize(whole->given_operands_);
    request.device = device;
    auto part = std::make_shared<LaunchTask>(whole->state_, std::move(request));
    part->whole_ = whole;
    return part;
}

void LaunchTask::add_part(const LaunchTask& part) {
    if (error.empty()) error = part.error;
    costs_.add(part.costs_);
    for (std::size_t device = 0; device < work_.size(); ++device) add(work_[device], part.work_[device]);
    slices_in_parts_ += part.request_.spec->footprint->shape.slices();
    if (slices_in_parts_ < cut_->shape.slices()) return;
    report_.notes.emplace_back("it ran tile by tile, together with the launches next to it");
    finish_unsubmitted();
}

void LaunchTask::count_replayed(DeviceId device, SliceRange slices, Seconds busy) {
    const DeviceWork work{.work_items = cut_->shape.items(slices), .busy_seconds = busy};
    add(work_[device], work);
    add(state_.accounting().run().device_work()[device], work);
}

void LaunchTask::finish_as_replayed(const std::string& failure, const Accounting::Costs& costs) {
    error = failure;
    costs_.add(costs);
    finish_unsubmitted();
}

void LaunchTask::finish_unsubmitted() {
    report_.seconds = costs_.time.length();
    count();
    finished = true;
    if (observer) observer->finished({error, work_});
}

/// Partial results must be the whole story of their buffer, and a launch that may be undone cannot add to
/// them.
bool LaunchTask::may_keep_apart(const Use& use) const {
    const LaunchSpec& spec = *request_.spec;
    return use.access == Access::accumulate && use.merging.reduction &&
           has_identity(*use.merging.reduction) && spec.eligible.size() > 1 && !spec.whole &&
           spec.strategy < Strategy::speculate && !request_.device && !request_.delivers_first_slot &&
           !state_.policy().keep_host_copy &&
           std::ranges::count(spec.footprint->uses, use.slot, &Use::slot) == 1 &&
           use.extent.hull(spec.footprint->shape.whole()).size() >= tuning::least_kept_apart &&
           state_.planner().directory(request_.buffers[use.slot]).sharing == HostSharing::none;
}

bool LaunchTask::adds_to(BufferId id, const Partials& partials) const {
    return std::ranges::any_of(request_.spec->footprint->uses, [&](const Use& use) {
        return request_.buffers[use.slot] == id && may_keep_apart(use) && use.merging == partials.merging &&
               request_.spec->eligible == partials.spec->eligible;
    });
}

void LaunchTask::claim_partials() {
    const LaunchFootprint& footprint = *request_.spec->footprint;
    for (const Use& use : footprint.uses) {
        if (!may_keep_apart(use)) continue;
        const BufferId id = request_.buffers[use.slot];
        std::shared_ptr<Partials> partials = state_.records()[id].partials;
        if (!partials) partials = Partials::make(state_, id, use.merging, request_.spec);
        if (!partials) continue;
        partials->bytes.add(use.elements(footprint.shape.whole()));
        state_.records()[id].partials = partials;
        double& merged_part = request_.spec->profile->merged_part;
        merged_part = std::min(merged_part, 1 / real(++partials->launches));
        for (const std::optional<BufferId> own : partials->by_device) {
            if (own) claims.push_back({*own, Schedule::everything, Hazards::Mode::write});
        }
        partials_.resize(request_.buffers.size());
        partials_[use.slot] = std::move(partials);
    }
}

bool LaunchTask::throttle_is_full() const {
    const ThrottledProfile& profile = *request_.spec->profile;
    if (profile.in_flight == 0) return false;
    if (profile.model->speculation.is_waiting()) return profile.in_flight >= tuning::most_in_flight;
    // The next placement depends on a probing launch's timings, and a launch not yet placed may be a probe.
    if (!profile.last || profile.last->probing) return true;
    if (profile.in_flight <= state_.devices().size() + 1) return false;
    return profile.model->spent == 0 || profile.in_flight >= tuning::most_in_flight ||
           real(profile.in_flight) * profile.last->predicted > tuning::look_ahead;
}

/// A worker plans the launches that the throttle held back, and for the shortest launches planning takes as
/// long as submitting. So their caller stays within the throttle, and plans while the worker submits.
std::size_t LaunchTask::most_planned_ahead() const {
    const Placement* const last = request_.spec->profile->last.get();
    return last != nullptr && last->predicted < tuning::short_launch ? tuning::most_in_flight : SIZE_MAX;
}

Throttle* LaunchTask::throttle() {
    return is_confined() ? nullptr : request_.spec->profile.get();
}

void LaunchTask::name_outputs() {
    for (const Use& use : request_.spec->footprint->uses) {
        if (use.access == Access::read) continue;
        BufferRecord& record = state_.records()[request_.buffers[use.slot]];
        record.writer_slot = use.slot;
        if (record.writer == request_.spec) continue;
        state_.discard(record.writer);
        record.writer = request_.spec;
    }
}

std::shared_ptr<const Placement> LaunchTask::place() {
    // The slices of chunks that are kept from before a failure are counted in the cut that they ran in.
    if (kept_.empty()) cut_ = request_.spec->footprint;
    std::shared_ptr<const Placement> placement = ask_balancer();
    cut_ = placement->footprint;
    return placement;
}

std::shared_ptr<const Placement> LaunchTask::ask_balancer() {
    const LaunchSpec& spec = *request_.spec;
    if (!is_confined()) request_.device.reset();
    if (request_.device) return state_.balancer().confine(*spec.profile, cut_, view(), *request_.device);

    if (spec.strategy == Strategy::speculate && !spec.profile->model->speculation.allows_attempt()) {
        report_.notes.emplace_back("it ran on one device, because its groups have often conflicted");
        return confine_to_best();
    }

    const std::vector<DeviceId>* eligible = &spec.eligible;
    std::vector<DeviceId> working;
    if (state_.executor().any_device_failed()) {
        for (const DeviceId device : spec.eligible) {
            const std::string& failure = state_.executor().device_failure(device);
            if (failure.empty()) working.push_back(device);
            if (!failure.empty()) report_.notes.push_back(failure);
        }
        eligible = &working;
    }
    const std::shared_ptr<const Placement> before = state_.log().enabled() ? spec.profile->last : nullptr;
    LaunchView launch = view();
    launch.merged_part = spec.profile->merged_part;
    // Only a split shows how few elements a merge sends, and an early one may have changed them all. So a
    // kernel that recurs gets the benefit of the doubt, at intervals that double.
    if (spec.strategy == Strategy::merge && spec.helpers &&
        spec.profile->launches > 2 * spec.profile->merged_at)
        launch.merged_part = tuning::least_merged_part;
    auto placed = state_.balancer().place(
        {*spec.profile, launch, cut_, kept_.empty() ? spec.cuts : OtherCuts(), *eligible});

    const Placement& placement = *placed;
    if (state_.log().enabled() && (!before || before->partition != placement.partition || before->probing)) {
        std::vector<std::string> shares;
        for (const std::uint64_t slices : placement.partition) shares.push_back(std::to_string(slices));
        if (const Loop::Choice& choice = *placement.choice; before && before->choice != placement.choice &&
                                                            choice.time_before > 0 &&
                                                            placement.loop->is_led_by(*spec.profile->model))
            state_.log()("{}: a step of its loop took {:.3g} ms, and may take {:.3g} ms from now on",
                         spec.name, choice.time_before / millisecond, choice.time_expected / millisecond);
        const Shape& shape = placement.footprint->shape;
        state_.log()("{}, launch {}: slices {} of dimension {}{}, {}", spec.name, spec.profile->launches,
                     join(shares, ":"), shape.axis(), shape.cycle != 0 ? " in each cycle" : "",
                     placement.probing
                         ? "measuring"
                         : fmt::format("expecting {:.3g} ms", placement.predicted / millisecond));
    }
    return placed;
}

/// Places the launch on the fastest device, and among equals on the one that lacks the fewest of its bytes. A
/// kernel that prints keeps to one device, so that its lines come in the order of its launches.
std::shared_ptr<const Placement> LaunchTask::confine_to_best() {
    const LaunchSpec& spec = *request_.spec;
    const std::vector<Seconds> per_item = spec.profile->model->per_item(state_.devices());
    const auto absent_from = [&](DeviceId device) {
        Bytes total = 0;
        for (const Claim& claim : claims)
            total += state_.planner()
                         .directory(claim.buffer)
                         .absent_from(Topology::memory_of(device), claim.range)
                         .size();
        return total;
    };
    const DeviceId best = std::ranges::min(spec.eligible, {}, [&](DeviceId device) {
        return std::tuple(state_.executor().has_failed(device), spec.stateful ? 0 : per_item[device],
                          spec.stateful ? 0 : absent_from(device));
    });
    return state_.balancer().confine(*spec.profile, cut_, request_view(), best);
}

/// Throws if the host has no memory for the copies that a split needs.
void LaunchTask::prepare_split(const Placement& placement) {
    if (request_.spec->strategy == Strategy::speculate)
        speculation_ = std::make_unique<Speculation>(state_, *this, request_);
    if (!footprint().has_private_copies()) return;
    std::vector<DeviceId> devices;
    for (DeviceId device = 0; device < placement.partition.size(); ++device) {
        if (placement.partition[device] > 0) devices.push_back(device);
    }
    merger_ = std::make_unique<Merger>(state_, *this, helpers_,
                                       Merger::Launch{view(), request_.combiners, partials_}, devices);
    if (speculation_ && request_.spec->may_print) request_.operands.back() = speculation_->print_flag();
}

void LaunchTask::begin(Seconds now) {
    const LaunchSpec& spec = *request_.spec;
    costs_.time.start = now;
    const bool has_choice = state_.devices().size() > 1 && !spec.has_one_build;
    if (has_choice) costs_.fresh = bytes_only_on_host(state_.planner(), request_.view());
    std::shared_ptr<const Placement> placement = place();
    const bool is_split = participants(placement->partition) > 1;
    bool must_move =
        spec.stateful && !is_split && placement->partition[spec.eligible.front()] == 0 && !request_.device;
    if (has_choice) save_what_changes(*placement);
    try {
        if (is_split) prepare_split(*placement);
    } catch (const Error& refusal) {
        report_.notes.push_back(
            fmt::format("it ran on one device, because a split needs private copies and {}", refusal.what()));
        speculation_.reset();
        must_move = true;
    }
    if (must_move) state_.balancer().withdraw(*std::exchange(placement, confine_to_best()));
    start_plan(std::move(placement), now);
}

void LaunchTask::start_plan(std::shared_ptr<const Placement> placement, Seconds now) {
    std::vector<SliceRange> computed;
    std::ranges::transform(kept_, std::back_inserter(computed), &ChunkProgress::computed);
    plan_.emplace(state_.planner(), state_.balancer(), *request_.spec->profile, view(), std::move(placement),
                  now, std::move(computed));
    state_.planner().launch_begun(request_view());
    if (merger_) plan_->use_private_copies(merger_->copies());
    if (footprint().is_scattered()) {
        GhostExchange exchange(state_, *this, helpers_, view(), request_.operands);
        for (const LaunchPlan::Share& share : plan_->shares()) {
            if (!share.streams) exchange.plan(share.device, share.owned, share.reach);
        }
    }
    for (const Claim& claim : std::exchange(wanted_early_, {})) host_wants(claim);
}

void LaunchTask::save_what_changes(const Placement& placement) {
    const auto affordable = static_cast<Bytes>(
        std::min(placement.predicted * tuning::saved_per_second, real(tuning::most_saved)));
    const Bytes most =
        state_.policy().keep_host_copy
            ? UINT64_MAX
            : std::max(affordable, placement.probing ? tuning::saved_while_probing : tuning::always_saved);
    // If every device is zero copy, the launch changes the host's copy, so tracking that copy is no use.
    bool uploads = false;
    for (DeviceId device = 0; device < placement.partition.size(); ++device)
        uploads = uploads || ((placement.partition[device] > 0 || placement.is_lazy) &&
                              !state_.planner().devices()[device].zero_copy);
    const LaunchFootprint& footprint = *cut_;
    for (Slot slot = 0; slot < request_.buffers.size(); ++slot) {
        const auto changes = [&](const Use& use) { return use.slot == slot && use.access != Access::read; };
        const auto needs = [&](const Use& use) {
            return use.slot == slot && use.access != Access::overwrite;
        };
        const Directory& buffer = state_.planner().directory(request_.buffers[slot]);
        if ((buffer.on_host.empty() && buffer.fills.empty()) ||
            std::ranges::none_of(footprint.uses, changes) || std::ranges::none_of(footprint.uses, needs))
            continue;
        if (!uploads && buffer.fills.empty() && footprint.written_hull(slot).size() > most) continue;
        const Touched touched = footprint.touched(slot, footprint.shape.whole());
        saved_.save(state_, request_.buffers[slot], touched.needed & touched.written, most, uploads);
    }
    for (const Effect& effect : effects_on_partials())
        saved_.save(state_, effect.buffer, effect.written, 0, false);
}

std::vector<Effect> LaunchTask::effects_on_partials() const {
    std::vector<Effect> effects;
    for (Slot slot = 0; slot < partials_.size(); ++slot) {
        if (!partials_[slot]) continue;
        const LaunchFootprint& own = *request_.spec->footprint;
        const ByteSet bytes = own.touched(slot, own.shape.whole()).written;
        for (const std::optional<BufferId> id : partials_[slot]->by_device) {
            if (id) effects.push_back({*id, bytes, bytes});
        }
    }
    return effects;
}

std::vector<Effect> LaunchTask::effects_of(std::span<const SliceRange> chunks) const {
    std::vector<Effect> effects;
    for (Slot slot = 0; slot < request_.buffers.size(); ++slot) {
        Touched touched = cut_->touched(slot, chunks);
        effects.push_back({request_.buffers[slot], std::move(touched.needed), std::move(touched.written)});
    }
    return effects;
}

std::vector<Effect> LaunchTask::effects() const {
    std::vector<SliceRange> left{cut_->shape.whole()};
    for (const ChunkProgress& chunk : kept_) {
        const std::uint64_t end = std::exchange(left.back().end, chunk.computed.begin);
        left.push_back({chunk.computed.end, end});
    }
    std::vector<Effect> effects = effects_of(left);
    std::ranges::move(effects_on_partials(), std::back_inserter(effects));
    return effects;
}

/// A chunk can be kept only if it shares no written bytes with other chunks.
void LaunchTask::keep_finished_chunks(const std::function<bool(std::span<const Effect>)>& may_keep) {
    const LaunchFootprint& footprint = *cut_;
    if (footprint.has_private_copies() || footprint.has_cross_slice_reads() || request_.only || speculation_)
        return;
    for (const ChunkProgress& chunk : chunks_) {
        if (!chunk.computed.empty() && may_keep(effects_of({&chunk.computed, 1}))) kept_.push_back(chunk);
    }
    std::ranges::sort(kept_, {}, [](const ChunkProgress& chunk) { return chunk.computed.begin; });
}

std::string LaunchTask::obstacle() const {
    std::vector<std::string> failures;
    for (const DeviceId device : request_.spec->eligible)
        failures.push_back(state_.executor().device_failure(device));
    if (std::ranges::any_of(failures, &std::string::empty)) return {};
    return fmt::format("no device is left to run {}: {}", request_.spec->name, join(failures, "; "));
}

void LaunchTask::forget_attempt() {
    plan_.reset();
    merger_.reset();
    if (speculation_ && request_.spec->may_print) request_.operands.back() = {};
    speculation_.reset();
    awaits_changes_ = false;
    chunks_.clear();
    std::ranges::fill(work_, DeviceWork{});
    costs_.traffic.clear();
}

void LaunchTask::rewind() {
    forget_attempt();
    for (const ChunkProgress& chunk : kept_)
        work_[chunk.device].work_items += footprint().shape.items(chunk.computed);
    report_ = {};
    saved_ = {};
}

/// Joins the private copies. False if speculation has failed instead, and the launch starts again.
bool LaunchTask::settle_changes(Seconds now) {
    KernelProfile& profile = *request_.spec->profile;
    if (!speculation_ || !speculation_->has_failed(*merger_)) {
        if (speculation_) profile.model->speculation.note_success();
        merger_->join();
        profile.merged_part = merger_->merged_part().value_or(profile.merged_part);
        profile.merged_at = profile.launches;
        return true;
    }
    profile.model->speculation.note_conflict();
    plan_->finish(now, report_);
    speculation_->undo();
    forget_attempt();
    report_.notes.push_back("it ran again on one device, because " + request_.spec->reason);
    start_plan(confine_to_best(), now);
    return false;
}

bool LaunchTask::plan(Seconds now) {
    if (!plan_) begin(now);
    if (awaits_changes_ && unfinished_steps > 0) return false;
    if (!awaits_changes_ || !settle_changes(now)) {
        plan_->assign(now, [&] {
            chunks_.resize(plan_->chunk_count());
            state_.start_planned(*this);
        });
        chunks_.resize(plan_->chunk_count());
        if (plan_->open()) return false;
        awaits_changes_ = merger_ && merger_->find_changes();
        if (awaits_changes_) return false;
        if (merger_) settle_changes(now);
    }

    Planner& planner = state_.planner();
    planner.launch_planned(request_.view(), !plan_->placement().probing);
    for (const BufferId id : temporaries) state_.remove_buffer(id);
    const bool keeps_copy = state_.policy().keep_host_copy;
    if (keeps_copy || request_.delivers_first_slot) {
        for (const Effect& effect : effects_of(std::array{cut_->shape.whole()})) {
            if (keeps_copy || effect.buffer == request_.buffers.front())
                planner.host_access(effect.buffer, effect.written, Access::read);
        }
    }
    return true;
}

void LaunchTask::host_wants(const Claim& claim) {
    if (!plan_ || speculation_) return wanted_early_.push_back(claim);
    const auto found = std::ranges::find(request_.buffers, claim.buffer);
    if (found != request_.buffers.end())
        plan_->write_back(static_cast<Slot>(found - request_.buffers.begin()), claim.range);
}

void LaunchTask::step_added(Step& step) {
    if (step.chunk != Step::no_chunk) ++chunks_[step.chunk].unfinished_steps;
    const auto* const run = std::get_if<step::Run>(&step.action);
    if (run == nullptr || run->helper != nullptr) return;
    if (has_side_effects() && !speculation_) state_.planner().schedule().order_side_effects(step);
    StepTracer* const tracer = state_.executor().tracer();
    if (tracer == nullptr) return;
    tracer->name_buffers(request_.buffers, request_.spec->parameter_names, request_.spec->name);
    tracer->name_buffers(buffers(step.device), request_.spec->parameter_names, request_.spec->name);
}

void LaunchTask::note_traffic(const Step& step, const step::Copy& copy) {
    const auto slot_in = [&](std::span<const BufferId> ids) {
        return std::min(request_.buffers.size(),
                        static_cast<Slot>(std::ranges::find(ids, copy.target) - ids.begin()));
    };
    Slot slot = slot_in(request_.buffers);
    for (const PrivateCopies::Share& share :
         merger_ ? merger_->copies().shares() : std::span<const PrivateCopies::Share>())
        slot = share.device == step.device ? std::min(slot, slot_in(share.buffers)) : slot;
    costs_.traffic.resize(request_.buffers.size() + 1);
    costs_.traffic[slot] += copy.from.is_on_host() || copy.to.is_on_host() ? copy.size : 2 * copy.size;
}

void LaunchTask::count_step(const StepGraph::Node& node) {
    if (!node.completion.error.empty()) return;
    account(node, work_);
    if (const auto* copy = std::get_if<step::Copy>(&node.step.action);
        copy != nullptr && copy->from.memory != copy->to.memory)
        note_traffic(node.step, *copy);
}

void LaunchTask::step_finished(const StepGraph::Node& node, Seconds now) {
    count_step(node);
    if (node.step.chunk == Step::no_chunk) return;

    ChunkProgress& chunk = chunks_[node.step.chunk];
    if (const auto* run = std::get_if<step::Run>(&node.step.action)) {
        if (plan_->timed()) chunk.compute = node.completion.seconds;
        if (node.completion.error.empty()) chunk.computed = run->slices;
        chunk.device = node.step.device;
    }
    if (--chunk.unfinished_steps == 0) plan_->chunk_finished(node.step.chunk, chunk.compute, now);
}

void LaunchTask::count() {
    if (!request_.is_counted || request_.spec->is_helper) return;
    if (error.empty()) return state_.accounting().count(request_, work_, costs_);
    state_.accounting().count_refusal(request_.spec->name, error);
}

void LaunchTask::finish(Seconds now) {
    if (plan_) {  // it was not refused
        plan_->finish(now, report_);
        for (; !temporaries.empty(); temporaries.pop_back()) state_.release_buffer(temporaries.back());
        saved_ = {};
        state_.accounting().close(costs_, work_, now, plan_->timed() || request_.profiled);
        costs_.computed_alone = time_on_fastest(work_, plan_->placement(), request_.spec->eligible);
    }
    whole_ ? whole_->add_part(*this) : count();
}

LaunchReport LaunchTask::report() const {
    LaunchReport report = report_;
    report.devices.assign(work_.begin(), work_.end());
    const LaunchSpec& spec = *request_.spec;
    report.notes.insert(report.notes.begin(), spec.notes.begin(), spec.notes.end());
    if (!plan_) return report;
    const Placement& placement = plan_->placement();
    if (!spec.whole && !placement.fixed && placement.eligible.size() > 1 && placement.workload.slices > 1 &&
        std::ranges::count(work_, 0U, &DeviceWork::work_items) + 1 == std::ssize(work_)) {
        report.notes.emplace_back("it ran on one device, because no split would be faster");
    }
    return report;
}

command::Run LaunchTask::call(DeviceId device, SliceRange slices) const {
    DeviceKernel* const kernel = request_.spec->kernels[device].get();
    return {kernel,
            std::span(request_.operands).first(given_operands_ + (kernel->takes_print_flag ? 1 : 0)),
            &cut_->shape,
            request_.only.value_or(slices),
            {},
            &footprint()};
}

Command LaunchTask::command(const Step& step, const step::Run& run) const {
    command::Run bound = call(step.device, run.slices);
    bound.bindings = run.bindings;
    return {step.ticket,
            bound,
            {},
            plan_->expected_compute(step.device, run.slices),
            !run.is_replica && (plan_->timed() || request_.profiled),
            (!run.is_replica && plan_->urgent(step.chunk)) || request_.profiled,
            plan_->chunks_overlap(step.device),
            !run.is_replica && !request_.profiled && plan_->runs_beside_interior(step.device, run.slices)};
}

void LaunchTask::describe(const step::Run& run, trace::Recorder& recorder, trace::Record& record) const {
    const LaunchSpec& spec = *request_.spec;
    const Shape& shape = cut_->shape;
    const Chunk chunk = shape.chunk(request_.only.value_or(run.slices));
    const trace::Label*& label = spec.cached.label;
    if (label == nullptr)
        label = recorder.label({spec.name, std::string(name_of(spec.strategy)), spec.why_whole()});
    record.label = label;
    record.dimension = static_cast<std::uint8_t>(shape.axis());
    record.begin = chunk.begin[shape.axis()];
    record.end = chunk.end[shape.axis()];
    record.amount = shape.items(request_.only.value_or(run.slices));
    record.is_first = run.slices.begin == 0;
    record.variant = shape.group_items() * 64 + std::bit_width(record.amount);
    record.placing = request_.device                                   ? trace::Placing::assigned
                     : plan_->shares().size() == 1 && !shape.is_part() ? trace::Placing::whole
                                                                       : trace::Placing::split;
}

std::span<const BufferId> LaunchTask::buffers(DeviceId device) const {
    return plan_->buffers(device);
}

}  // namespace chorus
