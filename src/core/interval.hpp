/// A half-open interval: the positions from `begin` up to `end`. `Unit` keeps bytes and slices apart.
#pragma once

#include <algorithm>
#include <cstdint>

namespace chorus {

template <class Unit>
struct Interval {
    std::uint64_t begin = 0;
    std::uint64_t end = 0;

    bool empty() const { return begin >= end; }
    std::uint64_t size() const { return empty() ? 0 : end - begin; }
    bool contains(Interval other) const {
        return other.empty() || (begin <= other.begin && other.end <= end);
    }
    bool overlaps(Interval other) const { return !(*this & other).empty(); }

    Interval operator&(Interval other) const {
        return {std::max(begin, other.begin), std::min(end, other.end)};
    }

    /// The smallest interval that contains both.
    Interval hull(Interval other) const {
        if (empty()) return other;
        if (other.empty()) return *this;
        return {std::min(begin, other.begin), std::max(end, other.end)};
    }

    bool operator==(const Interval&) const = default;
};

using ByteRange = Interval<struct ByteUnit>;

}  // namespace chorus
