#pragma once

#include "analysis/summary.hpp"

#include <llvm/IR/Function.h>

namespace chorus::analyzer {

/// Gives the summary its access program, or the reason why there can be none. The kernel must be simplified.
void find_accesses(llvm::Function& kernel, KernelSummary& summary);

}  // namespace chorus::analyzer
