#pragma once

#include "frontends/icd/platform.hpp"

namespace chorus::icd {

/// A number that the device reports. It must be one that is combined from the members'.
std::uint64_t device_limit(cl_device_info what);

/// Whether all members compute in the host's memory. A program that is told so may skip its maps and copies,
/// so the buffers whose memory it knows are then shared with the host.
bool has_unified_memory();

}  // namespace chorus::icd
