/// The cost model predicts a launch's time under any partition, from devices' speeds and bytes to move.
#pragma once

#include "core/traits.hpp"
#include "sched/partition.hpp"

#include <optional>
#include <span>
#include <vector>

namespace chorus {

/// A number of bytes that depends on how many slices a device has.
struct Volume {
    double once = 0;
    double per_slice = 0;

    double of(std::uint64_t slices) const { return once + per_slice * real(slices); }
    void add(const Volume& other, double weight = 1) {
        once += other.once * weight;
        per_slice += other.per_slice * weight;
    }
};

/// What a launch asks of a device each time it is repeated with an unchanged partition.
struct Workload {
    std::uint64_t slices = 1;
    double items_per_slice = 1;
    std::uint64_t group_items = 1;

    Volume uploaded;    ///< What the host renews between launches.
    Volume downloaded;  ///< What the host reads between launches.
    Volume held;        ///< The windows. A device too small for them streams all of `needed` and `written`.
    Volume needed;

    Volume written;
    double held_by_others = 0;  ///< For each slice, what the loop's other launches hold meanwhile.

    double exchanged = 0;      ///< Bytes that a device trades with the others while the loop is split.
    Volume duplicated;         ///< Bytes that a device's private copies start with.
    Volume merged;             ///< Bytes of its private copies that are merged back.
    double rows = 0;           ///< Separate ranges that the planner has to keep track of for each device.
    std::uint64_t border = 0;  ///< Slices at each end of a share that neighbours wait for.
    double peer_rate = 0;      ///< Of direct copies among the devices. 0 if exchanges go through the host.
    std::optional<double> staging_rate;  ///< The limit that staging puts on a link, in bytes per second.
};

/// A device's three stages for some slices.
struct Stages {
    Seconds upload = 0;
    Seconds compute = 0;
    Seconds download = 0;

    Seconds sum() const { return upload + compute + download; }
    Seconds longest() const;

    /// With k chunks, 1/k of the shorter stages is not overlapped, and the overhead is paid k times.
    double best_chunk_count(const DeviceTraits& device) const;
    Seconds pipelined(const DeviceTraits& device) const;
};

/// What a launch, or a step of several, takes on each device: alone, and as `fixed + weight * slope` in a
/// split.
struct StepCost {
    explicit StepCost(std::size_t devices = 0) : alone(devices), fixed(devices), slope(devices) {}

    void add(const StepCost& other);
    void clear();
    Seconds split(std::span<const double> weights) const;
    /// The weights of the fastest split over two devices or more, or over all of them.
    std::vector<double> level(bool uses_all) const;

    std::vector<Seconds> alone;
    std::vector<Seconds> fixed;
    std::vector<Seconds> slope;
};

class CostModel {
public:
    /// By device, `per_item` is the kernel's time per work-item and `backlog` the time owed to other work.
    CostModel(std::span<const DeviceTraits> devices, std::vector<Seconds> per_item, const Workload& workload,
              std::vector<Seconds> backlog);

    Seconds seconds(const Partition& partition) const;
    Seconds alone(DeviceId device) const { return device_seconds(device, workload_.slices, {}); }

    /// The launch's cost near these weights, if it follows them. The others run it in place of a device that
    /// is not eligible.
    StepCost linearized(std::span<const DeviceId> eligible, std::span<const double> weights) const;
    /// The time that the exchange adds to a launch that runs on this device alone.
    Seconds exchange_seconds(DeviceId device) const {
        return exchange_seconds(devices_, device, workload_.exchanged);
    }
    /// The time to pass `bytes` from another device to this one.
    static Seconds exchange_seconds(std::span<const DeviceTraits> devices, DeviceId device, double bytes);

    /// What the host spends on making and merging the private copies of so many devices.
    Seconds private_copy_seconds(std::size_t devices) const;

    const std::vector<Seconds>& per_item() const { return per_item_; }

    /// The time for bytes to cross the link. Nothing crosses to a zero-copy device.
    static Seconds upload_seconds(const DeviceTraits& device, const Workload& workload, double bytes);
    static Seconds download_seconds(const DeviceTraits& device, const Workload& workload, double bytes);

    /// Whether sending the borders ahead saves more than the extra launches cost.
    static bool borders_first(const DeviceTraits& device, const Workload& workload, std::uint64_t slices,
                              Seconds compute);

private:
    /// What splitting a launch adds for each device.
    struct SplitOverhead {
        std::size_t devices = 1;
        bool stages = false;        ///< Some card of the split needs staging.
        Seconds until_on_host = 0;  ///< Until the exchanged bytes are on the host.
    };

    SplitOverhead overheads(std::span<const DeviceId> devices) const;
    Stages stages(DeviceId device, std::uint64_t slices) const;
    Seconds device_seconds(DeviceId device, std::uint64_t slices, const SplitOverhead& overheads) const;

    std::span<const DeviceTraits> devices_;
    std::vector<Seconds> per_item_;
    const Workload& workload_;
    std::vector<Seconds> backlog_;
};

}  // namespace chorus
