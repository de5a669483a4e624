#pragma once

#include "providers/opencl/context.hpp"

namespace chorus::opencl {

Link measure_link(const Context& context);

/// Bytes per second, each sustained for a moment.
struct LinkSurvey {
    double pageable_up = 0;
    double pageable_down = 0;
    double pinned_up = 0;
    double pinned_down = 0;
    double both_ways = 0;  ///< Their sum, from pinned memory.
    double with_all = 0;   ///< Up from pinned memory, while all the other devices do the same.
};

/// It takes about half a second a device.
std::vector<LinkSurvey> survey_links(std::span<const Context* const> contexts);

}  // namespace chorus::opencl
