#pragma once

#include "base/small_vector.hpp"
#include "base/units.hpp"
#include "region/interval.hpp"

#include <span>

namespace chorus {

/// A set of byte positions, kept as sorted ranges that are not empty and do not touch.
class ByteSet {
public:
    ByteSet() = default;
    ByteSet(ByteRange range) { add(range); }

    bool empty() const { return ranges_.empty(); }
    Bytes size() const;
    ByteRange hull() const {
        return empty() ? ByteRange{} : ByteRange{ranges_.front().begin, ranges_.back().end};
    }

    auto begin() const { return ranges_.begin(); }
    auto end() const { return ranges_.end(); }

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
    std::span<const ByteRange> overlapping(ByteRange range) const;

    SmallVector<ByteRange, 2> ranges_;
};

}  // namespace chorus
