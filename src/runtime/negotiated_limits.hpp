#pragma once

#include "core/local_size.hpp"
#include "runtime/program_state.hpp"

namespace chorus::detail {

/// What the devices of all ranks make of one kernel. With it, each rank alone finds the same shape and
/// footprint for any launch.
struct NegotiatedLimits {
    GroupLimits limits{UINT64_MAX, {UINT64_MAX, UINT64_MAX, UINT64_MAX}};
    WorkGroupHints hints{};
    std::uint64_t text_hash = 0;  ///< A hash of the text that the devices build.
    bool is_alike = true;         ///< All devices read the kernel alike, and have rewritten it.
};

/// All ranks call it together, at the kernel's first launch.
NegotiatedLimits negotiate_limits(cluster::Team& team, ProgramState& program, const std::string& kernel);

}  // namespace chorus::detail
