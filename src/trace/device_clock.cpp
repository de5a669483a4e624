#include "trace/device_clock.hpp"
#include "core/tuning.hpp"

#include <algorithm>

namespace chorus::trace {

void DeviceClock::adjust_rate(const Sample& latest) {
    const Seconds ticked = latest.stamp - first_->stamp;
    if (ticked <= 0) return;
    const double slowest = (latest.bounds.start - first_->bounds.end) / ticked;
    const double fastest = (latest.bounds.end - first_->bounds.start) / ticked;
    const double rate = std::min(std::max(rate_, slowest), fastest);
    if (rate < tuning::most_skew && rate > 1 / tuning::most_skew) {
        rate_ = rate;
    } else {
        first_ = latest;
    }
}

Span DeviceClock::to_host(Span stamps, Span bounds) {
    const Sample sample{stamps.start, bounds};
    if (!first_) {
        first_ = sample;
        last_stamp_ = stamps.start;
        last_time_ = bounds.end;  // a first command often starts late (compilation), but ends promptly
    }
    adjust_rate(sample);
    const Seconds length = std::clamp(stamps.length() * rate_, 0.0, bounds.length());
    const Seconds foreseen = last_time_ + (stamps.start - last_stamp_) * rate_;
    last_stamp_ = stamps.start;
    last_time_ = std::max(std::min(foreseen, bounds.end - length), bounds.start);
    return {last_time_, std::min(last_time_ + length, bounds.end)};
}

}  // namespace chorus::trace
