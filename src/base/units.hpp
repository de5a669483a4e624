/// The units of size and time, and integer arithmetic that rounds or saturates.
#pragma once

#include <cstdint>

namespace chorus {

using Bytes = std::uint64_t;
using Seconds = double;

inline constexpr Bytes kibibyte = 1024;
inline constexpr Bytes mebibyte = 1024 * kibibyte;
inline constexpr Bytes gibibyte = 1024 * mebibyte;
inline constexpr Seconds millisecond = 1e-3;
inline constexpr Seconds microsecond = 1e-6;

constexpr std::uint64_t divide_up(std::uint64_t value, std::uint64_t step) {
    return value / step + (value % step == 0 ? 0 : 1);
}

constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t step) {
    return divide_up(value, step) * step;
}

constexpr std::uint64_t round_down(std::uint64_t value, std::uint64_t step) {
    return value - value % step;
}

constexpr std::uint64_t saturating_add(std::uint64_t a, std::uint64_t b) {
    return a > UINT64_MAX - b ? UINT64_MAX : a + b;
}

constexpr std::uint64_t saturating_subtract(std::uint64_t a, std::uint64_t b) {
    return a > b ? a - b : 0;
}

constexpr std::uint64_t saturating_multiply(std::uint64_t a, std::uint64_t b) {
    std::uint64_t product = 0;
    return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

/// A count as a double. The cost model mixes counts with rates throughout, and 53 bits are plenty.
constexpr double real(std::uint64_t count) {
    return static_cast<double>(count);
}

}  // namespace chorus
