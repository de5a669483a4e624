#pragma once

#include "footprint/inference.hpp"
#include "footprint/inference/reach.hpp"

namespace chorus::inference {

struct Touch {
    Reach reach;
    const MemoryAccess* access;
    MemoryAccess::Kind kind;
};

using Touches = SmallVector<Touch>;

/// Sums up all that a launch does to one buffer, under the first strategy that is sound for it. `buffer` is
/// the first argument that it comes through.
std::optional<Finding> add_uses(const Touches& touches, const BufferArgument& buffer,
                                LaunchFootprint& footprint);

}  // namespace chorus::inference
