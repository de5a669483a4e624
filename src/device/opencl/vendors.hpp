#pragma once

#include "device/opencl/api.hpp"

#include <string>
#include <vector>

namespace chorus::opencl {

struct Platform {
    cl_platform_id id;
    Api api;
    std::string library_stamp;  ///< Changes when the driver's file is replaced.
};

/// The drivers' libraries, as the loaders would find them: in /etc/OpenCL/vendors or where
/// `OCL_ICD_VENDORS` says, and in `OCL_ICD_FILENAMES`.
std::vector<std::string> registered_libraries();

/// Loads a driver for good, since none survives being unloaded. Throws if it is no OpenCL driver.
std::vector<Platform> load_platforms(const std::string& library);

}  // namespace chorus::opencl
