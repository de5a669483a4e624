#pragma once

#include "engine/launch_request.hpp"
#include "runtime/negotiated_limits.hpp"
#include "runtime/operand.hpp"
#include "runtime/program_state.hpp"

#include <chorus/kernel.hpp>

#include <memory>
#include <span>

namespace chorus::detail {

/// Checks a call, and settles its shape, whether it may be split, and which devices can run it.
/// Null for an empty range. Throws, with each device's reason, if none can.
std::shared_ptr<const LaunchSpec> build_spec(ProgramState& program, const std::string& kernel,
                                             const Invocation& call, const LaunchRequest& request,
                                             const std::optional<NegotiatedLimits>& negotiated);

}  // namespace chorus::detail
