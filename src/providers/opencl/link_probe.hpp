/// Measures the latency and bandwidth between the host and a device: briefly for the planner, and at length
/// for a report to the user.
#pragma once

#include "providers/opencl/context.hpp"

namespace chorus::opencl {

/// Bytes per second, each sustained for a moment.
struct LinkSurvey {
    double pageable_up = 0;
    double pageable_down = 0;
    double pinned_up = 0;
    double pinned_down = 0;
    double both_ways = 0;  ///< Up plus down at the same time, from pinned memory.
    double with_all = 0;   ///< Up from pinned memory, while all the other devices do the same.
};

/// Takes about half a second for each device.
std::vector<LinkSurvey> survey_links(std::span<const Context* const> contexts);

}  // namespace chorus::opencl
