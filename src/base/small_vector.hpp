#pragma once

// GCC takes the moving of an empty one for a use of its uninitialised room.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#include <absl/container/inlined_vector.h>
#pragma GCC diagnostic pop

namespace chorus {

/// For the short lists that every launch makes. They are often freed on another thread, and on the heap they
/// would cost more than all the planning does.
template <class T, std::size_t inline_count = 4>
using SmallVector = absl::InlinedVector<T, inline_count>;

}  // namespace chorus
