#include "sched/cost_model.hpp"
#include "core/tuning.hpp"

#include <cmath>

namespace chorus {
namespace {

Seconds chunk_overhead(const DeviceTraits& device) {
    return tuning::round_trips_per_chunk * device.link.round_trip;
}

Seconds link_seconds(const DeviceTraits& device, const Workload& workload, double bytes, double rate) {
    if (device.zero_copy) return 0;
    return bytes / (device.memory.needs_pinned ? std::min(rate, workload.staging_rate.value_or(rate)) : rate);
}

}  // namespace

Seconds Stages::longest() const {
    return std::max({upload, compute, download});
}

double Stages::best_chunk_count(const DeviceTraits& device) const {
    if (!device.overlaps) return 1;
    return std::max(1.0, std::round(std::sqrt((sum() - longest()) / chunk_overhead(device))));
}

Seconds Stages::pipelined(const DeviceTraits& device) const {
    const double chunks = best_chunk_count(device);
    const Seconds waits =
        (upload > 0 ? device.link.round_trip : 0) + (download > 0 ? device.link.round_trip : 0);
    return longest() + (sum() - longest()) / chunks + (chunks - 1) * chunk_overhead(device) + waits;
}

CostModel::CostModel(std::span<const DeviceTraits> devices, std::vector<Seconds> per_item,
                     const Workload& workload, std::vector<Seconds> backlog)
    : devices_(devices), per_item_(std::move(per_item)), workload_(workload), backlog_(std::move(backlog)) {
    backlog_.resize(devices.size());
}

Seconds CostModel::upload_seconds(const DeviceTraits& device, const Workload& workload, double bytes) {
    return link_seconds(device, workload, bytes, device.link.upload_rate);
}

Seconds CostModel::download_seconds(const DeviceTraits& device, const Workload& workload, double bytes) {
    return link_seconds(device, workload, bytes, device.link.download_rate);
}

bool CostModel::borders_first(const DeviceTraits& device, const Workload& workload, std::uint64_t slices,
                              Seconds compute) {
    const Seconds extra_launch = device.overlaps ? device.link.command : device.link.round_trip;
    return workload.border > 0 && slices >= tuning::borders_per_share * workload.border &&
           compute > tuning::launches_to_send_borders * extra_launch;
}

Stages CostModel::stages(DeviceId device, std::uint64_t slices) const {
    const DeviceTraits& traits = devices_[device];
    const bool streams =
        workload_.held.of(slices) + workload_.held_by_others * real(slices) > real(traits.memory.capacity);
    const double items =
        std::max(real(slices) * workload_.items_per_slice, real(traits.least_items(workload_.group_items)));
    return {
        upload_seconds(traits, workload_, (streams ? workload_.needed : workload_.uploaded).of(slices)),
        items * per_item_[device],
        download_seconds(traits, workload_, (streams ? workload_.written : workload_.downloaded).of(slices))};
}

CostModel::SplitOverhead CostModel::overheads(std::span<const DeviceId> devices) const {
    const auto needs_staging = [&](DeviceId device) { return devices_[device].memory.needs_pinned; };
    SplitOverhead result{devices.size(),
                         workload_.staging_rate && std::ranges::any_of(devices, needs_staging)};
    if (workload_.exchanged == 0 || workload_.peer_rate > 0) return result;
    for (const DeviceId device : devices) {
        const DeviceTraits& traits = devices_[device];
        result.until_on_host =
            std::max(result.until_on_host,
                     traits.link.round_trip + download_seconds(traits, workload_, workload_.exchanged));
    }
    return result;
}

Seconds CostModel::device_seconds(DeviceId device, std::uint64_t slices,
                                  const SplitOverhead& overheads) const {
    const DeviceTraits& traits = devices_[device];
    const Stages own = stages(device, slices);
    Seconds total = backlog_[device] + traits.link.command + own.pipelined(traits);
    if (overheads.devices == 1) return total;

    if (overheads.stages && traits.zero_copy) {  // staging takes the CPU's cores and memory bus
        const std::uint64_t others = saturating_subtract(workload_.slices, slices);
        total += (workload_.uploaded.of(others) + workload_.downloaded.of(others)) / *workload_.staging_rate;
    }
    if (workload_.exchanged > 0) {
        const Seconds exchange =
            overheads.until_on_host +
            (workload_.peer_rate > 0 ? workload_.exchanged / workload_.peer_rate
                                     : upload_seconds(traits, workload_, workload_.exchanged)) +
            (traits.zero_copy ? 0 : traits.link.round_trip);
        total = borders_first(traits, workload_, slices, own.compute)
                    ? std::max(total + 2 * traits.link.command, exchange)
                    : total + exchange;
    }
    return total + traits.link.round_trip +
           real(overheads.devices) *
               (tuning::host_time_per_device + workload_.rows * tuning::host_time_per_row) +
           private_copy_seconds(overheads.devices) +
           upload_seconds(traits, workload_, workload_.duplicated.of(slices)) +
           download_seconds(traits, workload_, workload_.merged.of(slices));
}

/// Private copies are made and merged on the host, for one device after another, while no kernel runs. Making
/// one also pays for page faults.
Seconds CostModel::private_copy_seconds(std::size_t devices) const {
    const auto of_all = [&](const Volume& volume) {
        return real(devices) * volume.once + volume.per_slice * real(workload_.slices);
    };
    return (2 * of_all(workload_.duplicated) + of_all(workload_.merged)) / tuning::merge_rate;
}

Seconds CostModel::seconds(const Partition& partition) const {
    std::vector<DeviceId> used;
    for (DeviceId device = 0; device < partition.size(); ++device) {
        if (partition[device] > 0) used.push_back(device);
    }
    const SplitOverhead shared = overheads(used);
    Seconds longest = 0;
    for (const DeviceId device : used) {
        longest = std::max(longest, device_seconds(device, partition[device], shared));
    }
    return longest;
}

Seconds CostModel::exchange_seconds(std::span<const DeviceTraits> devices, DeviceId device, double bytes) {
    if (bytes == 0) return 0;
    const Link& link = devices[device].link;
    const bool shares_memory = std::ranges::all_of(devices, &DeviceTraits::zero_copy);
    return 2 * link.round_trip +
           (shares_memory ? 0 : bytes * (1 / link.download_rate + 1 / link.upload_rate));
}

StepCost CostModel::linearized(std::span<const DeviceId> eligible, std::span<const double> weights) const {
    const SplitOverhead shared = overheads(eligible);
    StepCost cost(devices_.size());
    for (const DeviceId device : eligible) {
        const double weight = weights[device] > 0 ? weights[device] : 1 / real(eligible.size());
        const auto slices =
            std::max<std::uint64_t>(1, static_cast<std::uint64_t>(weight * real(workload_.slices)));
        const double part = real(slices) / real(workload_.slices);
        Stages own = stages(device, slices);
        own.compute = real(slices) * workload_.items_per_slice * per_item_[device];
        cost.alone[device] = alone(device);
        cost.slope[device] = (devices_[device].overlaps ? own.longest() : own.sum()) / part;
        cost.fixed[device] = device_seconds(device, slices, shared) - part * cost.slope[device];
    }
    const DeviceId best = std::ranges::min(eligible, {}, [&](DeviceId device) { return cost.alone[device]; });
    for (DeviceId device = 0; device < devices_.size(); ++device) {
        if (cost.alone[device] > 0) continue;
        const double foreign = workload_.needed.of(workload_.slices) + workload_.written.of(workload_.slices);
        cost.alone[device] = cost.alone[best] + upload_seconds(devices_[best], workload_, foreign) +
                             download_seconds(devices_[device], workload_, foreign);
        cost.fixed[device] = cost.fixed[best];
        cost.slope[device] = cost.slope[best];
    }
    return cost;
}

void StepCost::add(const StepCost& other) {
    for (std::size_t device = 0; device < alone.size(); ++device) {
        alone[device] += other.alone[device];
        fixed[device] += other.fixed[device];
        slope[device] += other.slope[device];
    }
}

void StepCost::clear() {
    for (std::vector<Seconds>* times : {&alone, &fixed, &slope}) std::ranges::fill(*times, 0);
}

Seconds StepCost::split(std::span<const double> weights) const {
    Seconds longest = 0;
    for (std::size_t device = 0; device < weights.size(); ++device)
        longest =
            std::max(longest, weights[device] > 0 ? fixed[device] + weights[device] * slope[device] : 0);
    return longest;
}

/// A step in which no launch is split says nothing of the slopes, so the times alone stand in for them. A
/// share too small to gain anything is left out.
std::vector<double> StepCost::level(bool uses_all) const {
    const bool is_split = std::ranges::min(slope) > 0;
    std::vector<double> weights = chorus::level(is_split ? fixed : slope, is_split ? slope : alone);
    if (std::ranges::count(weights, 0.0) + 1 >= std::ssize(weights))
        weights = chorus::level(std::vector<Seconds>(alone.size()), alone);
    std::vector<double> sorted = weights;
    std::ranges::sort(sorted, std::greater());
    double total = 0;
    for (double& weight : weights) {
        if (!uses_all && weight < std::min(sorted.at(1), tuning::least_gain / real(weights.size())))
            weight = 0;
        total += weight;
    }
    for (double& weight : weights) weight /= total;
    return weights;
}

}  // namespace chorus
