#include "sched/stream_balancer.hpp"

#include "core/tuning.hpp"

#include <cmath>
#include <utility>

namespace chorus {
namespace {

/// Until a first frame has ended, only the ratios of the guesses mean anything.
constexpr Seconds unmeasured_period = 1;
constexpr Seconds dropped_period = 1e12;

}  // namespace

StreamBalancer::StreamBalancer(std::span<const WorkerConfig> configs, std::size_t stops)
    : stops_(stops), scheduler_(ChunkScheduler::for_stream(configs.size())), periods_(configs.size()) {
    for (const WorkerConfig& config : configs) workers_.push_back({config});
    estimate_periods();
}

void StreamBalancer::restart(Seconds now) {
    for (WorkerState& worker : workers_) {
        worker = {static_cast<const WorkerConfig&>(worker), worker.speed};
        worker.changed_at = now;
    }
    scheduler_ = ChunkScheduler::for_stream(workers_.size());
    last_end_.reset();
    estimate_periods();
}

void StreamBalancer::drop(std::size_t index) {
    if (!std::exchange(workers_[index].speed.dropped, true)) estimate_periods();
}

void StreamBalancer::estimate_periods() {
    const WorkerState* known = nullptr;
    for (const WorkerState& worker : workers_) {
        if (worker.speed.period.count > 0 &&
            (known == nullptr || worker.speed.period.mean < known->speed.period.mean))
            known = &worker;
    }
    const double scale =
        known == nullptr ? unmeasured_period / std::ranges::min(workers_, {}, &WorkerState::compute).compute
                         : known->speed.in_kernels.mean / known->compute;
    for (std::size_t index = 0; index < workers_.size(); ++index) {
        const WorkerState& worker = workers_[index];
        const Seconds guess = std::max(worker.transfer, scale * worker.compute);
        // A first frame pays for compiling and allocating, which must not deny the device a second frame.
        periods_[index] = worker.speed.period.count == 0   ? guess
                          : worker.speed.period.count == 1 ? std::min(guess, worker.speed.period.mean)
                                                           : worker.speed.period.mean;
        periods_[index] = worker.speed.dropped ? dropped_period : std::max(periods_[index], microsecond);
    }

    const Seconds shortest = std::ranges::min(periods_);
    const auto is_slow = [&](Seconds period) { return period > tuning::minor_slowdown * shortest; };
    double rate = 0;
    double slow_rate = 0;
    for (const Seconds period : periods_) {
        rate += 1 / period;
        slow_rate += is_slow(period) ? 1 / period : 0;
    }
    for (std::size_t index = 0; index < workers_.size(); ++index) {
        workers_[index].minor = is_slow(periods_[index]) && slow_rate < tuning::most_minor_rate * rate;
        scheduler_.expect(index, is_suspended(workers_[index]) ? 0 : periods_[index]);
    }
}

bool StreamBalancer::has_room(std::size_t index) const {
    const WorkerState& worker = workers_[index];
    const bool believed = worker.speed.period.is_trusted() || workers_.size() == 1;
    return worker.segments < worker.depth &&
           scheduler_.in_flight(index) < (believed ? worker.depth * stops_ : 1 + worker.speed.period.count);
}

std::optional<StreamBalancer::Assignment> StreamBalancer::by_shares(bool regardless) const {
    const auto next = std::ranges::min_element(
        workers_, {}, [](const WorkerState& worker) { return real(worker.assigned + 1) / worker.share; });
    if (!regardless && next->segments >= 2 * next->depth) return std::nullopt;
    return Assignment{0, static_cast<std::size_t>(next - workers_.begin())};
}

std::optional<StreamBalancer::Assignment> StreamBalancer::by_finish(std::size_t waiting, Seconds now,
                                                                    bool regardless) const {
    std::optional<Assignment> first;
    for (std::size_t index = 0; index < workers_.size(); ++index) {
        if (is_suspended(workers_[index]) || !(regardless || has_room(index))) continue;
        const std::uint64_t position = scheduler_.left_to_others(index, now);
        if (position < (first ? first->position : waiting)) first = {position, index};
    }
    return first;
}

/// A device that gets no frames may have been misjudged, or have become faster.
std::optional<std::size_t> StreamBalancer::due_for_trial(Seconds now) const {
    for (std::size_t index = 0; index < workers_.size(); ++index) {
        const WorkerState& worker = workers_[index];
        if (scheduler_.in_flight(index) == 0 && !is_suspended(worker) &&
            now - worker.changed_at >
                (tuning::periods_before_trial + worker.speed.patience) * periods_[index])
            return index;
    }
    return std::nullopt;
}

std::optional<StreamBalancer::Assignment> StreamBalancer::assign(std::size_t waiting, Seconds now,
                                                                 bool regardless) {
    if (waiting == 0) return std::nullopt;
    const bool fixed = workers_.front().share > 0;
    std::optional<Assignment> next = fixed ? by_shares(regardless) : by_finish(waiting, now, regardless);
    const std::optional<std::size_t> tried = next || fixed ? std::nullopt : due_for_trial(now);
    if (tried) next = Assignment{waiting - 1, *tried};
    if (!next) return std::nullopt;

    WorkerState& worker = workers_[next->worker];
    worker.on_trial = tried.has_value();
    worker.speed.patience = tried ? 2 * worker.speed.patience + tuning::periods_before_trial : 0;
    scheduler_.start(next->worker, 1, now);
    ++worker.assigned;
    segment_began(next->worker, now);
    return next;
}

void StreamBalancer::count_busy_time(WorkerState& worker, Seconds now) {
    if (worker.segments > 0) worker.busy += now - worker.changed_at;
    worker.changed_at = now;
}

void StreamBalancer::segment_began(std::size_t index, Seconds now) {
    count_busy_time(workers_[index], now);
    ++workers_[index].segments;
}

void StreamBalancer::segment_ended(std::size_t index, Seconds now) {
    count_busy_time(workers_[index], now);
    --workers_[index].segments;
}

void StreamBalancer::frame_ended(std::size_t index, Seconds in_kernels, Seconds now) {
    WorkerState& worker = workers_[index];
    Speed& speed = worker.speed;
    count_busy_time(worker, now);
    if (std::exchange(worker.on_trial, false)) {  // the old samples are stale
        speed.period.distrust();
        speed.in_kernels.distrust();
    }
    speed.period.add(std::exchange(worker.busy, 0));
    speed.in_kernels.add(in_kernels);
    scheduler_.finished(index, 1, std::nullopt, now);
    if (last_end_ && std::ranges::any_of(workers_, &WorkerState::minor))
        ab_test_.frame_ended(now - *last_end_, frames_wanted());
    last_end_ = now;
    estimate_periods();
}

std::size_t StreamBalancer::frames_wanted() const {
    const Seconds shortest = std::ranges::min(periods_);
    const auto useful = [&](std::size_t index) {
        return (workers_[index].share > 0 && !workers_[index].speed.dropped) ||
               (!is_suspended(workers_[index]) && shortest / periods_[index] >= tuning::least_gain);
    };
    Seconds reach = 0;
    for (std::size_t index = 0; index < workers_.size(); ++index) {
        if (useful(index)) reach = std::max(reach, tuning::reach_in_periods * periods_[index]);
    }
    std::size_t frames = 1 + stops_;  // one is with the source, and one may be at each stop
    for (std::size_t index = 0; index < workers_.size(); ++index) {
        if (!useful(index)) continue;
        frames +=
            stops_ * std::max<std::size_t>(workers_[index].depth,
                                           static_cast<std::size_t>(std::ceil(reach / periods_[index])));
    }
    return frames;
}

}  // namespace chorus
