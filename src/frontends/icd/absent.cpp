#include "frontends/icd/entry.hpp"

#include <tuple>

namespace chorus::icd {
namespace {

/// The stub for every function of an unsupported feature. It reports CL_INVALID_OPERATION.
template <class Result, class... Arguments>
Result CL_API_CALL not_offered([[maybe_unused]] Arguments... arguments) {
    if constexpr (std::is_same_v<Result, cl_int>) {
        return CL_INVALID_OPERATION;
    } else if constexpr (std::is_pointer_v<Result>) {
        const auto last = std::get<sizeof...(Arguments) - 1>(std::tuple(arguments...));
        if constexpr (std::is_same_v<decltype(last), cl_int* const>) {
            if (last != nullptr) *last = CL_INVALID_OPERATION;
        }
        return nullptr;
    }
}

template <class Result, class... Arguments>
void leave_out(Result(CL_API_CALL*& slot)(Arguments...)) {
    slot = not_offered<Result, Arguments...>;
}

/// The OpenCL headers declare the slots for other operating systems as plain `void*`.
void leave_out(void*& slot) {
    slot = reinterpret_cast<void*>(not_offered<cl_int>);
}

template <class... Slots>
void leave_out_all(Slots&... slots) {
    (leave_out(slots), ...);
}

}  // namespace

void add_absent_functions(cl_icd_dispatch& table) {
    // Shared virtual memory.
    leave_out_all(table.clSVMAlloc, table.clSVMFree, table.clEnqueueSVMFree, table.clEnqueueSVMMemcpy,
                  table.clEnqueueSVMMemFill, table.clEnqueueSVMMap, table.clEnqueueSVMUnmap,
                  table.clEnqueueSVMMigrateMem, table.clSetKernelArgSVMPointer, table.clSetKernelExecInfo);
    // Intermediate languages, and variables that belong to a program.
    leave_out_all(table.clCreateProgramWithIL, table.clSetProgramSpecializationConstant,
                  table.clSetProgramReleaseCallback);
    // Pipes, queues on the device, timers, native kernels, and two withdrawn functions.
    table.clGetPipeInfo = [](cl_mem, auto...) { return CL_INVALID_MEM_OBJECT; };  // since no object is a pipe
    leave_out_all(table.clCreatePipe, table.clSetDefaultDeviceCommandQueue, table.clGetDeviceAndHostTimer,
                  table.clGetHostTimer, table.clEnqueueNativeKernel, table.clSetCommandQueueProperty,
                  table.clCreateSubDevicesEXT);
    // Sharing with OpenGL and EGL.
    leave_out_all(table.clCreateFromGLBuffer, table.clCreateFromGLTexture, table.clCreateFromGLTexture2D,
                  table.clCreateFromGLTexture3D, table.clCreateFromGLRenderbuffer, table.clGetGLObjectInfo,
                  table.clGetGLTextureInfo, table.clEnqueueAcquireGLObjects, table.clEnqueueReleaseGLObjects,
                  table.clGetGLContextInfoKHR, table.clCreateEventFromGLsyncKHR,
                  table.clCreateFromEGLImageKHR, table.clEnqueueAcquireEGLObjectsKHR,
                  table.clEnqueueReleaseEGLObjectsKHR, table.clCreateEventFromEGLSyncKHR);
    // Sharing with DirectX.
    leave_out_all(table.clGetDeviceIDsFromD3D10KHR, table.clCreateFromD3D10BufferKHR,
                  table.clCreateFromD3D10Texture2DKHR, table.clCreateFromD3D10Texture3DKHR,
                  table.clEnqueueAcquireD3D10ObjectsKHR, table.clEnqueueReleaseD3D10ObjectsKHR,
                  table.clGetDeviceIDsFromD3D11KHR, table.clCreateFromD3D11BufferKHR,
                  table.clCreateFromD3D11Texture2DKHR, table.clCreateFromD3D11Texture3DKHR,
                  table.clCreateFromDX9MediaSurfaceKHR, table.clEnqueueAcquireD3D11ObjectsKHR,
                  table.clEnqueueReleaseD3D11ObjectsKHR, table.clGetDeviceIDsFromDX9MediaAdapterKHR,
                  table.clEnqueueAcquireDX9MediaSurfacesKHR, table.clEnqueueReleaseDX9MediaSurfacesKHR);
}

}  // namespace chorus::icd
