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

/// Sums up all that a launch does to one buffer, under the first strategy that is sound for it. `buffer` is
/// the first argument that it comes through. No use reaches outside the arguments.
std::optional<Finding> add_uses(const Touches& touches, const BufferArgument& buffer,
                                const ArgumentBytes& arguments, LaunchFootprint& footprint);

}  // namespace chorus::inference
