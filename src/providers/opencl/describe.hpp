/// Asks an OpenCL driver what a device can do.
#pragma once

#include "providers/capabilities.hpp"
#include "providers/opencl/inventory.hpp"

namespace chorus::opencl {

/// `id` is the listed device, or one of its sub-devices.
Capabilities capabilities_of(const ListedDevice& listed, cl_device_id id);

}  // namespace chorus::opencl
