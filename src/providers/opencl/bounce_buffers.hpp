/// OpenCL lets concurrent commands share a buffer only to read it. So a halo that is to travel while a kernel
/// runs goes through a small buffer of its own: the link is crossed on a transfer queue, and the quick copy
/// to or from the block takes its turn among the kernels.
#pragma once

#include "providers/opencl/context.hpp"

#include <vector>

namespace chorus::opencl {

class BounceBuffers {
public:
    explicit BounceBuffers(const Context& context) : context_(context) {}

    /// A buffer of at least `size` bytes, which is the command's until `release`.
    cl_mem acquire(Ticket command, Bytes size);
    /// Frees the buffers of these commands for reuse.
    void release(std::span<const Completion> completions);
    void release_all() noexcept;

private:
    struct Entry {
        Handle<cl_mem> buffer;
        Bytes size;
        std::optional<Ticket> user{};
    };

    const Context& context_;
    std::vector<Entry> entries_;
};

}  // namespace chorus::opencl
