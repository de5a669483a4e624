/// The real driver behind the test drivers, which change some of its functions.
#pragma once

#include "providers/cl_headers.hpp"

#include <CL/cl_icd.h>
#include <dlfcn.h>

namespace chorus::test {

inline cl_platform_id pocl_platform() {
    static auto* const platform = [] {
        using Lookup = void* (*)(const char*);
        const auto lookup = reinterpret_cast<Lookup>(
            ::dlsym(::dlopen("libpocl.so.2", RTLD_LAZY), "clGetExtensionFunctionAddress"));
        cl_platform_id found = nullptr;
        reinterpret_cast<decltype(&clGetPlatformIDs)>(lookup("clIcdGetPlatformIDsKHR"))(1, &found, nullptr);
        return found;
    }();
    return platform;
}

inline const cl_icd_dispatch& pocl() {
    return **reinterpret_cast<const cl_icd_dispatch* const*>(pocl_platform());
}

}  // namespace chorus::test
