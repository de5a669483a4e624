/// A runtime's devices once they are open. A device that would not open keeps its number, and never gets
/// work.
#pragma once

#include "providers/provider.hpp"

namespace chorus::detail {

struct OpenDevice {
    std::shared_ptr<const DeviceContext> context;  ///< Null if it would not open.
    std::unique_ptr<Device> device;
    std::string failure;  ///< Why it would not.
};

/// Throws if none opens.
std::vector<OpenDevice> open_devices(std::span<const PhysicalDevice> devices, bool traced, const Log& log);

}  // namespace chorus::detail
