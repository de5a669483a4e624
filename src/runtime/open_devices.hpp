/// Opens a runtime's devices and measures their links. A device that fails keeps its number, but
/// gets no work. A deferred device is only made ready to open itself.
#pragma once

#include "providers/provider.hpp"

namespace chorus::detail {

struct OpenDevice {
    std::shared_ptr<const DeviceContext> context;  ///< Null if the device did not open.
    std::unique_ptr<Device> device;
    std::string failure;  ///< Why the device did not open.
};

/// Throws if none opens.
std::vector<OpenDevice> open_devices(std::span<const PhysicalDevice> devices, bool traced, const Log& log);

}  // namespace chorus::detail
