/// A vector with inline storage, for the short lists that every launch makes. Those lists are often freed on
/// another thread, and on the heap they would cost more than all the planning does.
#pragma once

// GCC mistakes moving an empty vector for a use of its uninitialised storage.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#include <absl/container/inlined_vector.h>
#pragma GCC diagnostic pop

namespace chorus {

template <class T, std::size_t inline_count = 4>
using SmallVector = absl::InlinedVector<T, inline_count>;

}  // namespace chorus
