#pragma once

#include "base/log.hpp"
#include "providers/device.hpp"
#include "providers/opencl/context.hpp"

#include <chorus/backend.hpp>

namespace chorus::detail {

/// A runtime's devices, once they are open. One that would not open keeps its place, and is never given work.
struct Opened {
    std::vector<std::unique_ptr<Device>> devices;
    std::vector<std::string> failures;                             ///< Empty for each that is open.
    std::vector<std::shared_ptr<const opencl::Context>> contexts;  ///< Of the open OpenCL devices.
};

/// These two throw if no device opens.
Opened open_members(std::span<const opencl::SelectedDevice> members, bool traced, const Log& log);
Opened open_backends(std::span<const std::shared_ptr<Backend>> backends, std::span<const DeviceInfo> infos,
                     const Options& options, const Log& log);

}  // namespace chorus::detail
