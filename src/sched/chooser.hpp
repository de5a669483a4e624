/// Compares the partitions that one launch could take: by their timings where there are any, and by the cost
/// model elsewhere. An *arm*, as in a multi-armed bandit, is the split or one device class alone.
#pragma once

#include "memory/planner.hpp"
#include "sched/cost_model.hpp"
#include "sched/history.hpp"

#include <optional>
#include <span>

namespace chorus {

class PartitionChooser {
public:
    struct Limits {
        std::span<const DeviceId> devices;
        bool splittable;
        bool must_split;
    };

    PartitionChooser(const Planner& planner, const LaunchView& launch, const History& history,
                     const Workload& workload, std::vector<Seconds> backlog, Limits limits);

    const CostModel& model() const { return model_; }

    /// Adopts the allowed partition nearest to `partition`. Later estimates and prices are relative to it.
    const Partition& adopt(const Partition& partition);

    /// The best partition for a launch that is repeated for ever. A single device wins near ties.
    Partition ideal() const;
    Seconds estimate(const Partition& partition) const;

    /// How heavy the launch is, whatever the partition: its time on the best single device, by the model.
    Seconds weight() const;

    /// How much longer fetching the data takes under `partition` than under the adopted one.
    Seconds price(const Partition& partition) const;

    /// Whether this launch can take `partition`, rescaled to its size, without moving data for it.
    bool is_free(const Partition& partition) const;

    /// Devices whose speed should be measured now, beside those that have a share anyway.
    std::vector<DeviceId> unmeasured() const;

    /// How many slices to measure a device on.
    std::uint64_t probe_share(DeviceId device) const;

    /// Another arm that is worth timing now. Trials cost a bounded fraction of the kernel's time so far.
    std::optional<Partition> trial() const;

private:
    std::optional<Seconds> measured(const Partition& partition) const;
    Seconds modelled(const Partition& partition) const;
    Partition best_single() const;
    Partition on(DeviceId device) const {
        return all_on(device, planner_.devices().size(), workload_.slices);
    }
    Seconds fetch_seconds(const Partition& partition) const;
    std::size_t arm_of(const Partition& partition) const {
        return history_.arm_index(planner_.devices(), partition);
    }

    const Planner& planner_;
    const LaunchView& launch_;
    const History& history_;
    const Workload& workload_;
    Limits limits_;
    CostModel model_;
    Partition split_;  ///< The model's best split. Empty if no split could pay.
    Partition adopted_;
};

}  // namespace chorus
