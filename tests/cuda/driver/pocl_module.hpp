/// A translated skeleton, whose kernels run on PoCL. It reads their arguments as the PTX declares them.
#pragma once

#include "makers/driver/makers_driver.hpp"
#include "makers/driver/ptx_skeleton.hpp"
#include "providers/cuda/ptx_coarsening.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <span>

namespace chorus::test::stand_in {

class PoclModule {
public:
    struct Function {
        cl_kernel kernel;
        std::vector<std::pair<Bytes, Bytes>> parameters;  ///< Offsets and sizes.
        bool is_greedy;
        unsigned groups_per_block;

        Bytes size() const { return parameters.back().first + parameters.back().second; }
    };

    struct Launch {
        std::array<unsigned, 3> groups;
        std::array<unsigned, 3> local;
        unsigned shared;
        std::vector<std::byte> arguments;
    };

    PoclModule(std::string_view ptx, bool has_few_registers) {
        const skeleton::Contents contents = skeleton::contents_of(ptx);
        const std::string text = contents.source + contents.wrappers;
        const char* source = text.c_str();
        program_ = pocl().clCreateProgramWithSource(driver().context, 1, &source, nullptr, nullptr);
        pocl().clBuildProgram(program_, 0, nullptr, contents.options.c_str(), nullptr, nullptr);
        for (const cuda::ptx::Definition& definition : cuda::ptx::parse(ptx).definitions) {
            const std::string name(definition.name);
            Function function{
                pocl().clCreateKernel(program_, (std::string(skeleton::wrapper_prefix) + name).c_str(),
                                      nullptr),
                {},
                !has_few_registers && text.find(makers::greedy_word) != std::string::npos,
                ptx.find("chorus_round") != std::string_view::npos ? cuda::groups_per_coarse_block : 1};
            for (const cuda::ptx::Parameter& parameter : definition.parameters)
                function.parameters.emplace_back(
                    function.parameters.empty() ? 0 : round_up(function.size(), parameter.alignment),
                    parameter.size);
            if (function.kernel != nullptr) functions.emplace(name, std::move(function));
        }
    }
    PoclModule(const PoclModule&) = delete;
    PoclModule& operator=(const PoclModule&) = delete;
    ~PoclModule() {
        for (const auto& [name, function] : functions) pocl().clReleaseKernel(function.kernel);
        pocl().clReleaseProgram(program_);
    }

    /// PoCL gets the whole launch that the hidden argument describes, and skips the groups of other chunks.
    static bool run(const Function& function, const Launch& launch, bool loses_offsets) {
        std::vector<std::byte> slots(function.parameters.size() * skeleton::slot_size);
        for (std::size_t index = 0; index < function.parameters.size(); ++index)
            std::memcpy(&slots[index * skeleton::slot_size],
                        &launch.arguments[function.parameters[index].first],
                        function.parameters[index].second);
        cuda::LaunchArgument place{};
        std::memcpy(&place, &slots[slots.size() - skeleton::slot_size], sizeof place);
        std::array<cl_uint, 4> first{};
        std::array<cl_uint, 4> end{1, 1, 1, 1};
        std::array<std::size_t, 3> offset{};
        std::array<std::size_t, 3> global{};
        std::array<std::size_t, 3> local{};
        for (std::size_t d = 0; d < 3; ++d) {
            first[d] = place.first_group[d];
            end[d] = first[d] + launch.groups[d] * (d == 0 ? function.groups_per_block : 1);
            local[d] = launch.local[d];
            offset[d] = loses_offsets ? 0 : place.first_id[d] - first[d] * local[d];
            global[d] = place.groups[d] * local[d];
        }
        cl_mem buffer = pocl().clCreateBuffer(driver().context, CL_MEM_COPY_HOST_PTR, slots.size(),
                                              slots.data(), nullptr);
        pocl().clSetKernelArg(function.kernel, 0, sizeof(cl_mem), &buffer);
        pocl().clSetKernelArg(function.kernel, 1, launch.shared + 1, nullptr);
        pocl().clSetKernelArg(function.kernel, 2, sizeof first, first.data());
        pocl().clSetKernelArg(function.kernel, 3, sizeof end, end.data());
        const cl_int status =
            pocl().clEnqueueNDRangeKernel(driver().queue, function.kernel, place.dimensions, offset.data(),
                                          global.data(), local.data(), 0, nullptr, nullptr);
        pocl().clFinish(driver().queue);
        pocl().clReleaseMemObject(buffer);
        return status == CL_SUCCESS;
    }

    std::map<std::string, Function> functions;

private:
    struct Driver {
        cl_context context;
        cl_command_queue queue;
    };

    static const Driver& driver() {
        static const Driver only = [] {
            cl_device_id device = nullptr;
            pocl().clGetDeviceIDs(pocl_platform(), CL_DEVICE_TYPE_CPU, 1, &device, nullptr);
            cl_context context = pocl().clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
            return Driver{context, pocl().clCreateCommandQueue(context, device, 0, nullptr)};
        }();
        return only;
    }

    cl_program program_;
};

}  // namespace chorus::test::stand_in
