#include "plan/chooser.hpp"

#include <algorithm>

namespace chorus {
namespace {

constexpr double split_must_gain = 0.03;

// A kernel must have run this many times the expected loss before it is risked.
constexpr double first_trial_patience = 10;
constexpr double retrial_patience = 200;
constexpr double reprobe_patience = 1000;

/// An arm expected to be slower than this is never tried: one such launch would be felt.
constexpr double slowest_trial = 2;

}  // namespace

Chooser::Chooser(const Planner& planner, const Job& job, const History& history, const Workload& workload,
                 std::vector<Seconds> backlog, Limits limits)
    : planner_(planner),
      job_(job),
      history_(history),
      workload_(workload),
      limits_(limits),
      model_(planner.devices(), history.per_item(planner.devices()), workload, std::move(backlog)) {
    if (limits.splittable) split_ = model_.best_split(limits.devices, limits.must_split);
}

const Partition& Chooser::adopt(const Partition& partition) {
    std::vector<double> weights(partition.size());
    for (const DeviceIndex device : limits_.devices) weights[device] = real(partition[device]);
    const auto heaviest = std::max_element(weights.begin(), weights.end());
    if (*heaviest == 0) {
        adopted_ = ideal();
    } else if (limits_.splittable) {
        adopted_ = divide(weights, workload_.slices);
        if (limits_.must_split) ensure_shares(adopted_, limits_.devices, 1);
    } else {
        adopted_ = on(static_cast<DeviceIndex>(heaviest - weights.begin()));
    }
    return adopted_;
}

Seconds Chooser::estimate(const Partition& partition) const {
    const History::Arm& arm = history_.arms[arm_of(partition)];
    if (!arm.trusted() || model_.has_backlog()) return model_.seconds(partition);
    const Seconds measured = arm.per_item.typical() * real(workload_.slices) * workload_.items_per_slice;
    if (adopted_.empty() || arm_of(adopted_) != arm_of(partition)) return measured;
    return measured * model_.seconds(partition) / model_.seconds(adopted_);
}

Partition Chooser::best_single() const {
    const auto rank = [&](DeviceIndex device) {
        return std::pair(estimate(on(device)), model_.alone(device));
    };
    return on(*std::min_element(limits_.devices.begin(), limits_.devices.end(),
                                [&](DeviceIndex a, DeviceIndex b) { return rank(a) < rank(b); }));
}

Partition Chooser::ideal() const {
    if (limits_.splittable && limits_.must_split) return split_;
    Partition single = best_single();
    return limits_.splittable && estimate(split_) < estimate(single) * (1 - split_must_gain) ? split_
                                                                                             : single;
}

Seconds Chooser::fetch_seconds(const Partition& partition) const {
    const auto devices = planner_.devices();
    const auto slowest = std::min_element(devices.begin(), devices.end(), [](const auto& a, const auto& b) {
        return std::pair(a.in_place, a.link.download_rate) < std::pair(b.in_place, b.link.download_rate);
    });
    Seconds total = 0;
    for (DeviceIndex device = 0; device < partition.size(); ++device) {
        if (partition[device] == 0) continue;
        for (Slot slot = 0; slot < job_.buffers.size(); ++slot) {
            const Directory& buffer = planner_.directory(job_.buffers[slot]);
            const ByteSet absent =
                buffer.absent_from(device, job_.footprint->touched(slot, range_of(partition, device)).needed);
            total += CostModel::upload_seconds(devices[device], workload_, real(absent.size())) +
                     CostModel::download_seconds(*slowest, workload_,
                                                 real(buffer.absent_from_host(absent).size()));
        }
    }
    return total;
}

Seconds Chooser::price(const Partition& partition) const {
    // The uploads that recur are in the estimates already.
    const auto once = [&](const Partition& candidate) {
        Seconds recurring = 0;
        for (DeviceIndex device = 0; device < candidate.size(); ++device) {
            if (candidate[device] == 0) continue;
            recurring += CostModel::upload_seconds(planner_.devices()[device], workload_,
                                                   workload_.uploaded.of(candidate[device]));
        }
        return std::max(0.0, fetch_seconds(candidate) - recurring);
    };
    const Seconds price = once(partition) - once(adopted_);
    return price > microsecond ? price : 0;
}

std::vector<DeviceIndex> Chooser::unmeasured() const {
    std::vector<DeviceIndex> result;
    if (!limits_.splittable) return result;
    const Seconds launch = adopted_.empty() ? 0 : model_.seconds(adopted_);
    for (const DeviceIndex device : limits_.devices) {
        const History::Rate& rate = history_.rates[device];
        const DeviceTraits& traits = planner_.devices()[device];
        const Seconds probe =
            launch + millisecond +
            model_.per_item(device) * std::max(workload_.items_per_slice, real(traits.efficient_items));
        const Seconds idle = history_.spent - rate.measured_at;
        if (rate.per_item.empty() ||
            idle > probe * (rate.doubtful ? first_trial_patience : reprobe_patience)) {
            result.push_back(device);
        }
    }
    return result;
}

std::optional<Partition> Chooser::trial(bool may_move_data) const {
    if (limits_.must_split && limits_.splittable) return std::nullopt;
    if (model_.has_backlog() || !history_.arms[arm_of(adopted_)].trusted()) return std::nullopt;
    const Seconds current = estimate(adopted_);

    const auto due = [&](const Partition& candidate) {
        if (arm_of(candidate) == arm_of(adopted_)) return false;
        const History::Arm& arm = history_.arms[arm_of(candidate)];
        const bool guessed = history_.rates[largest_share(candidate)].per_item.empty();
        const Seconds expected = estimate(candidate);
        if (expected > slowest_trial * current && !guessed) return false;

        const double slowdown = std::max(expected / current - 1, 0.1);
        const Seconds loss = 2 * std::max(current, History::shortest_sample) * slowdown;
        const Seconds budget =
            (history_.spent - arm.sampled_at) / (arm.trusted() ? retrial_patience : first_trial_patience);
        if (loss > budget) return false;
        const Seconds moving = price(candidate);
        return (may_move_data || moving == 0) && loss + 2 * moving <= budget;
    };
    for (const DeviceIndex device : limits_.devices) {
        if (due(on(device))) return on(device);
    }
    if (limits_.splittable && due(split_)) return split_;
    return std::nullopt;
}

}  // namespace chorus
