/// The host's monotonic clock, in seconds.
#pragma once

#include "base/units.hpp"

#include <chrono>

namespace chorus {

/// A stretch of time.
struct Span {
    Seconds start = 0;
    Seconds end = 0;

    Seconds length() const { return end - start; }
};

inline Seconds steady_now() {
    return std::chrono::duration<Seconds>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace chorus
