/// Finds out whether a kernel's use of local memory would be right on any device.
#pragma once

#include <llvm/IR/Function.h>

namespace chorus::analyzer {

/// A simplified kernel that fails this may rely on its work-items running in lockstep. It passes only if
/// - a barrier lies on every path between a load from local memory and a store to it, in either order,
/// - all work-items of a group reach the same barriers, and
/// - the ids alone decide where in local memory each work-item stores.
bool synchronizes_by_barriers(llvm::Function& kernel);

}  // namespace chorus::analyzer
