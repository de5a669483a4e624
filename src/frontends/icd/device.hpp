/// The queries of the one device that the program sees.
#pragma once

#include "frontends/icd/platform.hpp"

namespace chorus::icd {

/// Whether all physical devices are CPUs that work in place. A program that is told so may skip its maps and
/// copies, so every buffer whose address it knows must then be kept current in host memory.
bool has_unified_memory();

}  // namespace chorus::icd
