#pragma once

#include "job.hpp"

namespace chorus::bench {

/// `chorus bench analysis`: what it costs to read the examples' programs, and to evaluate their kernels'
/// summaries. Throws if a kernel does not get the strategy that it should.
Json measure_analysis(const Request& request);
std::string describe_analysis(const Json& figures);

}  // namespace chorus::bench
