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

bool CostModel::has_backlog() const {
    return std::any_of(backlog_.begin(), backlog_.end(), [](Seconds backlog) { return backlog > 0; });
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
    const bool streams = workload_.held.of(slices) > real(traits.memory.capacity);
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

/// Private copies are made and merged on the host, for one device after another, while no kernel runs.
Seconds CostModel::private_copy_seconds(std::size_t devices) const {
    const auto of_all = [&](const Volume& volume) {
        return real(devices) * volume.once + volume.per_slice * real(workload_.slices);
    };
    return of_all(workload_.duplicated) / tuning::duplication_rate +
           of_all(workload_.merged) / tuning::merge_rate;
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

/// The partition at which all of `devices` finish together. Each time is linearized at the present share.
Partition CostModel::level(std::span<const DeviceId> devices) const {
    const SplitOverhead shared = overheads(devices);
    Partition partition(devices_.size());
    for (const DeviceId device : devices) partition[device] = divide_up(workload_.slices, devices.size());

    std::vector<Seconds> fixed(devices_.size());
    std::vector<double> speed(devices_.size());
    for (int round = 0; round < tuning::levelling_rounds; ++round) {
        double work = real(workload_.slices);
        double total_speed = 0;
        for (const DeviceId device : devices) {
            const std::uint64_t slices = std::max<std::uint64_t>(partition[device], 1);
            Stages each = stages(device, slices);
            each.compute = real(slices) * workload_.items_per_slice * per_item_[device];
            speed[device] = real(slices) / (devices_[device].overlaps ? each.longest() : each.sum());
            fixed[device] = device_seconds(device, slices, shared) - real(slices) / speed[device];
            work += fixed[device] * speed[device];
            total_speed += speed[device];
        }
        std::vector<double> shares(devices_.size());
        double total_share = 0;
        for (const DeviceId device : devices) {
            shares[device] = std::max(0.0, (work / total_speed - fixed[device]) * speed[device]);
            total_share += shares[device];
        }
        std::uint64_t left = workload_.slices;
        for (const DeviceId device : devices) {
            const double share = total_share > 0 ? shares[device] / total_share : 1 / real(devices.size());
            partition[device] = std::min(left, static_cast<std::uint64_t>(share * real(workload_.slices)));
            left -= partition[device];
        }
        // Rounding to the nearest could give a slow device a slice that a fast one finishes sooner.
        const auto with_one_more = [&](DeviceId d) { return fixed[d] + real(partition[d] + 1) / speed[d]; };
        for (; left > 0; --left) ++partition[*std::ranges::min_element(devices, {}, with_one_more)];
    }
    return partition;
}

Partition CostModel::best_split(std::span<const DeviceId> devices, bool use_all) const {
    std::vector<DeviceId> ranked(devices.begin(), devices.end());
    std::ranges::stable_sort(ranked, {}, [&](DeviceId device) { return alone(device); });

    Partition best;
    Seconds best_seconds = 0;
    for (std::size_t count = use_all ? ranked.size() : 2; count <= ranked.size(); ++count) {
        const auto used = std::span(ranked).first(count);
        Partition candidate = level(used);
        ensure_shares(candidate, use_all ? used : used.first(2), 1);
        const Seconds time = seconds(candidate);
        if (best.empty() || time < best_seconds * (1 - tuning::gain_per_device)) {
            best = std::move(candidate);
            best_seconds = time;
        }
    }
    return best;
}

}  // namespace chorus
