/// Identifies the code that each kernel reaches. Devices whose macros give them different programs can still
/// share a launch if its kernel has the same digest on both.
#pragma once

#include "analysis/summary.hpp"
#include "analyzer/outline.hpp"

#include <clang/AST/ASTContext.h>

namespace chorus::analyzer {

/// Sets each kernel's `code_digest`. The outline and the syntax tree must be of the same text.
void digest_kernels(const clang::ASTContext& context, const Outline& outline,
                    std::vector<KernelSummary>& kernels);

}  // namespace chorus::analyzer
