/// Translates a device's timestamps to the host's clock.
///
/// OpenCL 1.2 cannot read both clocks at once. But each command ran between two known host times, which bound
/// the clocks' offset and, with an earlier command, their rate. Each estimate moves by the least that
/// satisfies the newest bounds, so it converges within the tightest ones and follows drift and jumps.
#pragma once

#include "trace/record.hpp"

namespace chorus::trace {

class DeviceClock {
public:
    /// The result lies within `bounds`, whatever the stamps are.
    Span to_host(Span stamps, Span bounds);

private:
    struct Sample {
        Seconds stamp;
        Span bounds;
    };

    void adjust_rate(const Sample& latest);

    std::optional<Sample> first_;
    double rate_ = 1;  ///< Host seconds per device second.
    Seconds last_stamp_ = 0;
    Seconds last_time_ = 0;  ///< The same moment on the host's clock.
};

}  // namespace chorus::trace
