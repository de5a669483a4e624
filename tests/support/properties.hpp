#pragma once

#include "core/shape.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

namespace chorus::test {

/// A number from `least` to `most`, within a property.
inline std::uint64_t any_of(std::uint64_t least, std::uint64_t most) {
    return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1));
}

/// Its local size seldom divides it.
inline Shape any_shape() {
    Shape shape{static_cast<unsigned>(any_of(1, 3))};
    for (unsigned d = 0; d < shape.dimensions; ++d) {
        shape.global[d] = any_of(1, shape.dimensions == 1 ? 300 : 13);
        shape.local[d] = any_of(1, 5);
    }
    shape.groups_per_slice = any_of(1, 3);
    return shape;
}

}  // namespace chorus::test
