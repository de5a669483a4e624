#pragma once

#include "base/small_vector.hpp"
#include "base/units.hpp"
#include "region/box.hpp"

#include <span>

namespace chorus {

/// A set of byte positions, kept as sorted ranges that are not empty and do not touch.
class ByteSet {
public:
    ByteSet() = default;
    ByteSet(ByteRange range) { add(range); }
    explicit ByteSet(const Box& box);

    bool empty() const { return ranges_.empty(); }
    Bytes size() const;
    ByteRange hull() const {
        return empty() ? ByteRange{} : ByteRange{ranges_.front().begin, ranges_.back().end};
    }

    auto begin() const { return ranges_.begin(); }
    auto end() const { return ranges_.end(); }

    /// The same bytes, with each long run of evenly spaced ranges as one box.
    SmallVector<Box, 2> boxes() const;

    bool contains(ByteRange range) const;
    bool contains(const ByteSet& other) const;
    bool overlaps(ByteRange range) const { return !overlapping(range).empty(); }

    void add(ByteRange range);
    void add(const ByteSet& other);
    void remove(ByteRange range);
    void remove(const ByteSet& other);

    ByteSet operator&(const ByteSet& other) const;
    ByteSet operator-(const ByteSet& other) const;
    bool operator==(const ByteSet&) const = default;

private:
    /// Up to this many ranges are added or removed one by one. More are merged in a single pass.
    static constexpr std::size_t few = 4;

    std::span<const ByteRange> overlapping(ByteRange range) const;
    void append(ByteRange range);

    SmallVector<ByteRange, 2> ranges_;
};

}  // namespace chorus
