#pragma once

#include "analysis/inference.hpp"
#include "engine/launch_request.hpp"
#include "runtime/buffer_state.hpp"

namespace chorus::detail {

/// What a launch touches, and what follows from that.
struct SplitDecision {
    LaunchFootprint footprint;
    Strategy strategy = Strategy::disjoint;
    std::string reason;     ///< Why it is not `disjoint`.
    std::string mistake{};  ///< What the source shows to be wrong with the call, if anything.
    bool overruns = false;  ///< That is a write past the end of a buffer.
};

/// Joins what was declared with what can be inferred of the other buffers. Without declarations the shape may
/// come back with another axis and thicker slices. Throws if a declaration has no meaning for the shape.
SplitDecision build_footprint(const KernelSummary& kernel, std::span<const Operand> operands,
                              const Shape& shape);

}  // namespace chorus::detail
