/// What a program is told under each identity. Each suite runs with its own options, which CMakeLists.txt
/// gives.
#include "frontends/icd/client.hpp"

namespace chorus::client {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr cl_device_info nvidia_warp_size = 0x4003;

class Identity : public Client {
protected:
    static std::string of_platform(cl_platform_info what) {
        std::string answer;
        cl::Platform::getDefault().getInfo(what, &answer);
        return answer;
    }

    /// 0 if the query is refused.
    cl_uint number(cl_device_info what) const {
        cl_uint answer = 0;
        clGetDeviceInfo(device(), what, sizeof answer, &answer, nullptr);
        return answer;
    }

    bool defines(const std::string& macro) const {
        const cl::Program program(context,
                                  "kernel void k(global int* v) {\n#ifdef " + macro + "\n*v = 1;\n#endif\n}");
        program.build("-cl-std=CL3.0");
        const cl::Buffer found = buffer_of({0});
        queue.enqueueTask(kernel(program, "k", found));
        return contents(found).front() == 1;
    }
};

using AsTheMaker = Identity;
using UnderTheMakersName = Identity;
using AsChorus = Identity;
using WithSubGroups = Identity;
using OnOpencl2 = Identity;

TEST_F(AsTheMaker, TheDeviceAnswersAsItsLeadCardDoes) {
    EXPECT_EQ(of_platform(CL_PLATFORM_NAME), "Chorus");
    EXPECT_EQ(of_platform(CL_PLATFORM_VENDOR), "NVIDIA Corporation (Chorus)");
    EXPECT_EQ(device.getInfo<CL_DEVICE_NAME>(), "Chorus (Green 0)");
    EXPECT_EQ(device.getInfo<CL_DEVICE_VENDOR>(), "NVIDIA Corporation");
    EXPECT_EQ(device.getInfo<CL_DRIVER_VERSION>(), "580.1.2");
    EXPECT_EQ(number(CL_DEVICE_VENDOR_ID), 0x10DEU);
    EXPECT_EQ(number(nvidia_warp_size), 32U);
    EXPECT_EQ(number(CL_DEVICE_MAX_COMPUTE_UNITS), 4U);
    EXPECT_THAT(device.getInfo<CL_DEVICE_EXTENSIONS>(),
                testing::AllOf(HasSubstr("cl_nv_compiler_options"), Not(HasSubstr("gl_sharing")),
                               Not(HasSubstr("fp16"))));
}

TEST_F(AsTheMaker, TheCompilerTakesTheMakersOptionsAndNoOthers) {
    const cl::Program program(context, "kernel void k(void) {}");
    EXPECT_EQ(status_of([&] { program.build("-cl-nv-maxrregcount=48"); }), CL_SUCCESS);
    EXPECT_EQ(status_of([&] { program.build("-cl-intel-256-GRF-per-thread"); }), CL_INVALID_BUILD_OPTIONS);
}

TEST_F(AsTheMaker, MacrosAgreeWithTheLists) {
    EXPECT_TRUE(defines("__opencl_c_fp64"));
    EXPECT_FALSE(defines("__opencl_c_read_write_images"));
    EXPECT_FALSE(defines("cl_khr_gl_sharing"));
}

TEST_F(AsTheMaker, RenamedTypesOfParametersAreUnderstood) {
    const cl::Buffer out = buffer_of({0});
    queue.enqueueTask(kernel(built("typedef uint uint32; kernel void k(global int* v, uint32 x) { *v = x; }"),
                             "k", out, 7));
    EXPECT_EQ(contents(out), Ints{7});
}

TEST_F(UnderTheMakersName, NothingSaysChorus) {
    EXPECT_EQ(of_platform(CL_PLATFORM_NAME), "NVIDIA CUDA");
    EXPECT_EQ(of_platform(CL_PLATFORM_VENDOR), "NVIDIA Corporation");
    EXPECT_EQ(of_platform(CL_PLATFORM_VERSION), "OpenCL 3.0 CUDA 13.0.0");
    EXPECT_EQ(device.getInfo<CL_DEVICE_NAME>(), "Green 0");
}

TEST_F(AsChorus, TheAnswersAreThoseOfTheFirstRelease) {
    EXPECT_EQ(of_platform(CL_PLATFORM_VENDOR), "Chorus");
    EXPECT_EQ(device.getInfo<CL_DEVICE_NAME>(), "Chorus (Green 0 + Processor)");
    EXPECT_EQ(device.getInfo<CL_DEVICE_VENDOR>(), "Chorus");
    EXPECT_EQ(number(CL_DEVICE_VENDOR_ID) + number(nvidia_warp_size), 0U);
    EXPECT_EQ(number(CL_DEVICE_MAX_COMPUTE_UNITS), 5U);
    EXPECT_EQ(device.getInfo<CL_DEVICE_EXTENSIONS>(),
              "cl_khr_3d_image_writes cl_khr_fp16 cl_khr_fp64 cl_khr_icd");
}

TEST_F(WithSubGroups, TheirQueriesReachTheDriver) {
    const auto ask = reinterpret_cast<decltype(&clGetKernelSubGroupInfoKHR)>(
        clGetExtensionFunctionAddressForPlatform(cl::Platform::getDefault()(), "clGetKernelSubGroupInfoKHR"));
    const cl::Kernel add(common_program(), "add");
    const std::size_t local = 64;
    std::size_t answer = 0;
    EXPECT_EQ(ask(add(), device(), CL_KERNEL_SUB_GROUP_COUNT_FOR_NDRANGE_KHR, sizeof local, &local,
                  sizeof answer, &answer, nullptr),
              CL_SUCCESS);
    EXPECT_EQ(answer, 4U);
    EXPECT_THAT(device.getInfo<CL_DEVICE_EXTENSIONS>(), HasSubstr("cl_khr_subgroups"));
}

TEST_F(OnOpencl2, OpenclC3IsTranslated) {
    EXPECT_TRUE(defines("__opencl_c_generic_address_space"));
    EXPECT_FALSE(defines("__opencl_c_pipes"));
}

}  // namespace
}  // namespace chorus::client
