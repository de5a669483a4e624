#pragma once

#include "trace/record.hpp"

namespace chorus::trace {

/// Translates a device's timestamps to the host's clock.
///
/// OpenCL 1.2 cannot read both clocks at once. But each command ran between two moments that the host knows,
/// which bounds the offset and, against an earlier command, the rate. Both are moved by the least that
/// satisfies the newest bounds, so they settle within the tightest, and follow a clock that drifts or jumps.
class DeviceClock {
public:
    /// The result lies within `bounds`, whatever the stamps are.
    Span to_host(Span stamps, Span bounds);

private:
    struct Sighting {
        Seconds stamp;
        Span bounds;
    };

    void adjust_rate(const Sighting& latest);

    std::optional<Sighting> first_;
    double rate_ = 1;  ///< Host seconds in one of the device's.
    Seconds last_stamp_ = 0;
    Seconds last_time_ = 0;  ///< The same moment on the host's clock.
};

}  // namespace chorus::trace
