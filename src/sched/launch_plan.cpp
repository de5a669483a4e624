#include "sched/launch_plan.hpp"

#include "core/tuning.hpp"

#include <climits>
#include <cmath>
#include <ranges>

namespace chorus {
namespace {

/// Timing a launch costs several microseconds. An odd interval also samples both turns of a ping-pong loop.
std::uint64_t timing_interval(Seconds launch, unsigned rarity = 1) {
    return static_cast<std::uint64_t>(std::clamp(rarity * tuning::shortest_sample / launch, 1.0,
                                                 rarity * tuning::most_untimed_launches)) |
           1U;
}

std::uint64_t slices_for(std::uint64_t items, const Workload& workload) {
    return std::max<std::uint64_t>(1, static_cast<std::uint64_t>(real(items) / workload.items_per_slice));
}

bool is_to_be_timed(const KernelProfile& profile, const Placement& placement, const LaunchView& launch) {
    const std::uint64_t number = placement.confined ? profile.confined_launches : profile.launches;
    if (placement.probing || !profile.model->rates[largest_share(placement.partition)].is_trusted() ||
        profile.replayed >= tuning::most_untimed_replays)
        return true;
    // Such timings decide nothing. They only tell the worker when to look, and go into the report.
    if (launch.has_one_build && launch.from_buffer_start)
        return number <= tuning::first_timed_launches / 2 ||
               number % timing_interval(placement.predicted, tuning::idle_timing_factor) == 0;
    // Each chunk is timed by itself, and a share has about two.
    const auto chunks = static_cast<unsigned>(2 * participants(placement.partition) - 1);
    return number <= tuning::first_timed_launches ||
           number % timing_interval(placement.predicted, chunks) == 0;
}

}  // namespace

LaunchPlan::LaunchPlan(Planner& planner, Balancer& balancer, KernelProfile& profile, const LaunchView& launch,
                       std::shared_ptr<const Placement> placement, Seconds now,
                       std::vector<SliceRange> finished)
    : planner_(planner),
      balancer_(balancer),
      profile_(profile),
      launch_(launch),
      placement_(std::move(placement)),
      finished_(std::move(finished)),
      started_(now),
      timed_(is_to_be_timed(profile, *placement_, launch)),
      together_(!launch.from_buffer_start && launch.footprint->has_cross_slice_reads()),
      scheduler_(make_scheduler()) {
    if (timed_) profile.replayed = 0;
}

ChunkScheduler LaunchPlan::make_scheduler() {
    const Partition& partition = placement_->partition;

    for (DeviceId device = 0; device < partition.size(); ++device) {
        if (partition[device] > 0 ||
            (placement_->is_lazy && may_adapt() && std::ranges::count(placement_->eligible, device) > 0))
            shares_.push_back({{}, device, range_of(partition, device)});
    }
    for (std::size_t index = 0; index < launch_.footprint->uses.size() && !placement_->confined; ++index) {
        const Use& use = launch_.footprint->uses[index];
        if (use.access == Access::read || needs_private_copy(use.access) ||
            !Usage::expects_read(profile_.model->host_traffic[index]))
            continue;
        wanted_.resize(launch_.buffers.size());
        wanted_[use.slot] = Schedule::everything;
    }

    adaptive_ = worth_adapting();
    const auto stages = [&](const Share& share) {
        return planner_.devices()[share.device].memory.needs_pinned;
    };
    staging_takes_cores_ = placement_->workload.staging_rate && std::ranges::any_of(shares_, stages) &&
                           (adaptive_ || !placement_->probing);
    quiet_chunks_ =
        staging_takes_cores_ && placement_->probing && !placement_->is_lazy ? tuning::quiet_chunks : 0;
    SmallVector<ChunkScheduler::WorkerConfig> configs;
    for (Share& share : shares_) configs.push_back(make_config(share));
    owes_replicas_ = placement_->is_replicated && finished_.empty();
    together_ = together_ && !cut_by_time_ && std::ranges::none_of(shares_, &Share::streams);
    return {configs, adaptive_, profile_.model->even() && !placement_->probing};
}

std::span<const BufferId> LaunchPlan::buffers(DeviceId device) const {
    if (private_ == nullptr) return launch_.buffers;
    return std::ranges::find(private_->shares(), device, &PrivateCopies::Share::device)->buffers;
}

/// If the offer begins with finished slices, skips those and returns true. Else cuts it short of any.
bool LaunchPlan::skip_finished(std::size_t index, SliceRange& slices) {
    const auto first =
        std::ranges::find_if(finished_, [&](SliceRange done) { return done.overlaps(slices); });
    if (first == finished_.end()) return false;
    if (first->begin > slices.begin) {
        slices.end = first->begin;
        return false;
    }
    scheduler_.skip(index, slices & *first);
    return true;
}

PlannedChunk LaunchPlan::take(std::size_t index, SliceRange slices, Seconds now) {
    Share& share = shares_[index];
    ++share.in_flight;
    if (slices.overlaps(share.resident)) slices.end = std::min(slices.end, share.resident.end);
    const bool in_reach = (share.streams ? share.resident : share.reach).contains(slices);
    while (!in_reach && slices.size() > 1 &&
           !planner_.demand().memory_needed(share.device, launch_, slices)) {
        slices.end -= slices.size() / 2;
    }
    scheduler_.assign(index, slices, now);
    if (private_ != nullptr) private_->prepare(index, slices);
    chunks_.push_back({index, slices});
    LaunchView view = launch_;
    view.buffers = buffers(share.device);
    return {view,
            share.device,
            slices,
            in_reach ? share.reach : slices,
            share.pipelined,
            share.streams && !in_reach,
            static_cast<std::uint32_t>(chunks_.size() - 1),
            chunks_overlap(share.device) || runs_beside_interior(share.device, slices) ? Ticket()
                                                                                       : share.last_run,
            nullptr,
            false,
            footprint_of(slices)};
}

bool LaunchPlan::waits_for_measurement(const Share& share) const {
    const auto being_measured = [&](const Share& other) {
        return planner_.devices()[other.device].zero_copy && (other.in_flight > 0 || other.items == 0);
    };
    return quiet_chunks_ > 0 && planner_.devices()[share.device].memory.needs_pinned &&
           std::ranges::any_of(shares_, being_measured);
}

/// Bytes that another device needs are downloaded before other kernels, or they would queue behind a long
/// one.
void LaunchPlan::send_halos_to_host() {
    if (placement_->workload.peer_rate > 0) return;
    for (const Share& share : shares_) {
        if (share.lacks_bytes) planner_.send_halos_to_host(share.device, launch_, share.owned);
    }
}

void LaunchPlan::assign(Seconds now, absl::FunctionRef<void()> start_planned) {
    std::vector<PlannedChunk> chunks;
    const auto assign_one = [&](std::size_t index) {
        auto slices = waits_for_measurement(shares_[index]) ? std::nullopt : scheduler_.offer(index, now);
        if (!slices || skip_finished(index, *slices)) return slices.has_value();
        PlannedChunk chunk = take(index, *slices, now);
        if (together_) {
            chunks.push_back(chunk);
            return true;
        }
        planner_.run({&chunk, 1});
        shares_[index].last_run = chunk.run;
        send_results_back(chunk);
        if (shares_[index].borders_first) send_halo_ahead(chunk.slices, shares_[index]);
        if (shares_.size() > 1) start_planned();
        return true;
    };

    if (chunks_.empty() && shares_.size() > 1 && !placement_->is_lazy) {
        // Submitting many small halos takes long, so an interior that needs none of them goes ahead.
        for (std::size_t index = 0; index < shares_.size(); ++index) {
            if (shares_[index].borders_last && planner_.devices()[shares_[index].device].memory.shares_blocks)
                assign_one(index);
        }
        send_halos_to_host();
    }
    // Round-robin, so that all borders are planned before any interior.
    for (bool assigned = true; assigned && scheduler_.open();) {
        assigned = false;
        for (std::size_t index = 0; index < shares_.size(); ++index) assigned = assign_one(index) || assigned;
    }
    if (!chunks.empty()) planner_.run(chunks);
    for (const PlannedChunk& chunk : chunks) send_results_back(chunk);
    if (!scheduler_.open() && std::exchange(owes_replicas_, false)) plan_replicas();
}

/// The owners' results are in the directories by now, so the replicas only add to the memories that hold
/// them.
void LaunchPlan::plan_replicas() {
    const SliceRange whole = launch_.footprint->shape.whole();
    for (const DeviceId device : placement_->eligible) {
        if (!planner_.demand().memory_needed(device, launch_, whole)) continue;
        const SliceRange own = range_of(placement_->partition, device);
        for (const SliceRange slices : {SliceRange{0, own.begin}, SliceRange{own.end, whole.end}}) {
            PlannedChunk chunk{.launch = launch_,
                               .device = device,
                               .slices = slices,
                               .reach = whole,
                               .number = Step::no_chunk,
                               .is_replica = true};
            if (!slices.empty()) planner_.run({&chunk, 1});
        }
    }
}

void LaunchPlan::send_results_back(const PlannedChunk& chunk) {
    if (wanted_.empty() && !chunk.is_transient) return;
    planner_.schedule().serve_chunk(chunk.number);
    for (const Use& use : launch_.footprint->uses) {
        if (use.access == Access::read || needs_private_copy(use.access)) continue;
        const ByteRange wanted = chunk.is_transient ? Schedule::everything : wanted_[use.slot];
        if (!wanted.empty())
            planner_.write_back(launch_.buffers[use.slot], use.extent.bytes(chunk.slices) & wanted);
    }
    planner_.schedule().serve_chunk(Step::no_chunk);
}

/// Assumes that the next launch reads these results with this launch's own halo, as in a stencil's loop.
void LaunchPlan::send_halo_ahead(SliceRange slices, const Share& share) {
    if (placement_->workload.peer_rate > 0 && !launch_.footprint->shape.is_part()) return;
    const std::vector<Use>& uses = launch_.footprint->uses;
    for (const Use& written : uses) {
        if (written.access != Access::update && written.access != Access::overwrite) continue;
        const auto read =
            std::ranges::find_if(uses, [&](const Use& use) { return use.extent.widens(written.extent); });
        if (read == uses.end() || written.extent.rows() > 1) continue;
        for (const SliceRange others :
             {SliceRange{0, share.owned.begin}, SliceRange{share.owned.end, placement_->workload.slices}}) {
            planner_.write_back(launch_.buffers[written.slot],
                                written.extent.hull(slices) & read->extent.hull(others));
        }
        if (launch_.footprint->shape.is_part() && slices.size() <= placement_->workload.border)
            planner_.write_back(launch_.buffers[written.slot], written.extent.hull(slices));
    }
}

void LaunchPlan::write_back(Slot slot, ByteRange range) {
    if (launch_.footprint->has_private_copies(slot)) return;
    wanted_.resize(launch_.buffers.size());
    if (wanted_[slot].contains(range)) return;
    wanted_[slot] = wanted_[slot].hull(range);
    for (const AssignedChunk& chunk : chunks_) {
        planner_.write_back(launch_.buffers[slot],
                            launch_.footprint->touched(slot, chunk.slices).written & range);
    }
}

bool LaunchPlan::chunks_overlap(DeviceId device) const {
    return planner_.devices()[device].overlaps_kernels && (adaptive_ || cut_by_time_);
}

/// A timed launch runs its chunks one after another, since a border's time would include waiting for the
/// interior.
bool LaunchPlan::runs_beside_interior(DeviceId device, SliceRange slices) const {
    const Share& share = *std::ranges::find(shares_, device, &Share::device);
    return share.borders_last && !share.interior.overlaps(slices) && !timed() &&
           planner_.devices()[device].overlaps_kernels;
}

bool LaunchPlan::urgent(std::uint32_t chunk) const {
    const Share& share = shares_[chunks_[chunk].share];
    const Workload& workload = placement_->workload;
    if (adaptive_ || cut_by_time_) return true;
    const bool is_alone = shares_.size() == 1 && !launch_.footprint->shape.is_part();
    if (is_alone || workload.exchanged == 0 || !planner_.devices()[share.device].zero_copy) return false;
    return !share.borders_first || chunks_[chunk].slices.size() <= workload.border;
}

double LaunchPlan::counted_items(DeviceId device, SliceRange slices) const {
    const Shape& shape = launch_.footprint->shape;
    return planner_.devices()[device].counted_items(shape.items(slices), shape.group_items());
}

Seconds LaunchPlan::expected_compute(DeviceId device, SliceRange slices) const {
    return placement_->per_item[device] * counted_items(device, slices);
}

/// The cost of one more chunk: a round trip and, on a CPU, the wait for the core that ends its last group
/// latest. That wait is left out for uneven work, where a group's time is unknown.
Seconds LaunchPlan::cost_of_a_cut(DeviceId id) const {
    const DeviceTraits& device = planner_.devices()[id];
    const bool has_a_group_per_unit = device.busy_items == 1;
    if (!has_a_group_per_unit || !profile_.model->even() || placement_->probing)
        return device.link.round_trip;
    const Seconds per_group = placement_->per_item[id] * real(placement_->workload.group_items);
    return device.link.round_trip + per_group * real(device.units - 1) / 2;
}

/// Ghost elements are exchanged for whole shares.
bool LaunchPlan::may_adapt() const {
    return !placement_->fixed && !placement_->is_replicated && !together_ &&
           !launch_.footprint->is_scattered();
}

bool LaunchPlan::worth_adapting() const {
    if (!may_adapt() || shares_.size() < 2) return false;
    if (placement_->probing) return true;
    // Even work with halos does best with static chunks whose borders are sent ahead.
    if (placement_->workload.border > 0 && profile_.model->even()) return false;

    // Equal devices finish even work together, and a short launch can lose little if one of them slows down.
    const auto rate_of = [&](const Share& share) { return placement_->per_item[share.device]; };
    if (profile_.model->even() && placement_->predicted < tuning::longest_chunk &&
        std::ranges::count(shares_, rate_of(shares_.front()), rate_of) == std::ssize(shares_) &&
        planner_.devices()[shares_.front().device].overlaps_kernels)
        return false;

    const Workload& workload = placement_->workload;
    const double cuts = profile_.model->even() ? tuning::cuts_to_adapt_if_even : tuning::cuts_to_adapt;
    return std::all_of(shares_.begin(), shares_.end(), [&](const Share& share) {
        const DeviceTraits& device = planner_.devices()[share.device];
        const Seconds moving = CostModel::upload_seconds(
            device, workload,
            workload.held.per_slice - workload.uploaded.per_slice - workload.downloaded.per_slice);
        return placement_->predicted > cuts * cost_of_a_cut(share.device) &&
               tuning::compute_to_steal * moving < placement_->predicted / real(share.owned.size());
    });
}

bool LaunchPlan::needs_time_bound(const Share& share, std::optional<Seconds> per_slice,
                                  std::uint64_t busy) const {
    const Seconds slice_time = balancer_.policy().slice_time;
    if (slice_time == 0 || launch_.from_buffer_start) return false;
    if (adaptive_) return true;
    if (together_ && shares_.size() > 1) return false;  // the chunks would wait for each other
    return per_slice ? *per_slice * real(share.owned.size()) > slice_time / tuning::even_spread
                     : share.owned.size() > busy;
}

void LaunchPlan::configure_static_chunks(Share& share, ChunkScheduler::WorkerConfig& config,
                                         Seconds compute) const {
    const DeviceTraits& device = planner_.devices()[share.device];
    const Workload& workload = placement_->workload;
    // A confined launch plans all its chunks at once, so that launches keep their order on the device.
    config.depth = placement_->confined                     ? UINT_MAX
                   : config.longest > 0 && !share.pipelined ? tuning::plain_depth
                                                            : tuning::chunks_ahead;
    config.tapers = share.pipelined && !share.streams &&
                    config.most < share.owned.size() / (2 * tuning::taper_divisor) &&
                    balancer_.policy().piece_size == 0;
    const Shape& shape = launch_.footprint->shape;
    const bool other_ranks_gain =
        shape.is_part() && (balancer_.policy().has_spare_core ||
                            compute * real(share.owned.size()) > tuning::longest_wait_for_a_core);
    if ((shares_.size() > 1 || other_ranks_gain) && !together_ && !share.pipelined && !share.streams &&
        finished_.empty() && predicts_halos(device) &&
        CostModel::borders_first(device, workload, share.owned.size(), compute * real(share.owned.size()))) {
        share.borders_first = true;
        config.lower_border = share.owned.begin > 0 || shape.items_before > 0 ? workload.border : 0;
        config.upper_border =
            share.owned.end < workload.slices || shape.items_after > 0 ? workload.border : 0;
    }
}

/// A speculating launch has a footprint of its own, and the chunks of an adaptive one seldom recur.
std::shared_ptr<const ChunkFootprint> LaunchPlan::footprint_of(SliceRange slices) const {
    const bool are_kept = placement_->chunks && placement_->chunks->are_of(launch_.footprint) && !adaptive_;
    return are_kept ? placement_->chunks->of(slices) : footprint_of_chunk(*launch_.footprint, slices);
}

bool LaunchPlan::lacks_bytes(DeviceId device, SliceRange slices) const {
    const std::shared_ptr<const ChunkFootprint> footprint = footprint_of(slices);
    for (Slot slot = 0; slot < launch_.buffers.size(); ++slot) {
        const Directory& buffer = planner_.directory(launch_.buffers[slot]);
        if (!buffer.has_in(Topology::memory_of(device), (*footprint)[slot].touched.needed)) return true;
    }
    return false;
}

/// A kernel's own halo shows what the next launch will want only if that is the same kernel. Guessing is
/// still best where halos cannot arrive while an interior runs. Halos that go from peer to peer are never
/// sent ahead.
bool LaunchPlan::predicts_halos(const DeviceTraits& device) const {
    return placement_->workload.border > 0 &&
           ((profile_.follows_itself && placement_->workload.peer_rate == 0) ||
            launch_.footprint->shape.is_part() || !device.overlaps || device.zero_copy ||
            !device.memory.shares_blocks);
}

/// Where the last launch has not sent its borders ahead, this one runs its interior first, while its halos
/// arrive.
void LaunchPlan::defer_borders(const Share& share, ChunkScheduler::WorkerConfig& config,
                               Seconds compute) const {
    const DeviceTraits& device = planner_.devices()[share.device];
    const LaunchFootprint& footprint = *launch_.footprint;
    const SliceRange own = share.owned;
    if (shares_.size() < 2 || !share.lacks_bytes || adaptive_ || together_ || share.streams ||
        predicts_halos(device) || !device.overlaps || device.zero_copy || !finished_.empty() ||
        footprint.has_private_copies() || footprint.is_scattered() ||
        compute * real(own.size()) < tuning::launches_to_send_borders * device.link.command)
        return;
    const auto interior_lacks = [&](std::uint64_t border) {
        return lacks_bytes(share.device, {own.begin + border, own.end - border});
    };
    const std::uint64_t widest = own.size() / (2 * tuning::borders_per_share);
    if (widest == 0 || interior_lacks(widest)) return;
    std::uint64_t border = 1;
    while (border < widest && interior_lacks(border)) border = std::min(widest, 2 * border);
    config.borders_last = true;
    config.lower_border = lacks_bytes(share.device, {own.begin, own.begin + border}) ? border : 0;
    config.upper_border = lacks_bytes(share.device, {own.end - border, own.end}) ? border : 0;
}

ChunkScheduler::WorkerConfig LaunchPlan::make_config(Share& share) {
    const DeviceTraits& device = planner_.devices()[share.device];
    const Workload& workload = placement_->workload;
    ChunkScheduler::WorkerConfig config;
    config.device_class = device.device_class;
    config.own = share.owned;
    static_cast<ShareFit&>(share) =
        fit_share(planner_, launch_, *placement_,
                  {share.device, share.owned, shares_.size() > 1, may_stream_by_choice()});
    config.most = share.most_per_chunk;
    const Seconds compute = placement_->per_item[share.device] * workload.items_per_slice;
    // Where the launch is not cut to its data, it is not worth finding out.
    share.lacks_bytes = launch_.from_buffer_start || device.zero_copy || placement_->confined ||
                        launch_.footprint->is_scattered() || lacks_bytes(share.device, share.owned);
    defer_borders(share, config, compute);
    share.borders_last = config.borders_last;
    share.interior = {share.owned.begin + config.lower_border, share.owned.end - config.upper_border};
    if (!launch_.from_buffer_start && !config.borders_last &&
        ((!together_ && !launch_.footprint->is_scattered()) || share.streams))
        config.most = std::min(config.most, slices_per_chunk(share));
    share.pipelined = config.most < share.owned.size();

    config.busy = slices_for(device.least_items(workload.group_items), workload);
    config.efficient =
        slices_for(std::max(device.efficient_items,
                            tuning::efficient_groups_per_unit * (device.units - 1) * workload.group_items),
                   workload);
    const bool measured = profile_.model->rates[share.device].is_known();
    if (needs_time_bound(share, measured ? std::optional(compute) : std::nullopt, config.busy)) {
        config.longest = balancer_.policy().slice_time;
        // A smaller chunk would leave the card partly idle, and only a deadline needs one.
        if (device.is_preemptible && balancer_.policy().deadline == 0) config.shortest = config.efficient;
        config.compute = measured ? compute : 0;
        cut_by_time_ = true;
    }
    config.chunks_overlap = chunks_overlap(share.device);
    if (!adaptive_) {
        configure_static_chunks(share, config, compute);
        return config;
    }

    const Volume& uploaded = share.streams ? workload.needed : workload.uploaded;
    const Volume& downloaded = share.streams ? workload.written : workload.downloaded;
    const Stages links{CostModel::upload_seconds(device, workload, uploaded.per_slice), 0,
                       CostModel::download_seconds(device, workload, downloaded.per_slice)};

    config.overlaps = device.overlaps;
    if (config.chunks_overlap || (device.overlaps && links.sum() > 0))
        config.depth = tuning::overlapping_depth;
    config.overhead = cost_of_a_cut(share.device);
    config.compute = measured ? compute : 0;

    config.transfer = device.overlaps ? links.longest() : links.sum();
    config.guess = compute;
    if (placement_->loop->launches() > 1) {
        const double resident = workload.held.per_slice - uploaded.per_slice - downloaded.per_slice;
        config.steal_cost = 2 * CostModel::upload_seconds(
                                    device, workload,
                                    placement_->is_lazy ? workload.held.per_slice : std::max(0.0, resident));
    }
    if (share.owned.empty())
        config.setup =
            tuning::least_move_price + CostModel::upload_seconds(device, workload, workload.needed.once);
    return config;
}

/// A share that fits by itself streams only if it can be cut freely, and if other kernels would evict it
/// anyway.
bool LaunchPlan::may_stream_by_choice() const {
    return !launch_.from_buffer_start && !together_ && !launch_.footprint->is_scattered() &&
           !launch_.footprint->has_private_copies();
}

/// The chunk size for pipelining, from the bytes that must cross the link now. In a steady loop none do.
std::uint64_t LaunchPlan::slices_per_chunk(const Share& share) const {
    const DeviceTraits& device = planner_.devices()[share.device];
    const Workload& workload = placement_->workload;
    const Bytes forced = balancer_.policy().piece_size;
    if (device.zero_copy || placement_->confined || share.owned.empty() || (!device.overlaps && forced == 0))
        return UINT64_MAX;

    double up = 0;
    double down = 0;
    for (const Use& use : launch_.footprint->uses) {
        const bool uploads = share.lacks_bytes && use.access != Access::overwrite;
        // On a kernel's first launch the request for its results may come too late, so assume one.
        const bool wanted = !wanted_.empty() && !wanted_[use.slot].empty();
        const bool downloads =
            use.access != Access::read && (wanted || share.streams || profile_.launches == 1);
        if (needs_private_copy(use.access) || (!uploads && !downloads)) continue;
        if (use.extent.hull(share.owned) == use.extent.hull({share.owned.begin, share.owned.begin + 1}))
            continue;  // no cut divides it
        const ByteSet bytes = use.extent.bytes(share.owned);
        if (uploads) {
            up += real(planner_.directory(launch_.buffers[use.slot])
                           .absent_from(Topology::memory_of(share.device), bytes)
                           .size());
        }
        if (downloads) down += real(bytes.size());
    }
    if (up + down == 0) return UINT64_MAX;

    const Stages stages{CostModel::upload_seconds(device, workload, up),
                        expected_compute(share.device, share.owned),
                        CostModel::download_seconds(device, workload, down)};
    const double chunks =
        forced > 0 ? std::ceil((up + down) / real(forced)) : stages.best_chunk_count(device);
    if (chunks <= 1) return UINT64_MAX;
    const std::uint64_t slices = divide_up(share.owned.size(), static_cast<std::uint64_t>(chunks));
    return forced > 0 ? slices : std::max(slices, slices_for(device.efficient_items, workload));
}

void LaunchPlan::chunk_finished(std::uint32_t chunk, std::optional<Seconds> compute, Seconds now) {
    const auto [index, slices] = chunks_[chunk];
    Share& share = shares_[index];
    share.items += launch_.footprint->shape.items(slices);
    share.finished_at = now;
    --share.in_flight;
    const bool zero_copy = planner_.devices()[share.device].zero_copy;
    const bool disturbed = staging_takes_cores_ && zero_copy && quiet_chunks_ == 0;
    if (zero_copy && quiet_chunks_ > 0) --quiet_chunks_;
    if (compute && !disturbed) {
        // A device's first chunk ever may have paid for compiling, so it counts only until there is another.
        if (++share.timed_chunks == 2 && profile_.launches == 1) share.timed_items = share.compute = 0;
        share.timed_items += counted_items(share.device, slices);
        share.compute += *compute;
    }
    scheduler_.finished(index, slices.size(), compute, now);
}

/// Whether all static shares took a similar multiple of their expected times. None if that cannot be told.
std::optional<bool> LaunchPlan::went_as_expected() const {
    if (shares_.size() < 2 || !profile_.model->even()) return std::nullopt;
    SmallVector<double, 8> ratios;
    for (const Share& share : shares_) {
        if (share.compute < tuning::overheads_per_chunk * planner_.devices()[share.device].link.round_trip)
            return std::nullopt;
        ratios.push_back(share.compute / expected_compute(share.device, share.owned));
    }
    return std::ranges::max(ratios) < tuning::even_spread * std::ranges::min(ratios);
}

void LaunchPlan::learn_rate(const Share& share) {
    if (shares_.size() == 1 && !placement_->confined)
        return profile_.model->learn_rate_alone(share.device, share.compute, share.timed_items);
    // A CPU's timing includes waking its threads, which on a small share would hide how fast it is.
    const DeviceTraits& device = planner_.devices()[share.device];
    const Seconds waking = device.overlaps || device.units == 1 || shares_.size() == 1
                               ? 0
                               : device.link.round_trip * share.timed_chunks;
    profile_.model->learn_rate(share.device, std::max(share.compute - waking, share.compute / 2),
                               share.timed_items);
}

void LaunchPlan::finish(Seconds now, LaunchReport& report) {
    balancer_.finished(profile_, *placement_, started_, now,
                       std::ranges::count(shares_, 0U, &Share::items) + 1 < std::ssize(shares_));
    if (const auto even = adaptive_ ? scheduler_.seemed_even() : went_as_expected())
        profile_.model->learn_evenness(*even);

    Seconds earliest = now;
    Seconds latest = started_;
    for (const Share& share : shares_) {
        if (share.items == 0) continue;
        earliest = std::min(earliest, share.finished_at);
        latest = std::max(latest, share.finished_at);
        if (share.timed_items > 0) learn_rate(share);
    }
    report.seconds = now - started_;
    report.balance = latest > earliest ? (earliest - started_) / (latest - started_) : 1;
}

}  // namespace chorus
