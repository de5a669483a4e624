/// Compares and poisons buffers for `verify`, treating the bytes as numbers of the kernel parameter's type.
#pragma once

#include "analysis/summary.hpp"
#include "core/byte_set.hpp"

#include <optional>
#include <span>
#include <string>

namespace chorus {

struct Difference {
    std::string element;  ///< Such as "17" or "17.position[2]".
    std::string found;
    std::string expected;
};

/// The first number in `where` that differs. Padding does not count. Floating-point numbers may differ by
/// rounding, which is taken relative to themselves and to the typical size of those expected.
std::optional<Difference> first_difference(const Parameter& parameter, std::span<const std::byte> found,
                                           std::span<const std::byte> expected, const ByteSet& where);

/// Changes every number in `where`: zeros become ones, and all else zero. Those are the values least likely
/// to send a kernel that reads them by mistake out of bounds.
void poison(const Parameter& parameter, std::span<std::byte> bytes, const ByteSet& where);

}  // namespace chorus
