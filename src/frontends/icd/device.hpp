/// The one device that the program sees, whose properties combine those of all physical devices.
#pragma once

#include "frontends/icd/platform.hpp"

namespace chorus::icd {

const Capabilities& capabilities();

/// Whether all physical devices are zero copy. A program that is told so may skip its maps and copies, so
/// every buffer whose address it knows must then be kept current in host memory.
bool has_unified_memory();

}  // namespace chorus::icd
