#pragma once

#include "analysis/analysis.hpp"
#include "base/disk_cache.hpp"
#include "providers/opencl/context.hpp"
#include "providers/source.hpp"

#include <functional>
#include <memory>

namespace chorus {

std::filesystem::path find_analyzer();

/// The analysis of exactly the text that this device would build. It comes from the cache unless the source,
/// a header, the driver or the analyzer has changed. Throws if the analyzer is missing, declines, fails or is
/// too slow. `open` is called only if the device must be asked about its macros.
Analysis analyze(const Source& source, const opencl::SelectedDevice& member,
                 const std::function<std::shared_ptr<const opencl::Context>()>& open, const DiskCache& cache);

}  // namespace chorus
