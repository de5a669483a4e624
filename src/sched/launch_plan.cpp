#include "sched/launch_plan.hpp"

#include <algorithm>
#include <bit>
#include <climits>
#include <cmath>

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

// An adaptive deal costs each device several cuts, which a launch as long as this many can afford. Even work
// has less to gain.
constexpr double cuts_to_adapt = 30;
constexpr double cuts_to_adapt_if_even = 80;

/// Uneven work is cut into pieces as long as this many cuts on average, however uneven it seems. Smaller ones
/// would cost more than they gain, and their noisy timings would make even work look uneven for ever.
constexpr double cuts_per_piece = 15;

/// Nothing starts until the first pieces are planned, so a fixed deal plans no more than keeps a pipeline
/// full.
constexpr unsigned pieces_ahead = 6;

/// Streaming needs room for one piece arriving, one running, one leaving, and one to spare.
constexpr Bytes pieces_in_memory = 4;

/// A halo leaves for another rank only when the caller runs, and a kernel may keep it off its core for this
/// long.
constexpr Seconds longest_wait_for_a_core = 2 * millisecond;

std::uint64_t slices_for(std::uint64_t items, const Workload& workload) {
    return std::max<std::uint64_t>(1, static_cast<std::uint64_t>(real(items) / workload.items_per_slice));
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

/// What each further piece costs. Beside the round trip, a CPU's cores end their last groups at different
/// times, and all wait for the latest. Where work is uneven, nobody knows how long a group takes.
Seconds LaunchPlan::cost_of_a_cut(DeviceIndex index) const {
    const DeviceTraits& device = planner_.devices()[index];
    const bool has_a_group_per_unit = device.busy_items == 1;
    if (!has_a_group_per_unit || !site_.history->even() || placement_->probing) return device.link.round_trip;
    const Seconds per_group = placement_->per_item[index] * real(placement_->workload.group_items);
    return device.link.round_trip + per_group * real(device.units - 1) / 2;
}

bool LaunchPlan::worth_adapting() const {
    if (placement_->fixed || together_ || shares_.size() < 2) return false;
    if (placement_->probing) return true;
    // Even work that neighbours wait for does best with its borders sent ahead, and no surprises.
    if (placement_->workload.border > 0 && site_.history->even()) return false;

    const Workload& workload = placement_->workload;
    const double cuts = site_.history->even() ? cuts_to_adapt_if_even : cuts_to_adapt;
    return std::all_of(shares_.begin(), shares_.end(), [&](const Share& share) {
        const DeviceTraits& device = planner_.devices()[share.device];
        const Seconds moving = CostModel::upload_seconds(
            device, workload,
            workload.held.per_slice - workload.uploaded.per_slice - workload.downloaded.per_slice);
        return placement_->predicted > cuts * cost_of_a_cut(share.device) &&
               4 * moving < placement_->predicted / real(share.home.size());
    });
}

bool LaunchPlan::needs_time_bound(const Share& share, std::optional<Seconds> per_slice,
                                  std::uint64_t busy) const {
    const Seconds slice_time = balancer_.policy().slice_time;
    if (slice_time == 0 || job_.unbiased) return false;
    if (adaptive_) return true;
    if (together_ && shares_.size() > 1)
        return false;  // the pieces of an entangled launch would wait for each other
    return per_slice ? *per_slice * real(share.home.size()) > slice_time / 2 : share.home.size() > busy;
}

void LaunchPlan::shape_fixed_deal(Share& share, Dealer::Hand& hand, Seconds compute) const {
    const DeviceTraits& device = planner_.devices()[share.device];
    const Workload& workload = placement_->workload;
    // Launches that are confined to one device keep their turns there by planning all at once.
    hand.depth = placement_->confined ? UINT_MAX : hand.longest > 0 && !share.pipelined ? 2 : pieces_ahead;
    hand.tapers = share.pipelined && !share.streams && hand.most < share.home.size() / 8 &&
                  balancer_.policy().piece_size == 0;
    const Shape& shape = job_.footprint->shape;
    const bool other_ranks_gain =
        shape.is_part() &&
        (balancer_.policy().has_spare_core || compute * real(share.home.size()) > longest_wait_for_a_core);
    if ((shares_.size() > 1 || other_ranks_gain) && !together_ && !share.pipelined && !share.streams &&
        finished_.empty() &&
        CostModel::borders_first(device, workload, share.home.size(), compute * real(share.home.size()))) {
        share.borders_first = true;
        hand.lower_border = share.home.begin > 0 || shape.items_before > 0 ? workload.border : 0;
        hand.upper_border = share.home.end < workload.slices || shape.items_after > 0 ? workload.border : 0;
    }
}

Dealer::Hand LaunchPlan::make_hand(Share& share) {
    const DeviceTraits& device = planner_.devices()[share.device];
    const Workload& workload = placement_->workload;
    Dealer::Hand hand;
    hand.twin = device.twin;
    hand.own = share.home;
    hand.most = slices_that_fit(share);
    if (!job_.unbiased && (!together_ || share.streams))
        hand.most = std::min(hand.most, slices_per_piece(share));
    share.pipelined = hand.most < share.home.size();

    const Seconds compute = placement_->per_item[share.device] * workload.items_per_slice;
    hand.busy = slices_for(device.least_items(workload.group_items), workload);
    hand.efficient =
        slices_for(std::max(device.efficient_items, 4 * (device.units - 1) * workload.group_items), workload);
    const History::Rate& rate = site_.history->rates[share.device];
    const bool measured = !rate.per_item.empty() && !rate.doubtful;
    if (needs_time_bound(share, measured ? std::optional(compute) : std::nullopt, hand.busy)) {
        hand.longest = balancer_.policy().slice_time;
        hand.compute = measured ? compute : 0;
        cut_by_time_ = true;
    }
    if (!adaptive_) {
        shape_fixed_deal(share, hand, compute);
        return hand;
    }

    const Volume& uploaded = share.streams ? workload.needed : workload.uploaded;
    const Volume& downloaded = share.streams ? workload.written : workload.downloaded;
    const Stages links{CostModel::upload_seconds(device, workload, uploaded.per_slice), 0,
                       CostModel::download_seconds(device, workload, downloaded.per_slice)};

    hand.overlaps = device.overlaps;
    hand.depth = device.overlaps && links.sum() > compute / 4 ? 4 : 2;
    hand.overhead = cost_of_a_cut(share.device);
    hand.compute = measured ? compute : 0;
    const double affordable = compute * real(share.home.size()) / (cuts_per_piece * hand.overhead);
    if (hand.compute > 0)
        hand.affordable = static_cast<std::uint64_t>(real(share.home.size()) / std::max(affordable, 2.0));
    hand.transfer = device.overlaps ? links.longest() : links.sum();
    if (!placement_->layout->partition.empty()) {
        const double resident = workload.held.per_slice - uploaded.per_slice - downloaded.per_slice;
        hand.theft = 2 * CostModel::upload_seconds(device, workload, std::max(0.0, resident));
    }
    return hand;
}

/// Also settles how far the device's new windows reach.
std::uint64_t LaunchPlan::slices_that_fit(Share& share) {
    const auto needed = [&](SliceRange slices) { return planner_.memory_needed(share.device, job_, slices); };
    const SliceRange home = share.home;
    const std::uint64_t margin = shares_.size() == 1 ? 0 : divide_up(home.size(), 16);
    const SliceRange wide = SliceRange{saturating_subtract(home.begin, margin), home.end + margin} &
                            job_.footprint->shape.whole();
    const Bytes memory = planner_.devices()[share.device].memory;
    if (const auto bytes = needed(wide); bytes && (margin == 0 || *bytes <= memory / 2)) {
        share.reach = wide;
    } else if (needed(home)) {
        share.reach = home;
    }
    if (!share.reach.empty()) return UINT64_MAX;

    share.streams = true;
    const Bytes one = needed({home.begin, home.begin + 1}).value_or(memory);
    const Bytes budget = one + (memory - one) / pieces_in_memory;
    std::uint64_t fits = 1;
    for (std::uint64_t step = std::bit_floor(home.size()); step > 0; step /= 2) {
        const SliceRange candidate{home.begin, home.begin + fits + step};
        if (home.contains(candidate) && needed(candidate).value_or(UINT64_MAX) <= budget) fits += step;
    }
    return fits;
}

/// From what really has to cross the link this time, which in a steady loop is nothing.
std::uint64_t LaunchPlan::slices_per_piece(const Share& share) const {
    const DeviceTraits& device = planner_.devices()[share.device];
    const Workload& workload = placement_->workload;
    const Bytes forced = balancer_.policy().piece_size;
    if (device.in_place || placement_->confined || (!device.overlaps && forced == 0)) return UINT64_MAX;

    double up = 0;
    double down = 0;
    for (const Use& use : job_.footprint->uses) {
        if (needs_private_copy(use.access)) continue;
        if (use.extent.hull(share.home) == use.extent.hull({share.home.begin, share.home.begin + 1}))
            continue;  // no cut divides it
        const ByteSet bytes = use.extent.bytes(share.home);
        if (use.access != Access::overwrite) {
            up += real(planner_.directory(job_.buffers[use.slot]).absent_from(share.device, bytes).size());
        }
        // On a kernel's first launch, whoever asks for the results may come just too late to say so.
        const bool wanted = !wanted_.empty() && !wanted_[use.slot].empty();
        if (use.access != Access::read && (wanted || share.streams || site_.launches == 1))
            down += real(bytes.size());
    }
    if (up + down == 0) return UINT64_MAX;

    const Stages stages{CostModel::upload_seconds(device, workload, up),
                        expected_compute(share.device, share.home),
                        CostModel::download_seconds(device, workload, down)};
    const double pieces =
        forced > 0 ? std::ceil((up + down) / real(forced)) : stages.best_piece_count(device);
    if (pieces <= 1) return UINT64_MAX;
    const std::uint64_t slices = divide_up(share.home.size(), static_cast<std::uint64_t>(pieces));
    return forced > 0 ? slices : std::max(slices, slices_for(device.efficient_items, workload));
}

void LaunchPlan::piece_finished(std::uint32_t piece, std::optional<Seconds> compute, Seconds now) {
    const auto [index, slices] = pieces_[piece];
    Share& share = shares_[index];
    share.items += job_.footprint->shape.items(slices);
    share.finished_at = now;
    --share.in_flight;
    const bool in_place = planner_.devices()[share.device].in_place;
    const bool disturbed = crowded_ && in_place && quiet_pieces_ == 0;
    if (in_place && quiet_pieces_ > 0) --quiet_pieces_;
    if (compute && !disturbed) {
        // A device's first piece ever may have paid for compiling, so it counts only until there is another.
        if (++share.timed_pieces == 2 && site_.launches == 1) share.timed_items = share.compute = 0;
        share.timed_items += counted_items(share.device, slices);
        share.compute += *compute;
    }
    dealer_.finished(index, slices, compute, now);
}

/// Whether a fixed deal's devices were all about as far from their expected times. None if that cannot be
/// told.
std::optional<bool> LaunchPlan::went_as_expected() const {
    if (shares_.size() < 2 || !site_.history->even()) return std::nullopt;
    SmallVector<double, 8> ratios;
    for (const Share& share : shares_) {
        if (share.compute < 4 * planner_.devices()[share.device].link.round_trip) return std::nullopt;
        ratios.push_back(share.compute / expected_compute(share.device, share.home));
    }
    return std::ranges::max(ratios) < 2 * std::ranges::min(ratios);
}

void LaunchPlan::learn_rate(const Share& share) {
    // A CPU's timing includes waking its threads, which on a small share would hide how fast it is.
    const DeviceTraits& device = planner_.devices()[share.device];
    const Seconds waking = device.overlaps || device.units == 1 || shares_.size() == 1
                               ? 0
                               : device.link.round_trip * share.timed_pieces;
    const bool vague = waking > 0 && share.compute < History::shortest_sample * share.timed_pieces &&
                       4 * share.timed_items < real(job_.footprint->shape.items());
    site_.history->learn_rate(share.device, std::max(share.compute - waking, share.compute / 4),
                              share.timed_items, vague, placement_->partition);
}

void LaunchPlan::finish(Seconds now, LaunchReport& report) {
    balancer_.finished(site_, *placement_, started_, now);
    if (const auto even = adaptive_ ? dealer_.seemed_even() : went_as_expected())
        site_.history->learn_evenness(*even);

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
