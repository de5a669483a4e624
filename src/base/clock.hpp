#pragma once

#include "base/units.hpp"

#include <chrono>

namespace chorus {

inline Seconds steady_now() {
    return std::chrono::duration<Seconds>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace chorus
