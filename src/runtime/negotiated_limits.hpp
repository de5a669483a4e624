/// One kernel's work-group limits over the devices of all ranks. They are agreed once, so that each rank then
/// finds the same shape and footprint for any launch without communicating.
#pragma once

#include "core/local_size.hpp"
#include "runtime/program_state.hpp"

namespace chorus::detail {

struct NegotiatedLimits {
    GroupLimits limits{UINT64_MAX, {UINT64_MAX, UINT64_MAX, UINT64_MAX}};
    WorkGroupHints hints{};
    std::uint64_t text_hash = 0;  ///< A hash of the text that the devices build.
    bool is_alike = true;         ///< All devices build the same text, and have rewritten it.
};

/// All ranks call it together, at the kernel's first launch.
NegotiatedLimits negotiate_limits(cluster::Team& team, ProgramState& program, const std::string& kernel);

}  // namespace chorus::detail
