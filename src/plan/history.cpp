#include "plan/history.hpp"

#include <cmath>

namespace chorus {
namespace {

/// Before any measurement, a work-item is taken to cost this many nanoseconds on one lane at one gigahertz.
constexpr double unmeasured_item_cost = 50;

/// Twins whose rates differ by less are equal and merely noisy. Following the noise would only move data.
constexpr double twin_tolerance = 0.08;

bool differ(double a, double b, double factor) {
    return a > b * factor || b > a * factor;
}

}  // namespace

std::size_t History::arm_index(std::span<const DeviceTraits> devices, const Partition& partition) const {
    return participants(partition) > 1 ? arms.size() - 1 : devices[largest_share(partition)].twin;
}

std::vector<Seconds> History::per_item(std::span<const DeviceTraits> devices) const {
    double item_cost = unmeasured_item_cost * 1e-9;
    std::vector<Seconds> twin_sum(devices.size());
    std::vector<double> twin_count(devices.size());
    for (DeviceIndex device = 0; device < devices.size(); ++device) {
        if (rates[device].per_item.empty()) continue;
        item_cost = rates[device].per_item.typical() * devices[device].nominal_speed;
        twin_sum[devices[device].twin] += rates[device].per_item.typical();
        ++twin_count[devices[device].twin];
    }

    std::vector<Seconds> result(devices.size());
    for (DeviceIndex device = 0; device < devices.size(); ++device) {
        const DeviceIndex twin = devices[device].twin;
        const Recent& own = rates[device].per_item;
        result[device] = twin_count[twin] > 0 ? twin_sum[twin] / twin_count[twin]
                                              : item_cost / devices[device].nominal_speed;
        if (!own.empty() && differ(own.typical(), result[device], 1 + twin_tolerance))
            result[device] = own.typical();
    }
    return result;
}

void History::learn_rate(DeviceIndex device, Seconds per_item, const Partition& partition) {
    Rate& rate = rates[device];
    if (rate.doubtful) rate = {};
    const double before = rate.per_item.count() >= 3 ? rate.per_item.typical() : 0;
    rate.per_item.add(std::max(per_item, 1e-18));
    rate.measured_at = spent;

    // Either this device changed or the kernel's arguments did. Only a new look at the idle ones can tell.
    if (before == 0 || !differ(before, rate.per_item.typical(), 2)) return;
    for (DeviceIndex other = 0; other < rates.size(); ++other) {
        if (partition[other] == 0 && !rates[other].per_item.empty()) rates[other].doubtful = true;
    }
}

void History::learn_evenness(bool even) {
    evenness = std::clamp(evenness + (even ? 1 : -1), -1, 3);
}

void History::learn_traffic(const Workload& workload) {
    const double all = workload.needed.of(workload.slices) + workload.written.of(workload.slices);
    const double share = (workload.uploaded.of(workload.slices) + workload.downloaded.of(workload.slices)) /
                         std::max(all, 1.0);
    if (std::abs(share - traffic) < 0.2) return;
    traffic = share;
    forget_arms_except(arms.size());
}

void History::learn_elapsed(std::size_t arm, Seconds elapsed, std::uint64_t items) {
    if (arm != open_arm_) open_seconds_ = open_items_ = reference = 0;
    open_arm_ = arm;
    open_seconds_ += elapsed;
    open_items_ += real(items);
    if (open_seconds_ < shortest_sample) return;

    Arm& timed = arms[arm];
    timed.per_item.add(open_seconds_ / open_items_);
    timed.sampled_at = spent;
    open_seconds_ = open_items_ = 0;

    if (timed.per_item.count() < 3) return;
    if (reference == 0) reference = timed.per_item.typical();
    if (differ(reference, timed.per_item.typical(), 1.5)) forget_arms_except(arm);
}

void History::forget_arms_except(std::size_t kept) {
    for (std::size_t arm = 0; arm < arms.size(); ++arm) {
        if (arm != kept) arms[arm].per_item = {};
    }
    reference = 0;
}

}  // namespace chorus
