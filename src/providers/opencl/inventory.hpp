/// Lists the devices of the machine's OpenCL drivers, each card once, before any is selected or opened.
#pragma once

#include "providers/opencl/quirks.hpp"
#include "providers/opencl/vendors.hpp"

#include <chorus/runtime.hpp>

#include <string>
#include <vector>

namespace chorus::opencl {

/// A device as its driver lists it.
struct ListedDevice {
    Platform platform;
    cl_device_id id = nullptr;
    DeviceInfo info;
    Quirks quirks;
    std::string driver_name;  ///< CL_DEVICE_NAME, which for AMD is only the chip's.
    std::uint32_t vendor_id = 0;
    bool lacks_pci_domain = false;  ///< The domain in `info.pci_address` is a guess.
    std::string identity;           ///< All that a build depends on besides its source and options.
};

struct Inventory {
    std::vector<ListedDevice> devices;  ///< Each once; cards first.
    std::vector<std::string> problems;  ///< Drivers that are registered but do not load.
    std::vector<std::string> excluded;  ///< The libraries that were not loaded.
};

/// Loads every registered driver that this `--devices` list does not exclude by name. The result is cached
/// for the life of the process.
const Inventory& inventory(std::string_view selector);

}  // namespace chorus::opencl
