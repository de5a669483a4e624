#include "plan/launch_plan.hpp"

#include <algorithm>

namespace chorus {
namespace {

constexpr std::uint64_t first_timed_launches = 8;

/// Timing a launch costs several microseconds. An odd interval also samples both turns of a ping-pong loop.
std::uint64_t timing_interval(Seconds launch) {
    return static_cast<std::uint64_t>(std::clamp(500 * microsecond / launch, 1.0, 31.0)) | 1U;
}

bool is_to_be_timed(const Site& site, const Placement& placement) {
    const std::uint64_t launches = placement.confined ? site.confined_launches : site.launches;
    return placement.probing || launches <= first_timed_launches ||
           site.history->rates[largest_share(placement.partition)].per_item.empty() ||
           (!site.trial.empty() && site.repeats % 4 == 0) ||
           launches % timing_interval(placement.predicted) == 0;
}

}  // namespace

LaunchPlan::LaunchPlan(Planner& planner, Balancer& balancer, Site& site, const Job& job,
                       std::shared_ptr<const Placement> placement, Seconds now,
                       std::vector<SliceRange> finished)
    : planner_(planner),
      balancer_(balancer),
      site_(site),
      job_(job),
      placement_(std::move(placement)),
      finished_(std::move(finished)),
      started_(now),
      timed_(is_to_be_timed(site, *placement_)),
      together_(job.footprint->entangled()),
      dealer_(make_dealer()) {}

Dealer LaunchPlan::make_dealer() {
    const Partition& partition = placement_->partition;

    for (DeviceIndex device = 0; device < partition.size(); ++device) {
        if (partition[device] > 0) shares_.push_back({device, range_of(partition, device)});
    }
    for (std::size_t index = 0; index < job_.footprint->uses.size() && !placement_->confined; ++index) {
        const Use& use = job_.footprint->uses[index];
        if (use.access == Access::read || !Usage::expects_read(site_.history->habits[index])) continue;
        wanted_.resize(job_.buffers.size());
        wanted_[use.slot] = Schedule::everything;
    }

    adaptive_ = worth_adapting();
    const auto stages = [&](const Share& share) { return planner_.devices()[share.device].needs_pinned; };
    crowded_ = placement_->workload.staging_rate && std::ranges::any_of(shares_, stages) &&
               (adaptive_ || !placement_->probing);
    quiet_pieces_ = crowded_ && placement_->probing ? 2 : 0;
    SmallVector<Dealer::Hand> hands;
    for (Share& share : shares_) hands.push_back(make_hand(share));
    together_ = together_ && !cut_by_time_ &&
                std::none_of(shares_.begin(), shares_.end(), [](const Share& s) { return s.streams; });
    return {hands, adaptive_, site_.history->even() && !placement_->probing};
}

void LaunchPlan::provide_private_copies(PrivateCopies::Maker maker) {
    if (shares_.size() > 1)
        private_ = std::make_unique<PrivateCopies>(planner_, job_, shares_.size(), std::move(maker));
}

std::span<const BufferId> LaunchPlan::private_copies() const {
    return private_ ? private_->made() : std::span<const BufferId>();
}

std::span<const BufferId> LaunchPlan::buffers(DeviceIndex device) const {
    if (!private_) return job_.buffers;
    return private_->buffers(
        static_cast<std::size_t>(std::ranges::find(shares_, device, &Share::device) - shares_.begin()));
}

/// True if the offer begins with finished slices, which then count as dealt. Otherwise it is cut short of
/// them.
bool LaunchPlan::skip_finished(std::size_t index, SliceRange& slices) {
    const auto first =
        std::ranges::find_if(finished_, [&](SliceRange done) { return done.overlaps(slices); });
    if (first == finished_.end()) return false;
    if (first->begin > slices.begin) {
        slices.end = first->begin;
        return false;
    }
    dealer_.skip(index, slices & *first);
    return true;
}

Piece LaunchPlan::take(std::size_t index, SliceRange slices, Seconds now) {
    Share& share = shares_[index];
    ++share.in_flight;
    const bool at_home = share.reach.contains(slices);
    while (!at_home && slices.size() > 1 && !planner_.memory_needed(share.device, job_, slices)) {
        slices.end -= slices.size() / 2;
    }
    dealer_.deal(index, slices, now);
    if (private_) private_->prepare(index, slices);
    pieces_.push_back({index, slices});
    return {share.device,
            slices,
            at_home ? share.reach : slices,
            share.pipelined,
            static_cast<std::uint32_t>(pieces_.size() - 1),
            share.last_run};
}

bool LaunchPlan::must_keep_quiet(const Share& share) const {
    const auto being_measured = [&](const Share& other) {
        return planner_.devices()[other.device].in_place && (other.in_flight > 0 || other.items == 0);
    };
    return quiet_pieces_ > 0 && planner_.devices()[share.device].needs_pinned &&
           std::ranges::any_of(shares_, being_measured);
}

void LaunchPlan::deal(Seconds now) {
    // In its owner's queue, what another device is waiting for must not come behind a long kernel.
    if (pieces_.empty() && shares_.size() > 1) {
        for (const Share& share : shares_) planner_.publish(share.device, job_, share.home);
    }
    std::vector<Job> jobs;
    std::vector<Piece> pieces;
    // Round the table, so that all borders are planned before any interior.
    for (bool dealt = true; dealt && dealer_.open();) {
        dealt = false;
        for (std::size_t index = 0; index < shares_.size(); ++index) {
            auto slices = must_keep_quiet(shares_[index]) ? std::nullopt : dealer_.offer(index, now);
            if (!slices) continue;
            dealt = true;
            if (skip_finished(index, *slices)) continue;
            Piece piece = take(index, *slices, now);
            Job job = job_;
            job.buffers = buffers(piece.device);
            if (together_) {
                jobs.push_back(job);
                pieces.push_back(piece);
                continue;
            }
            planner_.run({&job, 1}, {&piece, 1});
            shares_[index].last_run = piece.run;
            send_results_back(piece, shares_[index]);
            if (shares_[index].borders_first) send_halo_ahead(piece.slices, shares_[index]);
        }
    }
    if (!pieces.empty()) planner_.run(jobs, pieces);
    for (const Piece& piece : pieces) send_results_back(piece, shares_[pieces_[piece.number].share]);
    if (private_ && !dealer_.open()) private_->merge();
}

void LaunchPlan::send_results_back(const Piece& piece, const Share& share) {
    if (wanted_.empty() && !share.streams) return;
    planner_.schedule().serve_piece(piece.number);
    for (const Use& use : job_.footprint->uses) {
        if (use.access == Access::read || needs_private_copy(use.access)) continue;
        const ByteRange wanted = share.streams ? Schedule::everything : wanted_[use.slot];
        if (!wanted.empty())
            planner_.write_back(job_.buffers[use.slot], use.extent.bytes(piece.slices) & wanted);
    }
    planner_.schedule().serve_piece(Step::no_piece);
}

/// What this launch writes is taken to be read with the halo that it reads with itself, as in a stencil's
/// loop.
void LaunchPlan::send_halo_ahead(SliceRange slices, const Share& share) {
    const std::vector<Use>& uses = job_.footprint->uses;
    for (const Use& written : uses) {
        if (written.access != Access::update && written.access != Access::overwrite) continue;
        const auto read =
            std::ranges::find_if(uses, [&](const Use& use) { return use.extent.widens(written.extent); });
        if (read == uses.end() || written.extent.rows() > 1) continue;
        for (const SliceRange others :
             {SliceRange{0, share.home.begin}, SliceRange{share.home.end, placement_->workload.slices}}) {
            planner_.write_back(job_.buffers[written.slot],
                                written.extent.hull(slices) & read->extent.hull(others));
        }
        if (job_.footprint->shape.is_part() && slices.size() <= placement_->workload.border)
            planner_.write_back(job_.buffers[written.slot], written.extent.hull(slices));
    }
}

void LaunchPlan::write_back(Slot slot, ByteRange range) {
    if (job_.footprint->has_private_copies(slot)) return;
    wanted_.resize(job_.buffers.size());
    if (wanted_[slot].contains(range)) return;
    wanted_[slot] = wanted_[slot].hull(range);
    for (const Dealt& piece : pieces_) {
        planner_.write_back(job_.buffers[slot], job_.footprint->touched(slot, piece.slices).written & range);
    }
}

bool LaunchPlan::urgent(std::uint32_t piece) const {
    const Share& share = shares_[pieces_[piece].share];
    const Workload& workload = placement_->workload;
    if (adaptive_ || cut_by_time_) return true;
    const bool is_alone = shares_.size() == 1 && !job_.footprint->shape.is_part();
    if (is_alone || workload.exchanged == 0 || !planner_.devices()[share.device].in_place) return false;
    return !share.borders_first || pieces_[piece].slices.size() <= workload.border;
}

double LaunchPlan::counted_items(DeviceIndex device, SliceRange slices) const {
    const Shape& shape = job_.footprint->shape;
    return real(std::max(shape.items(slices), planner_.devices()[device].least_items(shape.group_items())));
}

Seconds LaunchPlan::expected_compute(DeviceIndex device, SliceRange slices) const {
    return placement_->per_item[device] * counted_items(device, slices);
}

}  // namespace chorus
