/// The ways in which known OpenCL drivers give more, or less, than the specification promises. The defaults
/// rely on the specification alone.
#pragma once

#include <string_view>

namespace chorus::opencl {

struct Quirks {
    /// A buffer over host memory is that memory at all times, with no mapping, also in several contexts.
    bool host_memory_is_coherent = false;
    /// Commands on different queues may use disjoint parts of one buffer at once.
    bool shares_buffers = false;
    /// Enqueueing never blocks, and event callbacks are prompt and cost no spinning thread.
    bool lightweight = false;
    /// The driver starts one thread per compute unit, in order, when its devices are first listed.
    bool lists_start_workers = false;
    /// One build running on two devices at once can abort the process.
    bool needs_distinct_builds = false;
    /// Asking for a binary compiles every kernel, used or not. The driver has a cache of its own.
    bool compiles_all_for_binary = false;
    /// Every kernel reports a limit of 256 work-items a group, but the true limit depends on its registers.
    bool understates_groups = false;
    /// Floating-point lanes per compute unit; 0 where unknown.
    unsigned lanes = 0;
};

Quirks quirks_of(std::string_view platform, std::string_view device, bool is_cpu);

/// PoCL starts a thread for every core, even those outside the cpuset, and wakes them all for each command.
/// This sets a better count. It has no effect if the user has set one, or if PoCL is loaded already.
void suggest_cpu_threads(std::size_t count);

}  // namespace chorus::opencl
