#pragma once

// These tests are an OpenCL program like any other: they reach Chorus through the loader.

#define CL_HPP_ENABLE_EXCEPTIONS
#define CL_HPP_TARGET_OPENCL_VERSION 120
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#include <gmock/gmock.h>
#include <CL/opencl.hpp>

#include <numeric>
#include <span>

namespace chorus::client {

using Ints = std::vector<int>;
using Triple = std::array<std::size_t, 3>;

inline Ints counting(std::size_t count, int first = 0) {
    Ints values(count);
    std::iota(values.begin(), values.end(), first);
    return values;
}

template <class Action>
cl_int status_of(Action action) {
    try {
        action();
        return CL_SUCCESS;
    } catch (const cl::Error& error) {
        return error.err();
    }
}

/// The bindings' own way to build at once asks for OpenCL C 2.0.
inline cl::Program built(const std::string& source) {
    cl::Program program(cl::Context::getDefault(), source);
    program.build();
    return program;
}

class Client : public testing::Test {
protected:
    static constexpr std::size_t count = 4096;
    static constexpr std::size_t bytes = count * sizeof(int);

    /// Built once, since each of several devices compiles it.
    static const cl::Program& common_program() {
        static const cl::Program program = built(R"(
            kernel void add(global int* values, int amount) { values[get_global_id(0)] += amount; }
            kernel void reverse(global const int* from, global int* to) {
                to[get_global_id(0)] = from ? from[get_global_size(0) - 1 - get_global_id(0)] : -1;
            })");
        return program;
    }

    cl::Buffer buffer_of(Ints values) const {
        return {context, CL_MEM_COPY_HOST_PTR, std::span(values).size_bytes(), values.data()};
    }

    Ints contents(const cl::Buffer& buffer) const {
        Ints values(buffer.getInfo<CL_MEM_SIZE>() / sizeof(int));
        queue.enqueueReadBuffer(buffer, CL_TRUE, 0, std::span(values).size_bytes(), values.data());
        return values;
    }

    template <class... Arguments>
    static cl::Kernel kernel(const cl::Program& program, const char* name, const Arguments&... arguments) {
        cl::Kernel made(program, name);
        [[maybe_unused]] cl_uint index = 0;
        (made.setArg(index++, arguments), ...);
        return made;
    }

    cl::Event add(const cl::Buffer& values, int amount, const std::vector<cl::Event>& after = {}) const {
        cl::Event event;
        queue.enqueueNDRangeKernel(kernel(common_program(), "add", values, amount), cl::NullRange,
                                   values.getInfo<CL_MEM_SIZE>() / sizeof(int), 16, &after, &event);
        return event;
    }

    cl::Context context = cl::Context::getDefault();
    cl::Device device = cl::Device::getDefault();
    cl::CommandQueue queue{context, device};
};

}  // namespace chorus::client
