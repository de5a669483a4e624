/// Starting threads, and telling Linux where and how to schedule them.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <thread>
#include <vector>

namespace chorus {

using Core = unsigned;
using ThreadId = int;

/// The cores that this process may use, with the hardware threads of one physical core side by side.
std::vector<Core> allowed_cores();

/// This process's threads, oldest first.
std::vector<ThreadId> process_threads();

/// Confines a thread to `cores`; 0 is the calling thread. Failure is ignored, since only speed is at stake.
void confine_thread(ThreadId thread, std::span<const Core> cores);

/// Sets SCHED_BATCH, so that the thread preempts no other when it wakes. Its CPU time stays the same.
void mark_as_batch(ThreadId thread);

/// Asks for short time slices for the calling thread. From Linux 6.12 on, it then runs as soon as it wakes,
/// even on a core that a CPU device keeps busy. Older kernels do that anyway or ignore the request.
void request_short_time_slices();

/// Starts a thread that takes none of the program's signals and wakes from short sleeps on time.
std::thread start_thread(const char* name, std::function<void()> body);

/// Calls `body(0)` to `body(count - 1)` at once, and rethrows the first failure when all have ended.
void in_parallel(std::size_t count, const std::function<void(std::size_t)>& body);

}  // namespace chorus
