#include "frontends/icd/region.hpp"
#include "core/tuning.hpp"

namespace chorus::icd {

ByteRange PitchedRegion::hull(const Sizes& extent) const {
    return {offset, saturating_add(offset, offset_of({extent[0], extent[1] - 1, extent[2] - 1}, pitches))};
}

ByteSet PitchedRegion::bytes(const Sizes& extent) const {
    ByteSet all;
    for (const CopyRegion& copy : copy_regions(*this, *this, extent)) all.add(ByteSet(copy.from));
    return all;
}

Sizes triple(const std::size_t* numbers) {
    require(numbers != nullptr, CL_INVALID_VALUE);
    return {numbers[0], numbers[1], numbers[2]};
}

Sizes region_size(const std::size_t* numbers) {
    const Sizes size = triple(numbers);
    require(std::ranges::min(size) > 0, CL_INVALID_VALUE);
    return size;
}

Pitches resolve_pitches(Pitches given, const Sizes& extent, cl_int otherwise) {
    const Bytes row = given.row != 0 ? given.row : extent[0];
    const Bytes packed = saturating_multiply(row, extent[1]);
    const Bytes slice = given.slice != 0 ? given.slice : packed;
    require(row >= extent[0] && slice >= packed, otherwise);
    return {row, slice};
}

Bytes offset_of(const Sizes& position, Pitches pitches) {
    return saturating_add(position[0], saturating_add(saturating_multiply(position[1], pitches.row),
                                                      saturating_multiply(position[2], pitches.slice)));
}

SmallVector<CopyRegion, 1> copy_regions(const PitchedRegion& from, const PitchedRegion& to,
                                        const Sizes& extent) {
    struct Level {
        std::uint64_t count;
        Bytes from_pitch;
        Bytes to_pitch;
    };
    // Merge a dimension into the one below it if the two are contiguous in both source and target.
    SmallVector<Level, 3> levels{{extent[0], 1, 1}};
    for (const Level next : {Level{extent[1], from.pitches.row, to.pitches.row},
                             Level{extent[2], from.pitches.slice, to.pitches.slice}}) {
        Level& last = levels.back();
        if (next.count == 1 || (next.from_pitch == last.count * last.from_pitch &&
                                next.to_pitch == last.count * last.to_pitch)) {
            last.count *= next.count;
        } else {
            levels.push_back(next);
        }
    }
    levels.resize(3, {1, 0, 0});
    if (levels[1].count < tuning::thin_region_rows && levels[2].count > 4 * levels[1].count &&
        std::max(levels[2].from_pitch, levels[2].to_pitch) <= Box::widest_pitch)
        std::swap(levels[1], levels[2]);

    SmallVector<CopyRegion, 1> result;
    for (std::uint64_t slice = 0; slice < levels[2].count; ++slice) {
        const auto box = [&](Bytes start, Bytes Level::*pitch) {
            const Bytes begin = start + slice * (levels[2].*pitch);
            return Box({begin, begin + levels[0].count}, levels[1].count, levels[1].*pitch);
        };
        result.push_back(
            {from.buffer, box(from.offset, &Level::from_pitch), to.buffer, box(to.offset, &Level::to_pitch)});
    }
    return result;
}

}  // namespace chorus::icd
