#include "base/fork.hpp"

#include "base/error.hpp"

#include <pthread.h>

namespace chorus {
namespace {

/// Only ever set while the child still has a single thread.
bool forked = false;

}  // namespace

void watch_for_forks() {
    [[maybe_unused]] static const int registered = ::pthread_atfork(nullptr, nullptr, [] { forked = true; });
}

bool is_forked_child() {
    return forked;
}

void refuse_in_forked_child() {
    if (forked) {
        fail(
            "this process was forked from one that had loaded the OpenCL drivers, and they do not survive "
            "that. Fork before the first use of OpenCL, or start the child with exec");
    }
}

}  // namespace chorus
