#pragma once

#include "analysis/summary.hpp"

#include <clang/AST/ASTContext.h>
#include <clang/AST/Decl.h>

#include <vector>

namespace chorus::analyzer {

bool is_kernel(const clang::FunctionDecl& function);

/// Whether the parameter points to global or constant memory.
bool is_buffer(const clang::ParmVarDecl& parameter);

/// One summary for each kernel that the program defines.
std::vector<KernelSummary> summarize_kernels(clang::ASTContext& context);

}  // namespace chorus::analyzer
