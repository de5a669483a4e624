#pragma once

#include <string_view>

namespace chorus::opencl {

/// Where a driver has been seen to give more than the specification promises, or less.
/// The defaults rely on the specification alone.
struct Quirks {
    /// A buffer over host memory is that memory at all times, with no mapping, also in several contexts.
    bool host_memory_is_coherent = false;
    /// Commands on different queues may use disjoint parts of one buffer at once.
    bool shares_buffers = false;
    /// Enqueueing never blocks, and event callbacks are prompt and cost no spinning thread.
    bool lightweight = false;
    /// It starts one worker thread per compute unit, in order, when its devices are first listed.
    bool lists_start_workers = false;
    /// One build running on two devices at once can abort the process.
    bool needs_distinct_builds = false;
    /// Asking for a program's binary makes it compile every kernel, used or not. It has a cache of its own.
    bool compiles_all_for_binary = false;
    /// It gives every kernel a limit of 256 work-items a group. The true limit follows from the registers
    /// used.
    bool understates_groups = false;
    /// Floating-point lanes per compute unit; 0 where unknown.
    unsigned lanes = 0;
};

Quirks quirks_of(std::string_view platform, std::string_view device, bool is_cpu);

/// PoCL starts a thread for each core of the machine, whichever the process may use, and wakes them all for
/// each command. This tells it a better number, unless the user has or it is loaded already.
void suggest_cpu_threads(std::size_t count);

}  // namespace chorus::opencl
