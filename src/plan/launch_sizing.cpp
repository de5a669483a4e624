/// How a launch's shares are cut into pieces.
#include "plan/launch_plan.hpp"

#include <algorithm>
#include <bit>
#include <climits>
#include <cmath>

namespace chorus {
namespace {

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

}  // namespace chorus
