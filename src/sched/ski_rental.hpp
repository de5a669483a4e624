/// The ski-rental rule: pay for a change once the time lost by not making it has reached its price. That
/// never costs more than twice what knowing the future would.
#pragma once

#include <algorithm>
#include "core/tuning.hpp"

namespace chorus {

class SkiRental {
public:
    /// Counts work that took `current` and would have taken `best` after the change. True if the change is
    /// due. Work that would not have gained wears the regret down, as in a CUSUM test, so noise never adds
    /// up.
    bool is_due(Seconds current, Seconds best, Seconds price) {
        const Seconds clearly_better = (1 - tuning::least_gain) * current;
        regret_ = std::max(0.0, regret_ + (best < clearly_better ? current : clearly_better) - best);
        if (regret_ == 0 || regret_ < price) return false;
        regret_ = 0;
        return true;
    }

private:
    Seconds regret_ = 0;
};

}  // namespace chorus
