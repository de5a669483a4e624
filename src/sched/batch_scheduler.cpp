#include "sched/batch_scheduler.hpp"

namespace chorus {
namespace {

/// One runs while the next is queued. Any more would only commit a device to sizes that may be out of date.
constexpr unsigned batches_in_flight = 2;

/// A batch is a little shorter than a slice, so that noise does not have it cut in two.
constexpr double part_of_slice = 0.85;
constexpr Seconds unbounded_batch = 1;

constexpr double fastest_batch_growth = 16;
constexpr double round_trips_in_last_batches = 50;

}  // namespace

BatchScheduler::BatchScheduler(std::span<const DeviceTraits> devices, std::uint64_t group, Seconds slice_time)
    : batch_time_(slice_time > 0 ? part_of_slice * slice_time : unbounded_batch) {
    for (const DeviceTraits& device : devices)
        workers_.push_back({round_up(device.least_items(group), group), device.link.round_trip});
}

std::uint64_t BatchScheduler::assign(DeviceId device, std::uint64_t left) {
    WorkerState& worker = workers_[device];
    if (left == 0 || worker.in_flight >= (worker.rate > 0 ? batches_in_flight : 1)) return 0;
    double all_rates = 0;
    for (const WorkerState& other : workers_) all_rates += other.rate;

    // Towards the end batches shrink, so that the devices finish together.
    Seconds time = batch_time_;
    if (all_rates > worker.rate)
        time = std::min(time,
                        std::max(real(left) / all_rates / 3, round_trips_in_last_batches * worker.overhead));
    const auto ids = static_cast<std::uint64_t>(std::min({worker.rate * time, worker.most, 0x1p62}));
    ++worker.in_flight;
    return std::min(left, std::max(worker.least, round_down(ids, worker.least)));
}

void BatchScheduler::finished(DeviceId device, std::uint64_t ids, Seconds in_kernel) {
    WorkerState& worker = workers_[device];
    --worker.in_flight;
    worker.rate = real(ids) / (in_kernel + worker.overhead);
    worker.most = fastest_batch_growth * real(ids);
}

}  // namespace chorus
