#pragma once

#include "core/traits.hpp"

#include <span>
#include <vector>

namespace chorus {

/// Sizes the batches of a long job. Devices take them from the low end of one shared range, so that the ids
/// that are done stay nearly one run, and each gets as many ids as it does in the same short time.
class BatchScheduler {
public:
    /// All batches but the job's last are whole groups.
    BatchScheduler(std::span<const DeviceTraits> devices, std::uint64_t group, Seconds slice_time);

    /// How many of the `left` ids this device should take now. Unless that is 0, they count as assigned.
    std::uint64_t assign(DeviceId device, std::uint64_t left);
    void finished(DeviceId device, std::uint64_t ids, Seconds in_kernel);
    void drop(DeviceId device) { workers_[device].rate = 0; }

private:
    struct WorkerState {
        std::uint64_t least;  ///< Fewer ids take no less time.
        Seconds overhead;
        double rate = 0;  ///< Ids a second in its last batch.
        double most = 0;  ///< As far as that batch can speak for.
        unsigned in_flight = 0;
    };

    std::vector<WorkerState> workers_;
    Seconds batch_time_;
};

}  // namespace chorus
