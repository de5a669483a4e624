#pragma once

#include "runtime/analyzer_client.hpp"

#include <gtest/gtest.h>

namespace chorus::test {

/// The analyzer's summaries of a source, with no build on any device.
inline std::vector<KernelSummary> summaries_of(std::string_view source,
                                               const std::vector<std::string>& build_options = {}) {
    const Options options{.cache = false};
    const opencl::SelectedDevice member = opencl::choose_devices(options).front();
    const auto open = [&] { return std::make_shared<const opencl::Context>(member); };
    const Analysis analysis =
        analyze(make_source(source, "k.cl", build_options), member, open, DiskCache(options));
    EXPECT_EQ(analysis.preprocessor_errors + analysis.parser_errors, "");
    return analysis.kernels;
}

}  // namespace chorus::test
