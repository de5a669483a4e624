#pragma once

#include "frontends/icd/platform.hpp"

namespace chorus::icd {

/// Those of all devices, combined.
const Capabilities& capabilities();

/// Whether all devices compute in the host's memory. A program that is told so may skip its maps and copies,
/// so the buffers whose memory it knows are then shared with the host.
bool has_unified_memory();

}  // namespace chorus::icd
