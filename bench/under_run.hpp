#pragma once

#include "job.hpp"

namespace chorus::bench {

/// Times one unmodified binary natively and under `chorus run`. `flags` are Chorus's options as they were
/// given.
Json measure_under_run(const Request& request, const std::vector<std::string>& flags);
std::string describe_under_run(const Json& figures);

}  // namespace chorus::bench
