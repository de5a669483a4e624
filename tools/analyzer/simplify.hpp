#pragma once

#include <llvm/IR/Function.h>

namespace chorus::analyzer {

/// Inlines all that a kernel calls, and runs the few passes that turn its variables into values and its loops
/// into one form. Heavier ones would hide the idioms, and assume more than the drivers' compilers may. False
/// if it recurses or grows too large.
bool simplify(llvm::Function& kernel);

}  // namespace chorus::analyzer
