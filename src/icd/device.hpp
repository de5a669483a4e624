#pragma once

#include "icd/platform.hpp"

namespace chorus::icd {

/// A number that the device reports. It must be one that is combined from the members'.
std::uint64_t device_limit(cl_device_info what);

}  // namespace chorus::icd
