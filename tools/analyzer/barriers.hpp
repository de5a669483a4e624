/// Finds out whether a kernel's use of local memory would be right on any device.
#pragma once

#include <llvm/IR/Function.h>

namespace chorus::analyzer {

/// True only if a barrier lies on every path between a load from local memory and a store to it, in either
/// order. A simplified kernel that fails this may rely on its work-items running in lockstep.
bool has_barriers_between_local_accesses(const llvm::Function& kernel);

}  // namespace chorus::analyzer
