/// Turns a launch's accesses to one buffer into the uses of its footprint, and picks the buffer's strategy.
#pragma once

#include "analysis/inference.hpp"
#include "analysis/inference/reach.hpp"

namespace chorus::inference {

struct Touch {
    Reach reach;
    const MemoryAccess* access;
    MemoryAccess::Kind kind;
};

using Touches = SmallVector<Touch>;

/// The bytes of one buffer that a launch's arguments cover. Sub-buffers may leave gaps between them.
struct ArgumentBytes {
    ByteSet all;
    ByteSet writable;
};

/// Adds the buffer's uses under the cheapest strategy that is sound. `buffer` is the first argument that
/// refers to the buffer. No use reaches outside `arguments`.
std::optional<Finding> add_uses(const Touches& touches, const BufferArgument& buffer,
                                const ArgumentBytes& arguments, LaunchFootprint& footprint);

}  // namespace chorus::inference
