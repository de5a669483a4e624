#pragma once

#include "memory/planner.hpp"
#include "sched/cost_model.hpp"
#include "sched/history.hpp"

#include <optional>
#include <span>

namespace chorus {

/// Weighs the partitions that one launch could take, by what was measured where there is a measurement and by
/// the cost model elsewhere.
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

    /// The nearest to `partition` that this launch may take. Estimates are relative to it from then on.
    const Partition& adopt(const Partition& partition);

    /// The best partition for a launch that is repeated for ever. A single device wins near ties.
    Partition ideal() const;
    Seconds estimate(const Partition& partition) const;

    /// How heavy the launch is, whatever the partition: its time on the best single device, by the model.
    Seconds weight() const;

    /// How much longer fetching the data takes under `partition` than under the adopted one.
    Seconds price(const Partition& partition) const;

    /// Whether this launch can take the arm of `partition`, which may be for another size, and move nothing
    /// for it.
    bool is_free(const Partition& partition) const;

    /// Devices whose speed should be measured now, beside those that have a share anyway.
    std::vector<DeviceId> unmeasured() const;

    /// How many slices to measure a device on.
    std::uint64_t probe_share(DeviceId device) const;

    /// Another arm that is worth timing now. Trials cost a bounded share of the time that the kernel has run.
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
    Partition split_;  ///< Empty if none could pay.
    Partition adopted_;
};

}  // namespace chorus
