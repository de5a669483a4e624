#pragma once

#include "analysis/inference/evaluator.hpp"
#include "analysis/sweep.hpp"

namespace chorus::inference {

/// Bytes that an access may touch.
struct Reach {
    Sweep sweep;
    bool exact = false;  ///< Whenever its guard holds, it touches all of them.
    UnknownReason unknown_reason = UnknownReason::none;
    bool overruns = false;  ///< It is exact, and the access goes on past the end of its argument.
};

/// An access with its address worked out.
struct Addressed {
    Linear address;  ///< From the start of the buffer.
    Bytes size;
    GuardId guard;
    ByteRange limits;  ///< The part of the buffer that the argument is.
    bool writes;
};

/// Adds what the access may touch: nothing if it never happens, and several sweeps if it is best taken case
/// by case.
void find_reach(Evaluator& evaluator, const Addressed& access, SmallVector<Reach>& reaches);

}  // namespace chorus::inference
