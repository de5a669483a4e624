#pragma once

#include "runtime/analyzer_client.hpp"

#include <gtest/gtest.h>

namespace chorus::test {

/// The analyzer's summaries of a source, with no build on any device.
inline std::vector<KernelSummary> summaries_of(std::string_view source,
                                               const std::vector<std::string>& build_options = {}) {
    const Options options{.cache = false};
    const Analysis analysis = analyze(make_source(source, "k.cl", build_options),
                                      enumerate_devices(options).front(), DiskCache(options));
    EXPECT_EQ(analysis.preprocessor_errors + analysis.parser_errors, "");
    return analysis.kernels;
}

}  // namespace chorus::test
