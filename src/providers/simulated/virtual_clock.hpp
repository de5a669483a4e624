#pragma once

#include "base/units.hpp"

#include <set>

namespace chorus {

/// Time that passes only when everyone is waiting, and then jumps to the next thing that happens.
/// An engine on this clock has no threads, so it does the same on every run.
class VirtualClock {
public:
    Seconds now() const { return now_; }
    void wake_at(Seconds time) { wakes_.insert(time); }
    /// The host is busy for so long, and hears of nothing meanwhile.
    void pass(Seconds time) { now_ += time; }

    /// False if nothing more will ever happen.
    bool advance() {
        if (wakes_.empty()) return false;
        now_ = std::max(now_, wakes_.extract(wakes_.begin()).value());
        return true;
    }

private:
    Seconds now_ = 0;
    std::set<Seconds> wakes_;
};

}  // namespace chorus
