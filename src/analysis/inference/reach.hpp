/// Turns the linear address of one memory access into the sweeps of bytes that it may touch.
#pragma once

#include "analysis/inference/evaluator.hpp"
#include "analysis/sweep.hpp"

namespace chorus::inference {

/// Bytes that an access may touch.
struct Reach {
    Sweep sweep;
    bool exact = false;  ///< Whenever its guard holds, the access touches all of the sweep.
    UnknownReason unknown_reason = UnknownReason::none;
    bool overruns = false;  ///< The sweep is exact, and a write goes past the end of its argument.
};

/// An access with its address worked out.
struct Addressed {
    Linear address;  ///< From the start of the buffer.
    Bytes size;
    GuardId guard;
    ByteRange limits;  ///< The range of the buffer that the argument covers.
    bool writes;
};

/// Adds what the access may touch: nothing if it never happens, several sweeps if it is split into cases.
void find_reach(Evaluator& evaluator, const Addressed& access, SmallVector<Reach>& reaches);

}  // namespace chorus::inference
