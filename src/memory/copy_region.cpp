#include "memory/copy_region.hpp"

namespace chorus {

SmallVector<CopyRegion, 3> CopyRegion::cut(const Box& end, ByteRange range) const {
    SmallVector<CopyRegion, 3> parts;
    range = range & end.hull();
    if (range.empty()) return parts;

    const Bytes width = end.first.size();
    const auto bytes_before = [&, pitch = std::max(end.pitch, width)](Bytes position) {
        const Bytes distance = position - end.first.begin;
        return distance / pitch * width + std::min(distance % pitch, width);
    };
    for (Bytes next = bytes_before(range.begin), stop = bytes_before(range.end); next < stop;) {
        const Bytes length = std::min(width - next % width, stop - next);
        const std::uint64_t rows = length == width ? (stop - next) / width : 1;
        const auto part_of = [&](const Box& box) {
            const Bytes start = box.row(next / width).begin + next % width;
            return Box({start, start + length}, rows, box.pitch);
        };
        parts.push_back({source, part_of(from), target, part_of(to)});
        next += length * rows;
    }
    return parts;
}

}  // namespace chorus
