/// MPI and OpenCL as one would write them by hand: equal parts, on each rank's first device.
#pragma once

#include "contest.hpp"
#include "support/inputs.hpp"

#include <mpi.h>

namespace chorus::bench {

/// Spins for a while, and then leaves the core to the kernels between tests.
void wait_gently(std::span<MPI_Request> requests, Seconds spin);

std::unique_ptr<Contestant> heat_on_mpi(const Options& options, std::span<const float> start,
                                        std::size_t width, int steps);
std::unique_ptr<Contestant> nbody_on_mpi(const Options& options, std::span<const example::Float4> start,
                                         float step_time, int steps);

}  // namespace chorus::bench
