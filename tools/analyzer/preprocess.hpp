#pragma once

#include "analysis/analysis.hpp"

namespace chorus::analyzer {

/// Fills in the analysis up to `original`: the source with its headers and its own macros expanded.
///
/// Nothing is predefined but what the device has answered. The language's own macros, such as FLT_MAX, stay
/// in the text for each device's compiler to expand in its own way.
void preprocess(const AnalysisRequest& request, Analysis& analysis);

}  // namespace chorus::analyzer
