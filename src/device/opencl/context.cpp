#include "device/opencl/context.hpp"

#include "base/clock.hpp"
#include "base/error.hpp"

#include <array>
#include <bitset>
#include <cstring>
#include <mutex>

namespace chorus::opencl {
namespace {

// Both are trivially destructible, so they outlast a runtime in a static variable.
std::mutex ordinals_mutex;
std::bitset<4096> ordinals_taken;

unsigned take_ordinal() {
    const std::lock_guard lock(ordinals_mutex);
    for (unsigned ordinal = 0; ordinal < ordinals_taken.size(); ++ordinal) {
        if (ordinals_taken[ordinal]) continue;
        ordinals_taken[ordinal] = true;
        return ordinal;
    }
    fail("no more than {} devices can be open at once", ordinals_taken.size());
}

Handle<cl_context> create_context(const Member& member) {
    const Platform& platform = member.listed->platform;
    const std::array<cl_context_properties, 3> properties{
        CL_CONTEXT_PLATFORM, reinterpret_cast<cl_context_properties>(platform.id), 0};
    return create("opening the device", platform.api.clReleaseContext, platform.api.clCreateContext,
                  properties.data(), 1U, &member.id, nullptr, nullptr);
}

}  // namespace

Context::Context(Member member)
    : member_(std::move(member)),
      context_(create_context(member_)),
      service_queue_(create_queue()),
      ordinal_(take_ordinal()) {}

Context::~Context() {
    const std::lock_guard lock(ordinals_mutex);
    ordinals_taken[ordinal_] = false;
}

Handle<cl_command_queue> Context::create_queue() const {
    return create("creating a queue", api().clReleaseCommandQueue, api().clCreateCommandQueue, handle(),
                  member_.id, cl_command_queue_properties{CL_QUEUE_PROFILING_ENABLE});
}

Handle<cl_mem> Context::create_buffer(Bytes size, cl_mem_flags flags, void* host) const {
    return create("allocating memory", api().clReleaseMemObject, api().clCreateBuffer, handle(),
                  flags | CL_MEM_READ_WRITE, size, host);
}

HostMemory Context::allocate_pinned(Bytes size) const {
    cl_int status = CL_SUCCESS;
    cl_mem buffer =
        api().clCreateBuffer(handle(), CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, size, nullptr, &status);
    if (status != CL_SUCCESS) return nullptr;
    void* const mapped = api().clEnqueueMapBuffer(
        service_queue(), buffer, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, size, 0, nullptr, nullptr, &status);
    if (status != CL_SUCCESS) {
        api().clReleaseMemObject(buffer);
        return nullptr;
    }
    return {static_cast<std::byte*>(mapped), [self = shared_from_this(), buffer](std::byte* memory) {
                self->api().clEnqueueUnmapMemObject(self->service_queue(), buffer, memory, 0, nullptr,
                                                    nullptr);
                self->api().clFinish(self->service_queue());
                self->api().clReleaseMemObject(buffer);
            }};
}

Link Context::measure_link() const {
    const DeviceTraits& traits = member_.traits;
    const Bytes size =
        std::min({traits.needs_pinned ? 8 * mebibyte : mebibyte, traits.memory, traits.largest_block});
    HostMemory host = traits.needs_pinned ? allocate_pinned(size) : nullptr;
    if (!host) host = allocate_pageable(size);
    std::memset(host.get(), 0, size);
    const Handle<cl_mem> buffer = create_buffer(size);

    const auto best_of_four = [&](auto transfer, Bytes bytes, int commands) {
        Seconds best = 1;
        for (int attempt = 0; attempt < 4; ++attempt) {
            const Seconds start = steady_now();
            for (int command = 0; command < commands; ++command) {
                check(transfer(service_queue(), buffer.get(), CL_FALSE, 0, bytes, host.get(), 0, nullptr,
                               nullptr),
                      "a first copy");
            }
            check(api().clFinish(service_queue()), "a first copy");
            best = std::min(best, steady_now() - start);
        }
        return best;
    };
    constexpr int batch = 16;
    Link link;
    link.round_trip = best_of_four(api().clEnqueueWriteBuffer, 1, 1);
    link.command = best_of_four(api().clEnqueueWriteBuffer, 1, batch) / batch;
    const auto rate = [&](auto transfer) {
        return real(size) / std::max(best_of_four(transfer, size, 1) - link.round_trip, microsecond);
    };
    link.upload_rate = rate(api().clEnqueueWriteBuffer);
    link.download_rate = rate(api().clEnqueueReadBuffer);
    link.round_trip += 10 * microsecond;  // a lane hears of it first, and must pass it on
    return link;
}

}  // namespace chorus::opencl
