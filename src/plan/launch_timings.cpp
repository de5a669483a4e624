/// What a launch's timings teach.
#include "plan/launch_plan.hpp"

#include <algorithm>

namespace chorus {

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
