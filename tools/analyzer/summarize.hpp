#pragma once

#include "analysis/summary.hpp"

#include <clang/AST/ASTContext.h>
#include <clang/AST/Decl.h>

#include <set>
#include <vector>

namespace chorus::analyzer {

/// The answer is the same for each declaration of a function, even a prototype that lacks the word `kernel`.
bool is_kernel(const clang::FunctionDecl& function);

/// Whether the parameter points to global or constant memory.
bool is_buffer(const clang::ParmVarDecl& parameter);

/// The functions whose bodies were blanked because Clang cannot read them, by the offset of the opening
/// brace.
using UnreadableFunctions = std::set<std::size_t>;

/// One summary for each kernel that the program defines.
std::vector<KernelSummary> summarize_kernels(clang::ASTContext& context,
                                             const UnreadableFunctions& unreadable);

}  // namespace chorus::analyzer
