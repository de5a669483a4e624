/// Thread coarsening, for kernels whose work-items do so little that starting their groups is a large part of
/// the time. The kernel's body is put in a loop, so that each CUDA block runs several consecutive groups of a
/// one-dimensional launch.
#pragma once

#include "providers/cuda/ptx_translation.hpp"

namespace chorus::cuda {

/// More groups would save little, and would lengthen the end of a launch, when few blocks are left.
inline constexpr unsigned groups_per_coarse_block = 8;

/// A module with that kernel alone. Throws if its work-items may work together, or if it calls a function.
Translation coarsened(const Translation& translation, std::string_view kernel);

}  // namespace chorus::cuda
