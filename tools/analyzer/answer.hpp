#pragma once

#include "analysis/analysis.hpp"

#include <cstdlib>
#include <iostream>

namespace chorus::analyzer {

/// Writes the analysis to standard output, and ends the process from wherever it is.
[[noreturn]] inline void answer_and_exit(const Analysis& analysis) {
    std::_Exit(std::cout << encode(analysis) << std::flush ? 0 : 1);
}

}  // namespace chorus::analyzer
