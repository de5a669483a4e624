/// Evenly spaced rows of equal length: what one rectangular copy moves. A plain range is a box of one row.
#pragma once

#include "base/units.hpp"
#include "core/interval.hpp"

namespace chorus {

struct Box {
    /// Cards' copy engines hold a pitch in 32 bits, so Chorus makes no wider one by itself.
    static constexpr Bytes widest_pitch = gibibyte;

    ByteRange first;
    std::uint64_t rows = 1;
    Bytes pitch = 0;  ///< From the start of one row to that of the next. More than a row's length.

    Box() = default;
    Box(ByteRange row, std::uint64_t count = 1, Bytes distance = 0)
        : first(row), rows(count), pitch(count == 1 ? 0 : distance) {}

    bool empty() const { return first.empty(); }
    Bytes size() const { return first.size() * rows; }
    ByteRange hull() const { return {first.begin, first.end + (rows - 1) * pitch}; }
    ByteRange row(std::uint64_t index) const {
        return {first.begin + index * pitch, first.end + index * pitch};
    }

    /// The same shape, starting at `position`.
    Box at(Bytes position) const { return {{position, position + first.size()}, rows, pitch}; }

    /// Never false for boxes that share a byte. Boxes of one pitch in different columns do not overlap.
    bool may_overlap(const Box& other) const {
        if (empty() || other.empty() || !hull().overlaps(other.hull())) return false;
        const Bytes period = std::max(pitch, other.pitch);
        if (period == 0 || (pitch != other.pitch && rows > 1 && other.rows > 1)) return true;
        return overlap_modulo(first, other.first, period);
    }

    /// Whether some byte of `a` is a whole number of periods from some byte of `b`.
    static bool overlap_modulo(ByteRange a, ByteRange b, Bytes period) {
        const Bytes ahead = (b.begin % period + period - a.begin % period) % period;
        return ahead < a.size() || period - ahead < b.size();
    }

    bool operator==(const Box&) const = default;
};

}  // namespace chorus
