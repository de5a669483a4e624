/// Sizes the batches of a long job by guided self-scheduling. Devices take batches from the low end of one
/// range, so the finished ids stay nearly contiguous, and every batch lasts about the same short time.
#pragma once

#include "core/traits.hpp"

#include <span>
#include <vector>

namespace chorus {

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
        double most = 0;  ///< The largest size that the last batch's rate is trusted for.
        unsigned in_flight = 0;
    };

    std::vector<WorkerState> workers_;
    Seconds batch_time_;
};

}  // namespace chorus
