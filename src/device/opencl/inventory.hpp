#pragma once

#include "device/opencl/quirks.hpp"
#include "device/opencl/vendors.hpp"

#include <chorus/runtime.hpp>

#include <string>
#include <vector>

namespace chorus::opencl {

/// A device as its driver lists it.
struct Listed {
    Platform platform;
    cl_device_id id = nullptr;
    DeviceInfo info;
    Quirks quirks;
    std::string identity;  ///< All that a build depends on besides its source and options.
};

struct Inventory {
    std::vector<Listed> devices;        ///< Each once; cards first.
    std::vector<std::string> problems;  ///< Drivers that are registered but do not load.
};

/// Found on the first call, which loads every registered driver, and the same ever after.
const Inventory& inventory();

}  // namespace chorus::opencl
