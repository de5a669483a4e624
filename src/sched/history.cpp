#include "sched/history.hpp"

#include "base/small_vector.hpp"
#include "core/tuning.hpp"

#include <cmath>

namespace chorus {
namespace {

bool differ(double a, double b, double factor) {
    return a > b * factor || b > a * factor;
}

Seconds lower_median(std::span<Seconds> values) {
    std::ranges::sort(values);
    return values[(values.size() - 1) / 2];
}

}  // namespace

void MovingAverage::observe(double fraction) {
    // The second observation replaces the first: before a kernel's first launch, all its inputs are new.
    mean += (fraction - mean) / std::clamp(observations, 1U, tuning::traffic_window);
    if (std::abs(fraction - mean) < 0.5 / tuning::traffic_window)
        mean = fraction;  // traffic that has ended must cost nothing
    observations = std::min(observations + 1, tuning::traffic_window);
}

std::size_t History::arm_index(std::span<const DeviceTraits> devices, const Partition& partition) const {
    return participants(partition) > 1 ? arms.size() - 1
                                       : std::size_t{devices[largest_share(partition)].device_class};
}

std::vector<Seconds> History::per_item(std::span<const DeviceTraits> devices) const {
    struct DeviceClass {
        SmallVector<Seconds, 8> steady;
        SmallVector<Seconds, 8> recent;
    };
    double item_cost = tuning::unmeasured_item_cost * 1e-9;
    std::vector<DeviceClass> classes(devices.size());
    for (DeviceId device = 0; device < devices.size(); ++device) {
        if (rates[device].per_item.empty()) continue;
        item_cost = rates[device].steady * devices[device].nominal_speed;
        classes[devices[device].device_class].steady.push_back(rates[device].steady);
        classes[devices[device].device_class].recent.push_back(rates[device].per_item.typical());
    }

    std::vector<Seconds> result(devices.size());
    for (DeviceId device = 0; device < devices.size(); ++device) {
        DeviceClass& alike = classes[devices[device].device_class];
        const Rate& own = rates[device];
        result[device] =
            alike.steady.empty() ? item_cost / devices[device].nominal_speed : lower_median(alike.steady);
        if (own.per_item.count() < 2) continue;
        // A device departs from its class only as far as both its steady and its recent rate agree.
        const double for_a_while = own.steady / result[device];
        const double now = own.per_item.typical() / lower_median(alike.recent);
        const double ratio = std::clamp(1.0, std::min(for_a_while, now), std::max(for_a_while, now));
        if (differ(ratio, 1, 1 + tuning::device_class_tolerance)) result[device] *= ratio;
    }
    return result;
}

void History::learn_rate(DeviceId device, Seconds compute, double items, bool too_short,
                         const Partition& partition) {
    Rate& rate = rates[device];
    if (too_short && !rate.too_short && !rate.stale && !rate.per_item.empty() &&
        compute / items > rate.steady) {
        rate.measured_at = spent;
        return;
    }
    if (rate.stale || rate.too_short) rate = {};
    rate.too_short = too_short;
    const double before = rate.per_item.count() >= 3 ? rate.per_item.typical() : 0;
    rate.per_item.add(std::max(compute / items, 1e-18));
    rate.measured_at = spent;
    const double after = rate.per_item.typical();
    rate.steady_samples = differ(after, rate.steady, tuning::rate_jump)
                              ? 1
                              : std::min(rate.steady_samples + 1, tuning::rate_window);
    rate.steady += (after - rate.steady) / rate.steady_samples;

    // Either this device changed or the kernel's arguments did. Only measuring the idle devices can tell.
    if (before == 0 || !differ(before, after, tuning::stale_rate_jump) ||
        std::abs(after - before) * items < tuning::least_real_change)
        return;
    for (DeviceId other = 0; other < rates.size(); ++other) {
        if (partition[other] == 0 && !rates[other].per_item.empty()) rates[other].stale = true;
    }
}

void History::learn_evenness(bool even) {
    evenness = std::clamp(evenness + (even ? 1 : -1), -1, tuning::most_evenness);
}

void History::learn_traffic(const Workload& workload) {
    const double all = workload.needed.of(workload.slices) + workload.written.of(workload.slices);
    const double share = (workload.uploaded.of(workload.slices) + workload.downloaded.of(workload.slices)) /
                         std::max(all, 1.0);
    if (std::abs(share - traffic) < tuning::traffic_change) return;
    traffic = share;
    forget_arms_except(arms.size());
}

void History::learn_elapsed(std::size_t arm, const Partition& partition, Seconds elapsed,
                            std::uint64_t items) {
    if (arm + 1 == arms.size() &&
        (timed_split.empty() || distance(partition, timed_split) > tuning::same_split_within)) {
        if (!timed_split.empty()) arms[arm].per_item = {};
        timed_split = partition;
    }
    if (arm != open_arm_) open_seconds_ = open_items_ = reference = 0;
    open_arm_ = arm;
    open_seconds_ += elapsed;
    open_items_ += real(items);
    if (open_seconds_ < tuning::shortest_sample) return;

    Arm& timed = arms[arm];
    timed.per_item.add(open_seconds_ / open_items_);
    timed.sampled_at = spent;
    open_seconds_ = open_items_ = 0;

    if (timed.per_item.count() < 3) return;
    if (reference == 0) reference = timed.per_item.typical();
    if (differ(reference, timed.per_item.typical(), tuning::stale_arm_jump)) forget_arms_except(arm);
}

void History::forget_arms_except(std::size_t kept) {
    for (std::size_t arm = 0; arm < arms.size(); ++arm) {
        if (arm != kept) arms[arm].per_item = {};
    }
    reference = 0;
}

}  // namespace chorus
