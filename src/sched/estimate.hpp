/// The mean, the variance and the count of some quantity's recent samples. Everything that scheduling learns
/// is one of these.
#pragma once

#include "core/tuning.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace chorus {

struct Estimate {
    double mean = 0;
    double variance = 0;
    unsigned count =
        0;  ///< It stops at `tuning::estimate_window`, from where on the mean is an exponential one.
    double outlier = 0;  ///< The last timing, if it was set aside.

    bool is_known() const { return count > 0; }
    bool is_trusted() const { return count > 1; }

    void distrust() { count = std::min(count, 1U); }

    /// The second sample replaces the first, since a kernel's first launch compiles and finds all of its
    /// inputs new.
    void add(double sample) {
        const double weight = 1.0 / std::clamp(count, 1U, tuning::estimate_window);
        const double deviation = sample - mean;
        mean += weight * deviation;
        variance = (1 - weight) * (variance + weight * deviation * deviation);
        count = std::min(count + 1, tuning::estimate_window);
    }

    /// A positive sample that is far from the mean is set aside, as when a thread was descheduled. If the
    /// next one bears it out, the estimate starts again from there.
    void add_timing(double sample) {
        const double earlier = std::exchange(outlier, 0);
        const bool is_far = std::max(sample, mean) > tuning::outlier_factor * std::min(sample, mean) &&
                            std::abs(sample - mean) > 3 * std::sqrt(variance);
        if (!is_far || count == 0 || (count == 1 && sample < mean)) return add(sample);
        if (earlier == 0 || (earlier > mean) != (sample > mean)) {
            outlier = sample;
        } else {
            *this = {.mean = sample, .count = 2};
        }
    }
};

}  // namespace chorus
