#include "cluster/rank_balancer.hpp"
#include "core/tuning.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace chorus {

Partition RankBalancer::divide(std::uint64_t count) const {
    Partition partition = chorus::divide(weights_, count);
    std::vector<DeviceId> all(weights_.size());
    std::iota(all.begin(), all.end(), 0);
    if (count >= all.size()) ensure_shares(partition, all, 1);
    return partition;
}

void RankBalancer::review(std::span<const Timing> timings) {
    const Seconds elapsed = std::ranges::max(timings, {}, &Timing::busy).busy;
    const double growth =
        std::min(tuning::review_interval / std::max(elapsed, microsecond), tuning::fastest_review_growth);
    interval_ = std::clamp<std::uint64_t>(static_cast<std::uint64_t>(real(interval_) * growth), 1,
                                          tuning::most_unreviewed_launches);
    if (fixed_ || std::ranges::min(timings, {}, &Timing::alone).alone <= 0) return;

    const double kept = tuning::speed_memory / (tuning::speed_memory + elapsed);
    std::vector<double> speeds(timings.size());
    Seconds slowest = 0;
    const double weight = std::accumulate(weights_.begin(), weights_.end(), 0.0);
    for (std::size_t rank = 0; rank < timings.size(); ++rank) {
        alone_[rank] = kept * alone_[rank] + timings[rank].alone;
        speeds[rank] = 1 / alone_[rank];
        slowest = std::max(slowest, weights_[rank] / weight * alone_[rank]);
    }
    const double speed = std::accumulate(speeds.begin(), speeds.end(), 0.0);
    const double gain = 1 - 1 / (speed * slowest);
    regret_ = gain > tuning::least_real_gain ? regret_ + gain * elapsed : 0;

    // Ski rental: change the shares once the time lost to imbalance exceeds the cost of moving the data. All
    // ranks move their bytes at once, so the boundary that shifts furthest sets that cost.
    double shift = 0;
    double furthest = 0;
    for (std::size_t rank = 0; rank < timings.size(); ++rank) {
        shift += speeds[rank] / speed - weights_[rank] / weight;
        furthest = std::max(furthest, std::min(std::abs(shift), speeds[rank] / speed));
    }
    const Bytes spread = std::ranges::max(timings, {}, &Timing::spread).spread;
    if (regret_ < tuning::least_move_price + furthest * real(spread) / tuning::assumed_network_rate) return;
    weights_ = std::move(speeds);
    regret_ = 0;
    ++moves_;
}

}  // namespace chorus
