#pragma once

#include "base/disk_cache.hpp"
#include "device/opencl/context.hpp"
#include "footprint/analysis.hpp"
#include "runtime/source.hpp"

#include <memory>

namespace chorus {

/// The analysis of exactly the text that this device would build. It comes from the cache unless the source,
/// a header, the driver or the analyzer has changed. Throws if the analyzer is missing, declines, fails or is
/// too slow.
Analysis analyze(const Source& source, const std::shared_ptr<const opencl::Context>& context,
                 const DiskCache& cache);

}  // namespace chorus
