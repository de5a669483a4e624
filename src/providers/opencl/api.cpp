#include "providers/opencl/api.hpp"

#include "base/error.hpp"

namespace chorus::opencl {

std::string error_name(cl_int status) {
    // clang-format off
#define CHORUS_NAME(code) case code: return #code;
    switch (status) {
        CHORUS_NAME(CL_DEVICE_NOT_AVAILABLE) CHORUS_NAME(CL_COMPILER_NOT_AVAILABLE)
        CHORUS_NAME(CL_MEM_OBJECT_ALLOCATION_FAILURE) CHORUS_NAME(CL_OUT_OF_RESOURCES)
        CHORUS_NAME(CL_OUT_OF_HOST_MEMORY) CHORUS_NAME(CL_BUILD_PROGRAM_FAILURE) CHORUS_NAME(CL_MAP_FAILURE)
        CHORUS_NAME(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST) CHORUS_NAME(CL_DEVICE_PARTITION_FAILED)
        CHORUS_NAME(CL_INVALID_VALUE) CHORUS_NAME(CL_INVALID_DEVICE) CHORUS_NAME(CL_INVALID_CONTEXT)
        CHORUS_NAME(CL_INVALID_COMMAND_QUEUE) CHORUS_NAME(CL_INVALID_MEM_OBJECT) CHORUS_NAME(CL_INVALID_BINARY)
        CHORUS_NAME(CL_INVALID_BUILD_OPTIONS) CHORUS_NAME(CL_INVALID_PROGRAM_EXECUTABLE)
        CHORUS_NAME(CL_INVALID_KERNEL_NAME) CHORUS_NAME(CL_INVALID_ARG_VALUE) CHORUS_NAME(CL_INVALID_ARG_SIZE)
        CHORUS_NAME(CL_INVALID_KERNEL_ARGS) CHORUS_NAME(CL_INVALID_WORK_GROUP_SIZE)
        CHORUS_NAME(CL_INVALID_WORK_ITEM_SIZE) CHORUS_NAME(CL_INVALID_GLOBAL_OFFSET)
        CHORUS_NAME(CL_INVALID_OPERATION) CHORUS_NAME(CL_INVALID_BUFFER_SIZE)
        CHORUS_NAME(CL_INVALID_GLOBAL_WORK_SIZE) CHORUS_NAME(CL_INVALID_DEVICE_PARTITION_COUNT)
        default: return fmt::format("OpenCL error {}", status);
    }
#undef CHORUS_NAME
    // clang-format on
}

cl_int finish(const Api& api, cl_command_queue queue) noexcept {
    if (cl_event last = nullptr; api.clEnqueueMarkerWithWaitList(queue, 0, nullptr, &last) == CL_SUCCESS) {
        api.clWaitForEvents(1, &last);
        api.clReleaseEvent(last);
    }
    return api.clFinish(queue);
}

void check(cl_int status, std::string_view action) {
    if (status != CL_SUCCESS) fail("{} failed with {}", action, error_name(status));
}

}  // namespace chorus::opencl
