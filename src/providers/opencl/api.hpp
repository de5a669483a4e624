/// The table of a vendor's OpenCL entry points, with helpers for handles, errors and queries. Chorus
/// bypasses the ICD loader, which cannot be entered from one of its own drivers, and which loads
/// even unwanted vendors.
#pragma once

#include "providers/cl_headers.hpp"

#include <algorithm>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

// clang-format off
#define CHORUS_OPENCL_FUNCTIONS(X)                                                                     \
    X(clGetPlatformInfo) X(clGetDeviceIDs) X(clGetDeviceInfo) X(clEnqueueMarkerWithWaitList)                    \
    X(clCreateContext) X(clReleaseContext) X(clCreateCommandQueue) X(clReleaseCommandQueue)            \
    X(clCreateBuffer) X(clReleaseMemObject) X(clEnqueueMapBuffer) X(clEnqueueUnmapMemObject)           \
    X(clEnqueueReadBuffer) X(clEnqueueWriteBuffer) X(clEnqueueCopyBuffer) X(clEnqueueFillBuffer)       \
    X(clCreateProgramWithSource) X(clCreateProgramWithBinary) X(clBuildProgram) X(clGetProgramInfo)    \
    X(clGetProgramBuildInfo) X(clReleaseProgram) X(clCreateKernel) X(clGetKernelInfo)                  \
    X(clGetKernelArgInfo) X(clGetKernelWorkGroupInfo) X(clSetKernelArg) X(clReleaseKernel)             \
    X(clEnqueueNDRangeKernel) X(clFlush) X(clFinish) X(clWaitForEvents) X(clGetEventInfo)              \
    X(clGetEventProfilingInfo) X(clSetEventCallback) X(clReleaseEvent)                                 \
    X(clEnqueueReadBufferRect) X(clEnqueueWriteBufferRect) X(clEnqueueCopyBufferRect)                  \
    X(clEnqueueCopyImage) X(clCreateSubBuffer) X(clCreateImage) X(clGetSupportedImageFormats) X(clCreateSampler) \
    X(clReleaseSampler) X(clEnqueueCopyBufferToImage) X(clEnqueueCopyImageToBuffer) X(clCompileProgram) \
    X(clLinkProgram) X(clGetExtensionFunctionAddressForPlatform)
/// These are null if the driver lacks them.
#define CHORUS_OPTIONAL_OPENCL_FUNCTIONS(X) X(clCreateSubDevices) X(clGetKernelSubGroupInfo)
// clang-format on

namespace chorus::opencl {

struct Api {
#define CHORUS_DECLARE(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
    CHORUS_OPENCL_FUNCTIONS(CHORUS_DECLARE)
    CHORUS_OPTIONAL_OPENCL_FUNCTIONS(CHORUS_DECLARE)
#undef CHORUS_DECLARE
};

template <class Object>
struct Releaser {
    cl_int(CL_API_CALL* release)(Object) = nullptr;
    void operator()(Object object) const { release(object); }
};

template <class Object>
using Handle = std::unique_ptr<std::remove_pointer_t<Object>, Releaser<Object>>;

std::string error_name(cl_int status);

/// Throws an error that names `action` and the status, unless that is success.
void check(cl_int status, std::string_view action);

/// Waits for all of the queue's commands. Rusticl's clFinish alone returns early after a clFlush.
cl_int finish(const Api& api, cl_command_queue queue) noexcept;

/// Calls one of the functions that return a new object and put their status in the last argument.
template <class Object, class Create, class... Args>
Handle<Object> create(std::string_view action, cl_int(CL_API_CALL* release)(Object), Create function,
                      Args... args) {
    cl_int status = CL_SUCCESS;
    Handle<Object> object(function(args..., &status), {release});
    check(status, action);
    return object;
}

/// Asks a clGet...Info function for a value. What the driver does not know comes back as zero or empty.
template <class Value, class Query, class... Keys>
Value query(Query function, Keys... keys) {
    Value value{};
    if constexpr (std::is_trivially_copyable_v<Value>) {
        if (function(keys..., sizeof value, &value, nullptr) != CL_SUCCESS) return {};
    } else {
        std::size_t size = 0;
        if (function(keys..., 0, nullptr, &size) != CL_SUCCESS) return {};
        value.resize(size / sizeof(typename Value::value_type));
        if (function(keys..., size, value.data(), nullptr) != CL_SUCCESS) return {};
        if constexpr (std::is_same_v<Value, std::string>)
            value.resize(std::min(value.size(), value.find('\0')));
    }
    return value;
}

}  // namespace chorus::opencl
