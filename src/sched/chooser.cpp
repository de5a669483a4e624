#include "sched/chooser.hpp"

#include "core/tuning.hpp"

#include <cmath>
#include <limits>

namespace chorus {

PartitionChooser::PartitionChooser(const Planner& planner, const LaunchView& launch, const History& history,
                                   const Workload& workload, std::vector<Seconds> backlog, Limits limits)
    : planner_(planner),
      launch_(launch),
      history_(history),
      workload_(workload),
      limits_(limits),
      model_(planner.devices(), history.per_item(planner.devices()), workload, std::move(backlog)) {
    if (!limits.splittable) return;
    split_ = model_.best_split(limits.devices, limits.must_split);
    // If one device would keep nearly all the work, a split can gain no more than the timing noise.
    if (!limits.must_split &&
        real(split_[largest_share(split_)]) > (1 - tuning::split_must_gain) * real(workload.slices))
        split_.clear();
    // A launch that ends within every device's round trip is not worth splitting, whatever the timings say.
    const auto answers_in_time = [&, alone = weight()](DeviceId device) {
        return planner.devices()[device].link.round_trip < alone;
    };
    if (!limits.must_split && std::ranges::none_of(limits.devices, answers_in_time)) split_.clear();
}

const Partition& PartitionChooser::adopt(const Partition& partition) {
    std::vector<double> weights(partition.size());
    for (const DeviceId device : limits_.devices) weights[device] = real(partition[device]);
    const auto heaviest = std::max_element(weights.begin(), weights.end());
    if (*heaviest == 0) {
        adopted_ = ideal();
    } else if (limits_.splittable) {
        adopted_ = divide(weights, workload_.slices);
        if (limits_.must_split) ensure_shares(adopted_, limits_.devices, 1);
    } else {
        adopted_ = on(static_cast<DeviceId>(heaviest - weights.begin()));
    }
    return adopted_;
}

std::optional<Seconds> PartitionChooser::measured(const Partition& partition) const {
    const History::Arm& arm = history_.arms[arm_of(partition)];
    if (!arm.trusted() || model_.has_backlog()) return std::nullopt;
    return arm.per_item.typical() * real(workload_.slices) * workload_.items_per_slice;
}

/// The model's time, plus the part of the adopted partition's measured time that the model cannot explain.
Seconds PartitionChooser::modelled(const Partition& partition) const {
    const std::optional<Seconds> actual = adopted_.empty() ? std::nullopt : measured(adopted_);
    return model_.seconds(partition) + (actual ? std::max(0.0, *actual - model_.seconds(adopted_)) : 0);
}

Seconds PartitionChooser::estimate(const Partition& partition) const {
    const std::optional<Seconds> actual = measured(partition);
    if (!actual) return modelled(partition);
    // An arm covers several partitions, and only the model can compare them.
    const bool same_arm = !adopted_.empty() && arm_of(adopted_) == arm_of(partition);
    const bool other_split = participants(partition) > 1 && !history_.timed_split.empty();
    if (!same_arm && !other_split) return *actual;
    const Seconds as_timed =
        model_.seconds(other_split ? rescale(history_.timed_split, workload_.slices) : adopted_);
    return *actual * model_.seconds(partition) / as_timed;
}

Partition PartitionChooser::best_single() const {
    const auto rank = [&](DeviceId device) { return std::pair(estimate(on(device)), model_.alone(device)); };
    return on(*std::ranges::min_element(limits_.devices, {}, rank));
}

Seconds PartitionChooser::weight() const {
    Seconds least = std::numeric_limits<Seconds>::infinity();
    for (const DeviceId device : limits_.devices) least = std::min(least, model_.alone(device));
    return least;
}

Partition PartitionChooser::ideal() const {
    if (limits_.splittable && limits_.must_split) return split_;
    Partition single = best_single();
    return !split_.empty() && estimate(split_) < estimate(single) * (1 - tuning::split_must_gain) ? split_
                                                                                                  : single;
}

Seconds PartitionChooser::fetch_seconds(const Partition& partition) const {
    const auto devices = planner_.devices();
    const auto slowest = std::min_element(devices.begin(), devices.end(), [](const auto& a, const auto& b) {
        return std::pair(a.zero_copy, a.link.download_rate) < std::pair(b.zero_copy, b.link.download_rate);
    });
    Seconds total = 0;
    for (DeviceId device = 0; device < partition.size(); ++device) {
        if (partition[device] == 0) continue;
        for (Slot slot = 0; slot < launch_.buffers.size(); ++slot) {
            const Directory& buffer = planner_.directory(launch_.buffers[slot]);
            const ByteSet absent =
                buffer.absent_from(Topology::memory_of(device),
                                   launch_.footprint->touched(slot, range_of(partition, device)).needed);
            if (absent.empty()) continue;
            const ByteSet elsewhere = buffer.absent_from_host(absent);
            total += CostModel::upload_seconds(devices[device], workload_, real(absent.size())) +
                     CostModel::download_seconds(*slowest, workload_, real(elsewhere.size())) +
                     (elsewhere.empty() ? 0 : slowest->link.round_trip);
        }
    }
    return total;
}

Seconds PartitionChooser::price(const Partition& partition) const {
    // The uploads that recur are in the estimates already.
    const auto once = [&](const Partition& candidate) {
        Seconds recurring = 0;
        for (DeviceId device = 0; device < candidate.size(); ++device) {
            if (candidate[device] == 0) continue;
            recurring += CostModel::upload_seconds(planner_.devices()[device], workload_,
                                                   workload_.uploaded.of(candidate[device]));
        }
        return std::max(0.0, fetch_seconds(candidate) - recurring);
    };
    const Seconds price = once(partition) - once(adopted_);
    return price > microsecond ? price : 0;
}

bool PartitionChooser::is_free(const Partition& partition) const {
    const bool allowed = participants(partition) > 1
                             ? limits_.splittable
                             : std::ranges::count(limits_.devices, largest_share(partition)) > 0;
    return allowed && price(rescale(partition, workload_.slices)) == 0;
}

std::vector<DeviceId> PartitionChooser::unmeasured() const {
    std::vector<DeviceId> result;
    if (!limits_.splittable) return result;
    // Measuring means splitting. Where private copies would take longer than the launch, that must wait until
    // the kernel has run long enough to bear them.
    const Seconds copying = limits_.must_split ? 0 : model_.private_copy_seconds(limits_.devices.size());
    const Seconds least_wait =
        copying > std::max(weight(), tuning::unnoticed_copying) ? tuning::retrial_patience * copying : 0;
    const Seconds adopted_time = adopted_.empty() ? 0 : model_.seconds(adopted_);
    for (const DeviceId device : limits_.devices) {
        const History::Rate& rate = history_.rates[device];
        const DeviceTraits& traits = planner_.devices()[device];
        const Seconds probe =
            adopted_time + tuning::probe_overhead +
            model_.per_item()[device] * std::max(workload_.items_per_slice, real(traits.efficient_items));
        const Seconds idle = history_.spent - rate.measured_at;
        // A device that idles while another of its class works was slow for a reason that may have passed.
        const bool odd_one_out =
            !adopted_.empty() && adopted_[device] == 0 && participants(adopted_) > 1 &&
            planner_.devices()[largest_share(adopted_)].device_class == traits.device_class;
        const double patience = rate.stale || rate.per_item.count() < 2 ? tuning::first_trial_patience
                                : odd_one_out                           ? tuning::retrial_patience
                                                                        : tuning::reprobe_patience;
        const Seconds wait = rate.too_short ? std::ldexp(tuning::first_remeasure_wait,
                                                         static_cast<int>(history_.remeasurements))
                                            : probe * patience;
        if ((rate.per_item.empty() || idle > wait) && idle >= least_wait) result.push_back(device);
    }
    return result;
}

std::uint64_t PartitionChooser::probe_share(DeviceId device) const {
    const double devices = real(planner_.devices().size());
    const Seconds per_slice = model_.per_item()[device] * workload_.items_per_slice;
    const double long_enough = history_.rates[device].too_short
                                   ? tuning::samples_per_remeasure * tuning::shortest_sample / per_slice
                                   : 0;
    return static_cast<std::uint64_t>(
        std::clamp(long_enough, real(workload_.slices) / (tuning::probe_share_divisor * devices),
                   real(workload_.slices) / devices));
}

std::optional<Partition> PartitionChooser::trial() const {
    if (limits_.must_split && limits_.splittable) return std::nullopt;
    if (model_.has_backlog() || !history_.arms[arm_of(adopted_)].trusted()) return std::nullopt;
    const Seconds current = estimate(adopted_);

    const auto due = [&](const Partition& candidate) {
        if (arm_of(candidate) == arm_of(adopted_)) return false;
        const History::Arm& arm = history_.arms[arm_of(candidate)];

        const Seconds expected = estimate(candidate);
        const bool guessed = history_.rates[largest_share(candidate)].per_item.empty();
        if (expected > tuning::slowest_trial * current && !guessed) return false;

        const auto slowdown = [&](Seconds seconds) {
            return std::max(seconds / current - 1, tuning::least_trial_slowdown);
        };
        // The candidate's timing may have been bad luck, and it may escape this arm's unexplained cost.
        const Seconds hoped = std::min(expected, model_.seconds(candidate));
        const Seconds loss = std::max(tuning::launches_lost_per_trial * current,
                                      tuning::samples_lost_per_trial * tuning::shortest_sample) *
                             slowdown((expected + hoped) / 2);
        const double caution = guessed ? 1 : tuning::patience_per_slowdown * slowdown(hoped);
        const Seconds budget = (history_.spent - arm.sampled_at) / caution /
                               (arm.trusted() ? tuning::retrial_patience : tuning::first_trial_patience);
        return loss <= budget && loss + 2 * price(candidate) / caution <= budget;
    };
    for (const DeviceId device : limits_.devices) {
        if (due(on(device))) return on(device);
    }
    if (!split_.empty() && due(split_)) return split_;
    return std::nullopt;
}

}  // namespace chorus
