#include "providers/opencl/link_probe.hpp"

#include "base/clock.hpp"
#include "core/tuning.hpp"

#include <algorithm>
#include <cstring>
#include <deque>

namespace chorus::opencl {
namespace {

/// One direction of the link, with a queue and memory of its own.
class Direction {
public:
    Direction(const Context& context, bool upload, Bytes size, bool pinned)
        : api_(context.api()),
          upload_(upload),
          size_(size),
          host_(pinned ? context.allocate_pinned(size) : nullptr),
          buffer_(context.create_buffer(size)),
          queue_(context.create_queue()) {
        if (!host_) host_ = allocate_pageable(size);
        std::memset(host_.get(), 0, size);
    }

    Direction(const Direction&) = delete;
    Direction& operator=(const Direction&) = delete;
    ~Direction() { finish(api_, queue_.get()); }

    void start(Bytes size, int commands = 1) const {
        const auto enqueue = [&](auto function) {
            return function(queue_.get(), buffer_.get(), CL_FALSE, 0, size, host_.get(), 0, nullptr, nullptr);
        };
        for (int command = 0; command < commands; ++command) {
            check(upload_ ? enqueue(api_.clEnqueueWriteBuffer) : enqueue(api_.clEnqueueReadBuffer),
                  "a first copy");
        }
    }

    /// The best time of a few attempts, while `opposite`, if given, copies half as much the other way.
    Seconds time(Bytes size, int commands = 1, const Direction* opposite = nullptr) const {
        Seconds best = 1;
        for (int attempt = 0; attempt < tuning::link_probe_attempts; ++attempt) {
            const Seconds begin = steady_now();
            start(size, commands);
            if (opposite != nullptr) {
                api_.clFlush(queue_.get());
                opposite->start(size / 2 + 1);
                api_.clFlush(opposite->queue_.get());
            }
            check(opposite != nullptr ? finish(api_, queue_.get()) : api_.clFinish(queue_.get()),
                  "a first copy");
            best = std::min(best, steady_now() - begin);
            if (opposite != nullptr) finish(api_, opposite->queue_.get());
        }
        return best;
    }

    /// Copies all its bytes again and again.
    double rate_until(Seconds end) const {
        const Seconds begin = steady_now();
        Bytes moved = 0;
        do {
            start(size_);
            check(api_.clFinish(queue_.get()), "a copy");
            moved += size_;
        } while (steady_now() < end);
        return real(moved) / (steady_now() - begin);
    }

private:
    const Api& api_;
    bool upload_;
    Bytes size_;
    HostMemory host_;
    Handle<cl_mem> buffer_;
    Handle<cl_command_queue> queue_;
};

Bytes room_for_a_probe(const DeviceTraits& traits) {
    return std::clamp<Bytes>(traits.memory.capacity / 2, 1, traits.memory.largest_block);
}

struct Traffic {
    const Context* context;
    bool upload;
    bool pinned = true;
};

/// The rate of each stream while all of them run at once.
std::vector<double> sustained_rates(const std::vector<Traffic>& streams) {
    std::deque<Direction> directions;
    for (const auto& [context, upload, pinned] : streams) {
        const Bytes size = std::min(32 * mebibyte, room_for_a_probe(context->device().traits));
        directions.emplace_back(*context, upload, size, pinned).rate_until(0);  // the first copy allocates
    }
    std::vector<double> rates(streams.size());
    const Seconds end = steady_now() + tuning::link_survey_time;
    in_parallel(rates.size(), [&](std::size_t index) { rates[index] = directions[index].rate_until(end); });
    return rates;
}

}  // namespace

std::vector<LinkSurvey> survey_links(std::span<const Context* const> contexts) {
    std::vector<Traffic> all_uploads;
    for (const Context* context : contexts) all_uploads.push_back({context, true});
    const std::vector<double> together = sustained_rates(all_uploads);

    std::vector<LinkSurvey> surveys;
    for (const Context* context : contexts) {
        const auto alone = [&](bool upload, bool pinned) {
            return sustained_rates({{context, upload, pinned}})[0];
        };
        const std::vector<double> both = sustained_rates({{context, true}, {context, false}});
        surveys.push_back({alone(true, false), alone(false, false), alone(true, true), alone(false, true),
                           both[0] + both[1], together[surveys.size()]});
    }
    return surveys;
}

Link Context::measure_link() const {
    const DeviceTraits& traits = device_.traits;
    const Bytes size =
        std::min(traits.memory.needs_pinned ? tuning::link_probe_size : mebibyte, room_for_a_probe(traits));
    const Direction up(*this, true, size, traits.memory.needs_pinned);
    const Direction down(*this, false, size, traits.memory.needs_pinned);

    Link link;
    link.round_trip = up.time(1);
    link.command = up.time(1, tuning::link_probe_commands) / tuning::link_probe_commands;
    // In a pipeline both directions are busy, and slow each other.
    const auto rate = [&](const Direction& direction, const Direction& opposite) {
        const Seconds time = direction.time(size, 1, traits.overlaps ? &opposite : nullptr);
        return real(size) / std::max(time - link.round_trip, microsecond);
    };
    link.upload_rate = rate(up, down);
    link.download_rate = rate(down, up);
    link.round_trip += tuning::worker_latency;  // a worker sees the completion first, and passes it on
    return link;
}

}  // namespace chorus::opencl
