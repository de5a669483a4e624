/// Finds out whether an integrated GPU works on host memory in place. OpenCL lets a driver keep a copy of
/// such memory until it is mapped, and no query tells whether it does.
#pragma once

#include "base/disk_cache.hpp"
#include "providers/opencl/selection.hpp"

namespace chorus::opencl {

/// An integrated GPU's driver makes a copy unless the address and the size are multiples of this.
inline constexpr Bytes shared_cache_line = 64;

/// The first call for a driver opens the device. The answer is then kept in the cache.
bool works_in_place(const SelectedDevice& device, const DiskCache& cache);

}  // namespace chorus::opencl
