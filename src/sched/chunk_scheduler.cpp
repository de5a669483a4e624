#include "sched/chunk_scheduler.hpp"
#include "core/tuning.hpp"

#include <cmath>
#include <limits>
#include <utility>

namespace chorus {
namespace {

constexpr Seconds never = std::numeric_limits<Seconds>::infinity();

std::uint64_t whole_slices(double slices) {
    return static_cast<std::uint64_t>(std::clamp(slices, 0.0, 1e18));
}

}  // namespace

ChunkScheduler::ChunkScheduler(std::span<const WorkerConfig> configs, bool adaptive, bool even)
    : adaptive_(adaptive), even_(even) {
    for (const WorkerConfig& config : configs) {
        WorkerState& worker = workers_.emplace_back(WorkerState{config});
        worker.shortest = std::max(config.shortest, config.busy);
        if (config.borders_last) {
            worker.own = {config.own.begin + std::exchange(worker.lower_border, 0),
                          config.own.end - std::exchange(worker.upper_border, 0)};
            worker.deferred = {{config.own.begin, worker.own.begin}, {worker.own.end, config.own.end}};
        }
        total_ += config.own.size();
    }
    unassigned_ = total_;
}

ChunkScheduler ChunkScheduler::for_long_job(std::span<const DeviceTraits> devices, std::uint64_t group,
                                            Seconds slice_time) {
    std::vector<WorkerConfig> configs(devices.size());
    for (DeviceId device = 0; device < devices.size(); ++device) {
        WorkerConfig& config = configs[device];
        config.device_class = device;
        config.busy = config.efficient = round_up(devices[device].least_items(group), group);
        config.overhead = tuning::round_trips_per_batch * devices[device].link.round_trip;
        config.usual =
            slice_time > 0 ? tuning::batch_part_of_slice_time * slice_time : tuning::unbounded_batch;
    }
    return {configs, true, true};
}

ChunkScheduler ChunkScheduler::for_stream(std::size_t workers) {
    return {std::vector<WorkerConfig>(workers), false, true};
}

Seconds ChunkScheduler::per_slice(const WorkerState& worker, Seconds compute) {
    return worker.overlaps ? std::max(compute, worker.transfer) : compute + worker.transfer;
}

Seconds ChunkScheduler::duration(const WorkerState& worker, std::uint64_t slices, Seconds per_slice) {
    return slices == 0 ? 0
                       : worker.overhead + (worker.has_assigned ? 0 : worker.setup) +
                             real(std::max(slices, worker.busy)) * per_slice;
}

/// The longer overdue work has taken, the longer it is likely to go on.
Seconds ChunkScheduler::free_in(const WorkerState& worker, Seconds now) {
    if (worker.in_flight == 0) return 0;
    const Seconds running = now - worker.since;
    return std::max(duration(worker, worker.slices_in_flight, per_slice(worker, worker.compute)) - running,
                    running / tuning::overdue_divisor);
}

Seconds ChunkScheduler::done_in(const WorkerState& worker, Seconds now) {
    if (worker.compute == 0) return never;
    return free_in(worker, now) + duration(worker, worker.own.size(), per_slice(worker, worker.compute));
}

/// Slices per second. Uneven work pools a device class, since a device that seems faster was only lucky.
double ChunkScheduler::speed(const WorkerState& worker) const {
    double slices = 0;
    Seconds seconds = 0;
    for (const WorkerState& other : workers_) {
        if (other.device_class != worker.device_class || other.compute == 0) continue;
        slices += other.timed_slices + 1;
        seconds += other.timed_seconds + other.compute;
    }
    if (seconds == 0) return 0;
    return 1 / per_slice(worker, even_ && worker.compute > 0 ? worker.compute : seconds / slices);
}

/// The thief's time per stolen slice: the victim's own time, scaled by their speeds, plus moving the data.
Seconds ChunkScheduler::per_slice_of(const WorkerState& thief, const WorkerState& victim) const {
    const Seconds own = victim.compute == 0
                            ? 1 / speed(thief)
                            : per_slice(victim, victim.compute) * speed(victim) / speed(thief);
    return own + thief.steal_cost + victim.steal_cost;
}

bool ChunkScheduler::steal(WorkerState& thief, Seconds now) {
    if (thief.compute == 0) return false;
    WorkerState* victim = nullptr;
    for (WorkerState& worker : workers_) {
        if (worker.own.empty() || !worker.has_assigned) continue;
        if (victim == nullptr || done_in(worker, now) > done_in(*victim, now)) victim = &worker;
    }
    if (victim == nullptr) return false;

    const std::uint64_t left = victim->own.size();
    std::uint64_t slices = divide_up(left, 2);
    if (victim->compute > 0) {
        const Seconds cost = per_slice_of(thief, *victim);
        const Seconds lead = done_in(*victim, now) - free_in(thief, now);
        const double level = (lead - thief.overhead - (thief.has_assigned ? 0 : thief.setup)) /
                             (cost + per_slice(*victim, victim->compute));
        slices = std::min(left, std::max(thief.busy, whole_slices(std::ceil(level))));
        if (duration(thief, slices, cost) >= lead) slices = std::min(left, whole_slices(level));
        if (slices == 0 || duration(thief, slices, cost) >= lead) return false;
    }
    thief.own = {victim->own.end - slices, victim->own.end};
    thief.assigned_from_share = 0;
    victim->own.end -= slices;
    return true;
}

bool ChunkScheduler::better_left_to_another(const WorkerState& worker, std::uint64_t slices,
                                            Seconds now) const {
    // With nothing in flight, no completion would prompt another offer, so the owner must go on.
    if (!worker.has_assigned || in_flight_ == 0) return false;
    const Seconds mine = free_in(worker, now) + duration(worker, slices, per_slice(worker, worker.compute));
    return std::any_of(workers_.begin(), workers_.end(), [&](const WorkerState& other) {
        return &other != &worker && other.compute > 0 &&
               done_in(other, now) + duration(other, worker.own.size(), per_slice_of(other, worker)) < mine;
    });
}

/// A tie goes to the worker that asks, so for some worker the answer is always 0.
std::uint64_t ChunkScheduler::left_to_others(std::size_t index, Seconds now) const {
    const WorkerState& worker = workers_[index];
    const Seconds mine = free_in(worker, now) + worker.compute;
    double slices = 0;
    for (const WorkerState& other : workers_) {
        const Seconds first = free_in(other, now) + other.compute;
        if (other.compute > 0 && first < mine) slices += std::ceil((mine - first) / other.compute);
    }
    return whole_slices(slices);
}

std::uint64_t ChunkScheduler::smallest_size(const WorkerState& worker) const {
    if (!adaptive_) return worker.shortest;
    const std::uint64_t for_balance = total_ / (tuning::least_chunks_per_device * workers_.size());
    if (!worker.chunks_overlap) return std::max(worker.busy, std::min(worker.efficient, for_balance));
    // Chunks that run at once shrink towards the end, until they fill the device only together.
    const bool is_near_end = unassigned_ <= 2 * workers_.size() * worker.depth * worker.efficient;
    return std::max(worker.busy, worker.efficient / (is_near_end ? worker.depth : 1));
}

std::uint64_t ChunkScheduler::guided_size(const WorkerState& worker, Seconds now) const {
    const Seconds cost = per_slice(worker, worker.compute);
    if (workers_.size() == 1) return whole_slices(worker.usual / cost);
    double total_speed = 0;
    double slices_ahead = real(unassigned_);
    for (const WorkerState& other : workers_) {
        const double its_speed = other.compute == 0 ? speed(worker) : speed(other);
        total_speed += its_speed;
        if (other.compute > 0) slices_ahead += free_in(other, now) * its_speed;
    }
    const Seconds time_left = slices_ahead / total_speed - free_in(worker, now);
    const Seconds least = tuning::overheads_per_chunk * worker.overhead;
    const double by_time = std::min(std::max(time_left / tuning::chunks_of_rest, least), worker.usual) / cost;
    if (even_) return whole_slices(by_time);

    // The next slices may cost far more than the last, so counts of slices bound a chunk as well as times do.
    const double share = speed(worker) / total_speed;
    const double fine = real(total_) * share / tuning::uneven_chunks_per_share;
    const double by_count = std::max(real(unassigned_) * share / tuning::chunks_of_rest, least / cost);
    // Cheap slices go in larger chunks, which last long enough to hide their overhead.
    const double by_cost = std::max(least / cost, fine / speed(worker) / cost);
    return whole_slices(std::min({by_time, by_count, by_cost, std::clamp(least / cost, fine, 2 * fine)}));
}

/// 0 means that the worker is to wait. A work-item may take any time, so an untimed worker's first chunk just
/// fills the device. A small chunk predicts little, so sizes then grow by steps.
std::uint64_t ChunkScheduler::next_size(const WorkerState& worker, Seconds now) const {
    const bool is_bounded = worker.longest > 0;
    if (!adaptive_ && !is_bounded) return worker.own.size();
    const std::uint64_t smallest = smallest_size(worker);
    if (worker.compute == 0 && worker.in_flight > 0) return 0;
    if (worker.compute == 0) return is_bounded ? std::min(smallest, worker.shortest) : smallest;

    std::uint64_t size = adaptive_ ? guided_size(worker, now) : UINT64_MAX;
    size = std::max(smallest, round_down(size, worker.busy));
    if (is_bounded)
        size =
            std::min(size, std::max(worker.shortest,
                                    round_down(whole_slices(worker.longest / worker.compute), worker.busy)));
    const std::uint64_t trusted = std::max(
        {smallest, worker.efficient, saturating_multiply(worker.largest_timed, tuning::chunk_growth)});
    if (!worker.measured_before && std::min({size, worker.own.size(), worker.most}) > trusted) {
        if (worker.in_flight >= tuning::plain_depth) return 0;
        size = round_down(trusted, worker.busy);
    }
    return adaptive_ && better_left_to_another(worker, std::min({size, worker.own.size(), worker.most}), now)
               ? 0
               : size;
}

std::uint64_t ChunkScheduler::take(std::size_t index, std::uint64_t left, Seconds now) {
    WorkerState& worker = workers_[index];
    total_ = unassigned_ = left;
    worker.own = {0, left};
    const std::uint64_t count = worker.in_flight < worker.depth ? std::min(left, next_size(worker, now)) : 0;
    if (count > 0) assign(index, {0, count}, now);
    worker.own = {};
    return count;
}

/// The time is endless in effect, yet sums and products of it stay finite.
void ChunkScheduler::drop(std::size_t index) {
    workers_[index].compute = std::numeric_limits<float>::max();
}

std::optional<SliceRange> ChunkScheduler::offer(std::size_t index, Seconds now) {
    WorkerState& worker = workers_[index];
    if (worker.in_flight >= worker.depth) return std::nullopt;
    for (; worker.own.empty() && !worker.deferred.empty(); worker.deferred.pop_back())
        worker.own = worker.deferred.back();
    if (worker.own.empty() && !(adaptive_ && steal(worker, now))) return std::nullopt;

    const SliceRange own = worker.own;
    if (const std::uint64_t border = std::exchange(worker.lower_border, 0))
        return SliceRange{own.begin, own.begin + border};
    if (const std::uint64_t border = std::exchange(worker.upper_border, 0))
        return SliceRange{own.end - border, own.end};

    std::uint64_t size = next_size(worker, now);
    if (size == 0) return std::nullopt;
    if (own.size() < size + std::min(worker.efficient / 2, size / 4 + 1))
        size = own.size();  // a tiny remainder is not worth a chunk
    // The first chunk's upload and the last chunk's download overlap nothing, so those chunks are small.
    const std::uint64_t tapered = std::max(worker.efficient, worker.most / tuning::taper_divisor);
    if (worker.tapers && own.size() < 2 * worker.most && own.size() > std::max(2 * worker.efficient, tapered))
        size = std::min(size, divide_up(own.size(), 2));
    if (worker.tapers) size = std::min(size, worker.assigned_from_share + tapered);
    return SliceRange{own.begin, own.begin + std::min({size, own.size(), worker.most})};
}

void ChunkScheduler::assign(std::size_t index, SliceRange slices, Seconds now) {
    WorkerState& worker = workers_[index];
    if (slices.begin == worker.own.begin) {
        worker.own.begin = slices.end;
    } else {
        worker.own.end = slices.begin;
    }
    worker.assigned_from_share += slices.size();
    unassigned_ -= slices.size();
    start(index, slices.size(), now);
}

void ChunkScheduler::start(std::size_t index, std::uint64_t slices, Seconds now) {
    WorkerState& worker = workers_[index];
    if (worker.in_flight++ == 0) worker.since = now;
    worker.slices_in_flight += slices;
    worker.has_assigned = true;
    ++in_flight_;
}

void ChunkScheduler::skip(std::size_t index, SliceRange slices) {
    workers_[index].own.begin = slices.end;
    unassigned_ -= slices.size();
}

void ChunkScheduler::finished(std::size_t index, std::uint64_t slices, std::optional<Seconds> compute,
                              Seconds now) {
    WorkerState& worker = workers_[index];
    --in_flight_;
    --worker.in_flight;
    worker.slices_in_flight -= slices;
    const Seconds on_host = now - std::exchange(worker.since, now);
    // Without usable stamps, the host's clock still bounds the time of a chunk that ran alone.
    if (!compute && worker.timed_chunks < 2 && worker.in_flight == 0 && (adaptive_ || worker.longest > 0))
        compute = on_host;
    if (!compute) return;

    worker.largest_timed = std::max(worker.largest_timed, slices);
    const double counted = real(std::max(slices, worker.busy));
    const Seconds latest =
        std::max(*compute + worker.previous_seconds, 1e-9) / (counted + worker.previous_slices);
    if (worker.chunks_overlap && worker.in_flight > 0)
        std::tie(worker.previous_slices, worker.previous_seconds) = std::pair(counted, *compute);
    if (++worker.timed_chunks == 2 && !worker.measured_before &&
        worker.compute > tuning::even_spread * latest)
        worker.timed_slices = worker.timed_seconds = worker.cost_squares = 0;  // the first chunk compiled
    worker.timed_slices += counted;
    worker.timed_seconds += latest * counted;
    worker.compute = latest;

    worker.cost_squares += latest * latest * counted;
    for (WorkerState& idle : workers_) {
        if (!idle.has_assigned && idle.own.empty() && idle.guess > 0)
            idle.compute = worker.compute * idle.guess / worker.guess;
    }
}

/// Uses the variance of slice costs within a device class, which one slow chunk among many barely raises.
std::optional<bool> ChunkScheduler::seemed_even() const {
    std::optional<bool> even;
    for (const WorkerState& worker : workers_) {
        WorkerState sum;
        bool has_gradient = false;
        for (const WorkerState& other : workers_) {
            if (other.device_class != worker.device_class) continue;
            sum.timed_chunks += other.timed_chunks;
            sum.timed_slices += other.timed_slices;
            sum.timed_seconds += other.timed_seconds;
            sum.cost_squares += other.cost_squares;
            // Large chunks average a gradient away, but it still shows between the devices.
            has_gradient |= other.timed_chunks > 1 && worker.timed_chunks > 1 &&
                            other.timed_seconds * worker.timed_slices >
                                tuning::even_spread * worker.timed_seconds * other.timed_slices;
        }
        if (sum.timed_chunks < tuning::least_timings ||
            sum.timed_seconds < 2 * worker.overhead * sum.timed_chunks)
            continue;
        const double variance =
            sum.cost_squares * sum.timed_slices / (sum.timed_seconds * sum.timed_seconds) - 1;
        even = even.value_or(true) && !has_gradient && variance < tuning::even_variance;
    }
    return even;
}

}  // namespace chorus
