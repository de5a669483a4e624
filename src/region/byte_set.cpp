#include "region/byte_set.hpp"

#include <algorithm>

namespace chorus {

ByteSet::ByteSet(const Box& box) {
    for (std::uint64_t row = 0; row < box.rows; ++row) append(box.row(row));
}

/// `range` must not begin before the last one does.
void ByteSet::append(ByteRange range) {
    if (range.empty()) return;
    if (!empty() && range.begin <= ranges_.back().end) {
        ranges_.back().end = std::max(ranges_.back().end, range.end);
    } else {
        ranges_.push_back(range);
    }
}

SmallVector<Box, 2> ByteSet::boxes() const {
    constexpr std::size_t fewest_rows = 4;
    constexpr Bytes widest_pitch = gibibyte;  // cards' copy engines hold it in 32 bits

    SmallVector<Box, 2> result;
    for (std::size_t next = 0; next < ranges_.size(); next += result.back().rows) {
        const std::span rest = std::span(ranges_).subspan(next);
        Box box(rest[0]);
        if (rest.size() >= fewest_rows) box.pitch = rest[1].begin - rest[0].begin;
        while (box.rows < rest.size() && rest[box.rows] == box.row(box.rows)) ++box.rows;
        result.push_back(box.rows >= fewest_rows && box.pitch <= widest_pitch ? box : Box(rest[0]));
    }
    return result;
}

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
    if (contains(other.hull())) return true;
    const auto* mine = begin();
    for (const ByteRange range : other) {
        if (mine != end() && mine->end <= range.begin) ++mine;  // in sets of one pitch it is the very next
        if ((mine == end() || !mine->contains(range)) && !contains(range)) return false;
    }
    return true;
}

void ByteSet::add(ByteRange range) {
    if (empty() || range.begin >= ranges_.back().begin) return append(range);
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
    if (other.ranges_.size() <= few) {
        for (const ByteRange range : other) add(range);
        return;
    }
    ByteSet merged;
    merged.ranges_.reserve(ranges_.size() + other.ranges_.size());
    const auto* theirs = other.begin();
    for (const ByteRange mine : ranges_) {
        for (; theirs != other.end() && theirs->begin < mine.begin; ++theirs) merged.append(*theirs);
        merged.append(mine);
    }
    for (; theirs != other.end(); ++theirs) merged.append(*theirs);
    *this = std::move(merged);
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
    const std::span<const ByteRange> holes = other.overlapping(hull());
    if (holes.size() <= few) {
        for (const ByteRange range : holes) remove(range);
        return;
    }
    ByteSet rest;
    auto hole = holes.begin();
    for (ByteRange mine : ranges_) {
        for (; hole != holes.end() && hole->begin < mine.end; ++hole) {
            rest.append({mine.begin, hole->begin});
            mine.begin = std::max(mine.begin, hole->end);
            if (hole->end > mine.end) break;  // it may reach into the next range too
        }
        rest.append(mine);
    }
    *this = std::move(rest);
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
