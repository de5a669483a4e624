/// Runs the chorus-analyze process on a source, answers its questions about a device's macros, and
/// caches the result.
#pragma once

#include "analysis/analysis.hpp"
#include "base/disk_cache.hpp"
#include "providers/provider.hpp"

#include <memory>
#include <stop_token>

namespace chorus {

std::filesystem::path find_analyzer();

/// The analysis of exactly the text that this device would build. It comes from the cache unless the source,
/// a header, the driver or the analyzer has changed. Throws if the analyzer is missing, declines, fails or is
/// too slow. Without a context, the device is opened only if it must be asked about its macros.
Analysis analyze(const Source& source, const PhysicalDevice& device, const DiskCache& cache,
                 std::shared_ptr<const DeviceContext> context = nullptr, const std::stop_token& stop = {});

/// Like `analyze`, but only as far as `Analysis::original`, and only of the first unit.
Analysis preprocess(const Source& source, const PhysicalDevice& device, const DiskCache& cache,
                    std::shared_ptr<const DeviceContext> context, const std::stop_token& stop = {});

}  // namespace chorus
