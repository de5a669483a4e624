#pragma once

#include "analysis/summary.hpp"
#include "analyzer/frontend.hpp"

namespace chorus::analyzer {

/// Compiles a program that is known to parse, and gives each of its summaries an access program or a reason.
void read_kernels(Input input, const std::vector<std::string>& compiler_options,
                  std::vector<KernelSummary>& kernels);

}  // namespace chorus::analyzer
