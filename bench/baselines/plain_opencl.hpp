/// The baselines use OpenCL as any program would. They take only the list of devices from Chorus.
#pragma once

#include "providers/opencl/selection.hpp"

#define CL_HPP_ENABLE_EXCEPTIONS
#define CL_HPP_TARGET_OPENCL_VERSION 300
#define CL_HPP_MINIMUM_OPENCL_VERSION 110
#include <CL/opencl.hpp>

#include <span>
#include <string>
#include <vector>

namespace chorus::bench {

/// A device that is open for a baseline.
struct Seat {  // NOLINT(bugprone-exception-escape): the OpenCL wrappers may throw when they are moved
    opencl::SelectedDevice member;
    std::size_t number;
    cl::Context context;
    cl::CommandQueue queue;

    cl::Device device() const { return cl::Device(member.id, true); }
    cl::CommandQueue another_queue() const { return {context, device()}; }
    cl::Program build(const std::string& source) const;
};

/// The devices that the options choose. A device's class is the index of the first that is like it.
std::vector<opencl::SelectedDevice> classified_devices(const Options& options);

/// Those devices, each with a context of its own.
std::vector<Seat> open_seats(const Options& options);

/// The source of one of the examples' kernels.
std::string example_source(const std::string& file);

template <class... Values>
cl::Kernel kernel_with(const cl::Program& program, const char* name, const Values&... arguments) {
    cl::Kernel kernel(program, name);
    cl_uint index = 0;
    (kernel.setArg(index++, arguments), ...);
    return kernel;
}

/// Host memory from `CL_MEM_ALLOC_HOST_PTR`, mapped for life.
class PinnedMemory {
public:
    PinnedMemory(const Seat& seat, Bytes size);
    PinnedMemory(const PinnedMemory&) = delete;
    PinnedMemory& operator=(const PinnedMemory&) = delete;
    ~PinnedMemory();

    std::span<std::byte> bytes() const { return bytes_; }

private:
    cl::CommandQueue queue_;
    cl::Buffer buffer_;
    std::span<std::byte> bytes_;
};

}  // namespace chorus::bench
