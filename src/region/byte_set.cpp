#include "region/byte_set.hpp"

#include <algorithm>

namespace chorus {

std::span<const ByteRange> ByteSet::overlapping(ByteRange range) const {
    if (range.empty()) return {};
    const auto first =
        std::partition_point(begin(), end(), [&](ByteRange r) { return r.end <= range.begin; });
    const auto last = std::partition_point(first, end(), [&](ByteRange r) { return r.begin < range.end; });
    return {first, last};
}

Bytes ByteSet::size() const {
    Bytes total = 0;
    for (const ByteRange range : ranges_) total += range.size();
    return total;
}

bool ByteSet::contains(ByteRange range) const {
    const auto found = overlapping(range);
    return range.empty() || (!found.empty() && found.front().contains(range));
}

bool ByteSet::contains(const ByteSet& other) const {
    return std::all_of(other.begin(), other.end(), [&](ByteRange range) { return contains(range); });
}

void ByteSet::add(ByteRange range) {
    if (range.empty()) return;
    const auto first = std::partition_point(ranges_.begin(), ranges_.end(),
                                            [&](ByteRange r) { return r.end < range.begin; });
    const auto last =
        std::partition_point(first, ranges_.end(), [&](ByteRange r) { return r.begin <= range.end; });
    if (first == last) {
        ranges_.insert(first, range);
    } else {
        *first = range.hull(*first).hull(*(last - 1));
        ranges_.erase(first + 1, last);
    }
}

void ByteSet::add(const ByteSet& other) {
    for (const ByteRange range : other) add(range);
}

void ByteSet::remove(ByteRange range) {
    const auto found = overlapping(range);
    if (found.empty()) return;
    const ByteRange before{found.front().begin, range.begin};
    const ByteRange after{range.end, found.back().end};

    const auto first = ranges_.begin() + (found.data() - ranges_.data());
    auto position = ranges_.erase(first, first + std::ssize(found));
    if (!after.empty()) position = ranges_.insert(position, after);
    if (!before.empty()) ranges_.insert(position, before);
}

void ByteSet::remove(const ByteSet& other) {
    for (const ByteRange range : other.overlapping(hull())) remove(range);
}

ByteSet ByteSet::operator&(const ByteSet& other) const {
    ByteSet result;
    for (const ByteRange mine : overlapping(other.hull())) {
        for (const ByteRange theirs : other.overlapping(mine)) result.ranges_.push_back(mine & theirs);
    }
    return result;
}

ByteSet ByteSet::operator-(const ByteSet& other) const {
    ByteSet result = *this;
    result.remove(other);
    return result;
}

}  // namespace chorus
