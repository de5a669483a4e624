#pragma once

#include "job.hpp"

namespace chorus::bench {

/// Times the job on all ranks, on the first alone, and against hand-written MPI. Throws on a wrong result.
Json measure_on_cluster(const std::string& name, Job& job, const Request& request);
std::string describe_on_cluster(const Json& figures);

/// `chorus bench planning`: what one rank of many spends on planning a step. It needs no MPI, and no device.
Json measure_planning(const Request& request);
std::string describe_planning(const Json& figures);

}  // namespace chorus::bench
