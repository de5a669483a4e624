#include "frontends/stream/pipeline.hpp"

#include "base/threads.hpp"
#include "core/tuning.hpp"

#include <algorithm>

namespace chorus::detail {
namespace {

bool has_counted(const Chain& chain, const Chain::Segment& segment) {
    return std::ranges::any_of(segment.wanted,
                               [&](std::size_t buffer) { return chain.buffers[buffer].counter.has_value(); });
}

Bytes frame_size(const Chain& chain, std::optional<Role> role = {}) {
    Bytes size = 0;
    for (const Chain::Buffer& buffer : chain.buffers) {
        if (!role || (buffer.role == role && !buffer.counter)) size += buffer.size;
    }
    return size;
}

/// The time of a frame's kernels on each eligible device, by their performance models. Those may come from
/// other work, so they alone cannot make a device seem too slow to be given a frame.
std::vector<Seconds> modelled_times(Engine& engine, const Chain& chain) {
    const std::span<const DeviceTraits> devices = engine.devices();
    std::vector<Seconds> times(devices.size(), 1e-12);
    const auto add = [&](const Chain::Launch& launch) {
        for (const DeviceId device : chain.eligible) {
            const LaunchSpec& spec = launch.alone.empty() ? *launch.request.spec : *launch.alone[device];
            times[device] +=
                spec.profile->model->per_item(devices)[device] * real(spec.footprint->shape.items());
        }
    };
    engine.inspect([&] {
        for (const Chain::Segment& segment : chain.segments) std::ranges::for_each(segment.launches, add);
    });
    for (const DeviceId device : chain.eligible) {
        for (const DeviceId other : chain.eligible) {
            const double nominal_ratio = devices[other].nominal_speed / devices[device].nominal_speed;
            times[device] =
                std::min(times[device], times[other] * std::max(nominal_ratio, 0.5 / tuning::least_gain));
        }
    }
    return times;
}

/// In low-latency mode each frame is split, so one worker stands for all the devices.
StreamBalancer balancer_for(Engine& engine, const Chain& chain, bool low_latency) {
    const std::vector<Seconds> times = modelled_times(engine, chain);
    std::vector<StreamBalancer::WorkerConfig> workers;
    for (const DeviceId index : chain.eligible) {
        const DeviceTraits& device = engine.devices()[index];
        const Seconds up = real(frame_size(chain, Role::input)) / device.link.upload_rate;
        const Seconds down = real(frame_size(chain, Role::output)) / device.link.download_rate;
        workers.push_back({times[index],
                           device.zero_copy  ? 0
                           : device.overlaps ? std::max(up, down)
                                             : up + down,
                           device.overlaps ? tuning::overlapping_depth : tuning::plain_depth,
                           engine.policy().shares.empty() ? 0 : engine.policy().shares[index]});
    }
    if (low_latency) workers.assign(1, {});
    std::size_t stops = 0;
    for (const Chain::Segment& segment : chain.segments) stops += has_counted(chain, segment) ? 2U : 1U;
    return {workers, stops};
}

[[noreturn]] void throw_for_frame(std::uint64_t frame, const std::exception_ptr& failure) {
    try {
        std::rethrow_exception(failure);
    } catch (const std::exception& cause) {
        std::throw_with_nested(FrameError(frame, cause.what()));
    } catch (...) {
        std::throw_with_nested(FrameError(frame, "a stage threw something that is no std::exception"));
    }
}

}  // namespace

/// Counts as one of a frame's unfinished operations until it is notified or destroyed.
class Pipeline::Watcher final : public Observer {
public:
    Watcher(Pipeline& pipeline, FrameInFlight& frame) : pipeline_(&pipeline), frame_(frame) {
        const Lock lock(pipeline.mutex_);
        ++frame.unfinished;
    }
    Watcher(const Watcher&) = delete;
    Watcher& operator=(const Watcher&) = delete;
    ~Watcher() override {
        if (pipeline_ != nullptr) finished({});
    }

    void finished(const Outcome& outcome) override {
        Pipeline& pipeline = *std::exchange(pipeline_, nullptr);
        const Lock lock(pipeline.mutex_);
        for (const DeviceWork& work : outcome.work) frame_.in_kernels += work.busy_seconds;
        if (frame_.error.empty()) frame_.error = outcome.error;
        pipeline.operation_ended(frame_);
    }

private:
    Pipeline* pipeline_;
    FrameInFlight& frame_;
};

Pipeline::Pipeline(Engine& engine, const Chain& chain, const StreamOptions& options)
    : engine_(engine),
      chain_(chain),
      options_(options),
      remembers_(std::ranges::any_of(chain.buffers, &Chain::Buffer::remembered)),
      affordable_(
          std::clamp<Bytes>(physical_memory() / tuning::frame_memory_divisor / (frame_size(chain) + 1),
                            tuning::plain_depth, most_frames)),
      wakes_(sink_station() + 1),
      balancer_(balancer_for(engine, chain, options.low_latency)) {}

StreamReport Pipeline::run(const Stream::Source& source, const Stream::Stage& sink,
                           const std::stop_token& stop) {
    const Seconds start = engine_.now();
    Lock lock(mutex_);
    source_ = &source;
    sink_ = &sink;
    delivered_ = 0;
    end_ = UINT64_MAX;
    failure_ = nullptr;
    stopped_ = false;
    balancer_.restart(start);
    if (remembers_) attempt(0, lock, [&] { last_delivered_ = &take_frame(); });
    lock.unlock();
    {
        const std::stop_callback on_stop(stop, [this] { halt(); });
        engine_.is_simulated() ? serve_in_simulation() : serve_on_threads();
    }
    drain();
    if (failure_ && delivered_ == end_) throw_for_frame(end_, failure_);
    return {delivered_, engine_.now() - start};
}

void Pipeline::halt() {
    const Lock lock(mutex_);
    stopped_ = true;
    wake_all();
}

void Pipeline::serve_on_threads() {
    const auto attend = [this](std::size_t station) {
        for (Lock lock(mutex_); !is_over();) {
            if (!serve(station, lock)) wakes_[station].wait(lock);
        }
    };
    std::vector<std::thread> threads;
    threads.reserve(sink_station());
    try {
        for (std::size_t station = 0; station < sink_station(); ++station) {
            const auto body = [attend, station] { attend(station); };
            // The program's code gets plain threads, without the signal mask and timing of Chorus's own.
            threads.push_back(station == dispatch_station ? start_thread("chorus-stream", body)
                                                          : std::thread(body));
        }
    } catch (const std::system_error&) {
        const Lock lock(mutex_);
        note_failure(0, std::current_exception());
    }
    attend(sink_station());
    for (std::thread& thread : threads) thread.join();
}

void Pipeline::serve_in_simulation() {
    for (Lock lock(mutex_); !is_over();) {
        news_ = false;
        bool served = false;
        for (std::size_t station = 0; station <= sink_station() && !is_over(); ++station)
            served = serve(station, lock) || served;
        if (served) continue;
        lock.unlock();
        engine_.wait_for([this] { return news_; });
        lock.lock();
    }
}

bool Pipeline::serve(std::size_t station, Lock& lock) {
    if (station == source_station) return call_source(lock);
    if (station == dispatch_station) return dispatch(lock);
    return station == sink_station() ? call_sink(lock) : call_stage(station - first_stage_station, lock);
}

void Pipeline::wake(std::size_t station) {
    news_ = true;
    wakes_[station].notify_one();
}

void Pipeline::wake_all() {
    for (std::size_t station = 0; station < wakes_.size(); ++station) wake(station);
}

/// Runs `action` without the lock. False if it threw.
template <class Action>
bool Pipeline::attempt(std::uint64_t frame, Lock& lock, Action action) {
    std::exception_ptr failure;
    lock.unlock();
    try {
        action();
    } catch (...) {
        failure = std::current_exception();
    }
    lock.lock();
    if (failure) note_failure(frame, failure);
    return !failure;
}

/// Earlier frames keep running, so the earliest frame's failure is reported whatever the timing.
void Pipeline::note_failure(std::uint64_t frame, std::exception_ptr failure) {
    if (frame >= end_) return;
    end_ = frame;
    failure_ = std::move(failure);
    wake_all();
}

std::size_t Pipeline::room() const {
    if (options_.most_in_flight != 0) return options_.most_in_flight;
    return options_.low_latency ? tuning::plain_depth : std::min(balancer_.frames_wanted(), affordable_);
}

Pipeline::FrameInFlight* Pipeline::oldest(Phase phase, std::optional<std::size_t> segment) const {
    const auto found = std::ranges::find_if(in_flight_, [&](const FrameInFlight* frame) {
        return frame->phase == phase && frame->segment == segment.value_or(frame->segment) &&
               frame->number < end_;
    });
    return found == in_flight_.end() ? nullptr : *found;
}

bool Pipeline::call_source(Lock& lock) {
    const std::uint64_t number = delivered_ + in_flight_.size();
    if (number >= end_ || in_flight_.size() >= room()) return false;
    const FrameInFlight* const previous = in_flight_.empty() ? last_delivered_ : in_flight_.back();
    FrameInFlight* frame = nullptr;
    bool filled = false;
    attempt(number, lock, [&] {
        frame = &take_frame();
        frame->number = number;
        frame->previous = previous;
        frame->with_source = true;
        auto view = Inside::make<Frame>(*frame);
        const trace::Scope scope(engine_.recorder(), trace::Activity::stage, "source", number);
        filled = (*source_)(view);
        frame->with_source = false;
    });
    if (filled) {
        frame->phase = Phase::waiting;
        frame->segment = 0;
        frame->in_kernels = 0;
        frame->restarts = 0;
        in_flight_.push_back(frame);
        wake(dispatch_station);
    } else if (number < end_) {
        end_ = number;
        wake_all();
    }
    return true;
}

Pipeline::FrameInFlight* Pipeline::assign() {
    const auto is_waiting = [&](const FrameInFlight* frame) {
        return frame->phase == Phase::waiting && frame->number < end_;
    };
    for (std::size_t worker = 0; worker < chain_.eligible.size() && !options_.low_latency; ++worker) {
        if (engine_.has_failed(chain_.eligible[worker])) balancer_.drop(worker);
    }
    auto assigned = balancer_.assign(static_cast<std::size_t>(std::ranges::count_if(in_flight_, is_waiting)),
                                     engine_.now(), failure_ != nullptr);
    if (!assigned) return nullptr;
    FrameInFlight* const frame = *std::ranges::find_if(
        in_flight_, [&](const FrameInFlight* f) { return is_waiting(f) && assigned->position-- == 0; });
    frame->worker = assigned->worker;
    return frame;
}

/// Frames that are under way come before new ones.
bool Pipeline::dispatch(Lock& lock) {
    FrameInFlight* frame = oldest(Phase::counted);
    const bool fetches = frame != nullptr;
    if (frame == nullptr) frame = oldest(Phase::due);
    if (frame != nullptr && !fetches) balancer_.segment_began(frame->worker, engine_.now());
    if (frame == nullptr) frame = assign();
    if (frame == nullptr) return false;

    frame->phase = fetches ? Phase::fetching : Phase::running;
    ++frame->unfinished;
    attempt(frame->number, lock, [&] { fetches ? fetch_counted(*frame) : start_segment(*frame); });
    operation_ended(*frame);
    return true;
}

void Pipeline::start_segment(FrameInFlight& frame) {
    const Chain::Segment& segment = chain_.segments[frame.segment];
    if (frame.segment == 0 && frame.restarts > 0) frame.clear(true);
    for (const Chain::Launch& launch : segment.launches) {
        LaunchRequest request = frame.request_for(launch);
        if (!options_.low_latency) request.device = chain_.eligible[frame.worker];
        if (request.device && !launch.alone.empty()) request.spec = launch.alone[*request.device];
        if (options_.low_latency && launch.run_checked) {
            launch.run_checked(request);
        } else {
            engine_.launch(std::move(request), std::make_unique<Watcher>(*this, frame));
        }
    }
    for (const std::size_t buffer : segment.wanted)
        frame.fetch(chain_.buffers[buffer].counter.value_or(buffer), std::make_unique<Watcher>(*this, frame));
}

void Pipeline::fetch_counted(FrameInFlight& frame) {
    for (const std::size_t buffer : chain_.segments[frame.segment].wanted) {
        if (chain_.buffers[buffer].counter) frame.fetch(buffer, std::make_unique<Watcher>(*this, frame));
    }
}

/// After a device failure, a frame restarts from its inputs, unless a host stage has already seen it.
bool Pipeline::restart(FrameInFlight& frame) {
    std::size_t failed = 0;
    for (DeviceId device = 0; device < engine_.devices().size(); ++device)
        failed += engine_.has_failed(device) ? 1U : 0U;
    if (frame.segment > 0 || !chain_.is_repeatable || !frame.only_inputs_filled || frame.restarts >= failed)
        return false;
    if (frame.phase == Phase::running) balancer_.segment_ended(frame.worker, engine_.now());
    if (frame.phase == Phase::running || chain_.segments.size() > 1)
        balancer_.frame_given_up(frame.worker, engine_.now());
    ++frame.restarts;
    frame.phase = Phase::waiting;
    wake(dispatch_station);
    return true;
}

void Pipeline::operation_ended(FrameInFlight& frame) {
    if (--frame.unfinished > 0) return;
    if (const std::string error = std::exchange(frame.error, {}); !error.empty()) {
        if (restart(frame)) return;
        note_failure(frame.number, std::make_exception_ptr(Error(error)));
    }
    const bool ran = frame.phase == Phase::running;
    if (ran) {
        const Seconds now = engine_.now();
        balancer_.segment_ended(frame.worker, now);
        if (frame.segment + 1 == chain_.segments.size() && frame.number < end_)
            balancer_.frame_ended(frame.worker, frame.in_kernels, now);
        wake(dispatch_station);
        if (in_flight_.size() < room()) wake(source_station);
    }
    frame.phase =
        ran && has_counted(chain_, chain_.segments[frame.segment]) ? Phase::counted : Phase::arrived;
    if (frame.phase == Phase::arrived) wake(first_stage_station + frame.segment);
}

bool Pipeline::call_stage(std::size_t segment, Lock& lock) {
    FrameInFlight* const frame = oldest(Phase::arrived, segment);
    if (frame == nullptr) return false;
    frame->phase = Phase::at_stage;
    const bool done = attempt(frame->number, lock, [&] {
        auto view = Inside::make<Frame>(*frame);
        const trace::Scope scope(engine_.recorder(), trace::Activity::stage,
                                 fmt::format("stage {}", segment + 1), frame->number);
        chain_.segments[segment].stage(view);
    });
    if (done) {
        ++frame->segment;
        frame->phase = Phase::due;
        wake(dispatch_station);
    }
    return true;
}

bool Pipeline::call_sink(Lock& lock) {
    FrameInFlight* const frame = oldest(Phase::arrived, chain_.segments.size() - 1);
    if (frame == nullptr || frame->number != delivered_) return false;
    frame->phase = Phase::at_stage;
    FrameInFlight* const spent = remembers_ ? last_delivered_ : frame;
    const bool received = attempt(frame->number, lock, [&] {
        auto view = Inside::make<Frame>(*frame);
        const trace::Scope scope(engine_.recorder(), trace::Activity::stage, "sink", frame->number);
        (*sink_)(view);
        spent->clear();
    });
    if (!received) return true;
    in_flight_.erase(in_flight_.begin());
    ++delivered_;
    last_delivered_ = remembers_ ? frame : nullptr;
    unused_.push_back(spent);
    is_over() ? wake_all() : wake(source_station);
    return true;
}

/// Call without the lock. Takes the most recently used frame, whose memory is the likeliest to be cached.
Pipeline::FrameInFlight& Pipeline::take_frame() {
    Lock lock(mutex_);
    if (unused_.empty()) {
        lock.unlock();
        auto made = std::make_unique<FrameInFlight>(engine_, chain_);
        lock.lock();
        return *frames_.emplace_back(std::move(made));
    }
    FrameInFlight& frame = *unused_.back();
    unused_.pop_back();
    return frame;
}

/// Waits for the operations of abandoned frames, and resets all frames for the next run.
void Pipeline::drain() {
    engine_.wait_for([this] {
        const Lock lock(mutex_);
        return std::ranges::all_of(in_flight_,
                                   [](const FrameInFlight* frame) { return frame->unfinished == 0; });
    });
    in_flight_.clear();
    unused_.clear();
    last_delivered_ = nullptr;
    for (const std::unique_ptr<FrameInFlight>& frame : frames_) {
        frame->clear();
        frame->with_source = false;
        unused_.push_back(frame.get());
    }
}

}  // namespace chorus::detail
