#include "sched/batch_scheduler.hpp"
#include "core/tuning.hpp"

namespace chorus {

BatchScheduler::BatchScheduler(std::span<const DeviceTraits> devices, std::uint64_t group, Seconds slice_time)
    : batch_time_(slice_time > 0 ? tuning::batch_part_of_slice_time * slice_time : tuning::unbounded_batch) {
    for (const DeviceTraits& device : devices)
        workers_.push_back({round_up(device.least_items(group), group), device.link.round_trip});
}

std::uint64_t BatchScheduler::assign(DeviceId device, std::uint64_t left) {
    WorkerState& worker = workers_[device];
    if (left == 0 || worker.in_flight >= (worker.rate > 0 ? tuning::batches_in_flight : 1)) return 0;
    double all_rates = 0;
    for (const WorkerState& other : workers_) all_rates += other.rate;

    // Towards the end batches shrink, so that the devices finish together.
    Seconds time = batch_time_;
    if (all_rates > worker.rate)
        time = std::min(time, std::max(real(left) / all_rates / tuning::batches_of_rest,
                                       tuning::round_trips_in_last_batches * worker.overhead));
    const auto ids = static_cast<std::uint64_t>(std::min({worker.rate * time, worker.most, 0x1p62}));
    ++worker.in_flight;
    return std::min(left, std::max(worker.least, round_down(ids, worker.least)));
}

void BatchScheduler::finished(DeviceId device, std::uint64_t ids, Seconds in_kernel) {
    WorkerState& worker = workers_[device];
    --worker.in_flight;
    worker.rate = real(ids) / (in_kernel + worker.overhead);
    worker.most = tuning::fastest_batch_growth * real(ids);
}

}  // namespace chorus
