/// The OpenCL headers, at the version that Chorus implements. Every provider and front end names image
/// formats and samplers by their constants.
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <CL/cl_ext.h>

#include "core/image.hpp"

namespace chorus {

inline cl_mem_object_type object_type(ImageLayout::Kind kind) {
    constexpr std::array<cl_mem_object_type, 6> types{
        CL_MEM_OBJECT_IMAGE1D, CL_MEM_OBJECT_IMAGE1D_BUFFER, CL_MEM_OBJECT_IMAGE1D_ARRAY,
        CL_MEM_OBJECT_IMAGE2D, CL_MEM_OBJECT_IMAGE2D_ARRAY,  CL_MEM_OBJECT_IMAGE3D};
    return types[static_cast<std::size_t>(kind)];
}

}  // namespace chorus
