#include "faulty_driver.hpp"

#include "support/wrapped_pocl.hpp"

#include <array>
#include <atomic>
#include <chrono>
#include <cstring>
#include <thread>

namespace chorus::test::faulty {
namespace {

std::atomic<Fault> kind;
std::atomic<std::int64_t> calls_left = 0;
std::atomic<bool> struck = false;
std::atomic<unsigned> releases = 0;
std::atomic<bool> refuses_upload = false;
std::atomic<unsigned> misdating_period = 0;
std::atomic<std::uint64_t> first_launch_items = 0;
std::atomic<unsigned> binaries = 0;

/// True if this call is to fail.
bool strikes(bool may_hang = true) {
    const unsigned released = releases;
    if (--calls_left != 0) return false;
    struck = true;
    if (kind == Fault::blocks) std::this_thread::sleep_for(std::chrono::milliseconds(20));
    if (kind == Fault::hangs && may_hang) releases.wait(released);
    return kind == Fault::fails;
}

template <auto slot, class... Arguments>
cl_int fallible(Arguments... arguments) {
    return strikes() ? CL_OUT_OF_RESOURCES : (pocl().*slot)(arguments...);
}

template <auto... slots>
void make_fallible(cl_icd_dispatch& table) {
    ((table.*slots = fallible<slots>), ...);
}

/// Chorus calls through its platform's table, so every handle but the platform's can stay PoCL's own.
cl_icd_dispatch make_table(bool as_card) {
    cl_icd_dispatch table = pocl();
    table.clGetPlatformInfo = [](cl_platform_id, auto... rest) {
        return pocl().clGetPlatformInfo(pocl_platform(), rest...);
    };
    table.clGetDeviceIDs = [](cl_platform_id, auto... rest) {
        return pocl().clGetDeviceIDs(pocl_platform(), rest...);
    };
    table.clGetExtensionFunctionAddressForPlatform = [](cl_platform_id, const char*) -> void* {
        return nullptr;
    };
    table.clCreateContext = [](const cl_context_properties*, auto... rest) {
        return pocl().clCreateContext(nullptr, rest...);
    };
    table.clCreateBuffer = [](cl_context context, cl_mem_flags flags, std::size_t size, void* host,
                              cl_int* status) {
        *status = CL_MEM_OBJECT_ALLOCATION_FAILURE;
        return strikes((flags & CL_MEM_ALLOC_HOST_PTR) == 0)
                   ? nullptr
                   : pocl().clCreateBuffer(context, flags, size, host, status);
    };
    table.clGetEventInfo = [](cl_event event, cl_event_info what, std::size_t room, void* value,
                              std::size_t* size) {
        const cl_int status = pocl().clGetEventInfo(event, what, room, value, size);
        if (*static_cast<cl_int*>(value) == CL_COMPLETE && strikes())
            *static_cast<cl_int*>(value) = CL_OUT_OF_RESOURCES;
        return status;
    };
    using Table = cl_icd_dispatch;
    table.clEnqueueWriteBuffer = [](auto... arguments) {
        return refuses_upload.exchange(false) ? CL_OUT_OF_RESOURCES
                                              : fallible<&Table::clEnqueueWriteBuffer>(arguments...);
    };
    table.clEnqueueNDRangeKernel = [](cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                                      const std::size_t* offset, const std::size_t* size, auto... rest) {
        std::uint64_t none = 0;
        first_launch_items.compare_exchange_strong(none, size[0]);
        return fallible<&Table::clEnqueueNDRangeKernel>(queue, kernel, dimensions, offset, size, rest...);
    };
    table.clGetEventProfilingInfo = [](cl_event event, cl_profiling_info what, std::size_t room, void* value,
                                       std::size_t* size) {
        static std::atomic<unsigned> stamps = 0;
        const cl_int status = pocl().clGetEventProfilingInfo(event, what, room, value, size);
        if (const unsigned period = misdating_period;
            period > 0 && what == CL_PROFILING_COMMAND_START && stamps++ % period == 0)
            *static_cast<cl_ulong*>(value) -= 5'000'000'000;
        return status;
    };
    table.clGetProgramInfo = [](cl_program program, cl_program_info what, auto... rest) {
        if (what == CL_PROGRAM_BINARY_SIZES) ++binaries;
        return pocl().clGetProgramInfo(program, what, rest...);
    };
    make_fallible<&Table::clEnqueueReadBuffer, &Table::clEnqueueCopyBuffer, &Table::clEnqueueWriteBufferRect,
                  &Table::clEnqueueReadBufferRect, &Table::clEnqueueFillBuffer, &Table::clSetKernelArg,
                  &Table::clFlush, &Table::clWaitForEvents, &Table::clSetEventCallback>(table);
    if (!as_card) return table;
    table.clGetDeviceInfo = [](cl_device_id device, cl_device_info what, std::size_t room, void* value,
                               std::size_t* size) {
        const cl_int status = pocl().clGetDeviceInfo(device, what, room, value, size);
        if (what == CL_DEVICE_TYPE) *static_cast<cl_device_type*>(value) = CL_DEVICE_TYPE_GPU;
        if (what == CL_DEVICE_HOST_UNIFIED_MEMORY) *static_cast<cl_bool*>(value) = CL_FALSE;
        return status;
    };
    return table;
}

cl_int list_platforms(cl_uint room, cl_platform_id* platforms, cl_uint* count) {
    static const std::array tables{make_table(false), make_table(true)};
    static std::array handles{tables.data(), &tables[1]};
    if (count != nullptr) *count = handles.size();
    for (cl_uint index = 0; index < room; ++index)
        platforms[index] = reinterpret_cast<cl_platform_id>(&handles.at(index));
    return CL_SUCCESS;
}

}  // namespace

void arm(Fault fault, std::uint64_t call) {
    kind = fault;
    calls_left = static_cast<std::int64_t>(call);
}

void refuse_an_upload() {
    refuses_upload = true;
}

void misdate_stamps(unsigned one_in) {
    misdating_period = one_in;
}

Requests take_requests() {
    return {first_launch_items.exchange(0), binaries.exchange(0)};
}

bool release() {
    calls_left = 0;
    ++releases;
    releases.notify_all();
    return struck.exchange(false);
}

}  // namespace chorus::test::faulty

// NOLINTNEXTLINE(readability-identifier-naming): loaders look for this name
extern "C" [[gnu::visibility("default")]] void* clGetExtensionFunctionAddress(const char* name) {
    return std::strcmp(name, "clIcdGetPlatformIDsKHR") == 0
               ? reinterpret_cast<void*>(chorus::test::faulty::list_platforms)
               : nullptr;
}
