#include "analysis/launch_footprint.hpp"
#include "core/tuning.hpp"

namespace chorus {

ByteSet Use::elements(SliceRange slices) const {
    const ByteSet bytes =
        extent.rows() <= tuning::most_private_rows ? extent.bytes(slices) : extent.hull(slices);
    ByteSet whole;
    for (const ByteRange range : bytes)
        whole.add({round_down(range.begin, merging.widest_store), round_up(range.end, merging.widest_store)});
    return merging.writable & whole;
}

LaunchFootprint LaunchFootprint::part(SliceRange slices) const {
    LaunchFootprint result{shape.part(slices), uses};
    for (Use& use : result.uses) use.extent = use.extent.part(slices);
    return result;
}

std::optional<LaunchFootprint> LaunchFootprint::folded(std::uint64_t cycle) const {
    if (shape.dimensions != 1 || shape.cycle != 0 || cycle >= shape.layers()) return std::nullopt;
    LaunchFootprint result = *this;
    result.shape.cycle = cycle;
    for (Use& use : result.uses) {
        std::optional<Extent> extent = use.extent.folded(cycle, shape.layers());
        if (!extent) return std::nullopt;
        use.extent = std::move(*extent);
    }
    if (result.overlapping_write() || result.has_cross_slice_reads() != has_cross_slice_reads())
        return std::nullopt;
    return result;
}

Touched LaunchFootprint::touched(Slot slot, SliceRange slices) const {
    return touched(slot, std::span(&slices, 1));
}

Touched LaunchFootprint::touched(Slot slot, std::span<const SliceRange> chunks) const {
    Touched result;
    for (const Use& use : uses) {
        if (use.slot != slot) continue;
        for (const SliceRange slices : chunks) {
            const ByteSet bytes = use.extent.bytes(slices);
            if (use.access != Access::overwrite) result.needed.add(bytes);
            if (use.access != Access::read) result.written.add(bytes);
        }
    }
    return result;
}

ByteRange LaunchFootprint::hull(Slot slot, SliceRange slices) const {
    ByteRange result;
    for (const Use& use : uses) {
        if (use.slot == slot) result = result.hull(use.extent.hull(slices));
    }
    return result;
}

ByteRange LaunchFootprint::written_hull(Slot slot) const {
    ByteRange result;
    for (const Use& use : uses) {
        if (use.slot == slot && use.access != Access::read)
            result = result.hull(use.extent.hull(shape.whole()));
    }
    return result;
}

bool LaunchFootprint::has_private_copies(Slot slot) const {
    return std::ranges::any_of(
        uses, [&](const Use& use) { return use.slot == slot && needs_private_copy(use.access); });
}

bool LaunchFootprint::has_private_copies() const {
    return std::ranges::any_of(uses, needs_private_copy, &Use::access);
}

Bytes Use::shared_by_halves(const Shape& shape) const {
    const std::uint64_t half = shape.slices() / 2;
    return saturating_subtract(extent.size({0, half}) + extent.size({half, shape.slices()}),
                               extent.size(shape.whole()));
}

bool Use::is_scattered() const {
    return extent.irregular() && extent.rows() > tuning::most_plain_boxes;
}

bool LaunchFootprint::is_scattered() const {
    return std::ranges::any_of(uses, &Use::is_scattered);
}

bool LaunchFootprint::irregular() const {
    return std::any_of(uses.begin(), uses.end(), [](const Use& use) { return use.extent.irregular(); });
}

std::optional<std::size_t> LaunchFootprint::overlapping_write() const {
    const auto conflict = [&](const Use& writer, const Use& other) {
        if (!needs_private_copy(writer.access))
            return other.access != Access::read && writer.extent.may_cross(other.extent);
        if (&writer == &other || (writer.access != Access::accumulate && other.access == Access::read))
            return false;
        // Each byte of a private copy can be initialized and merged in only one way.
        return (other.access != Access::read && !needs_private_copy(other.access)) ||
               writer.elements(shape.whole()).overlaps(other.elements(shape.whole()));
    };
    for (std::size_t index = 0; index < uses.size(); ++index) {
        if (uses[index].access == Access::read) continue;
        for (const Use& other : uses) {
            if (other.slot == uses[index].slot && conflict(uses[index], other)) return index;
        }
    }
    return std::nullopt;
}

bool LaunchFootprint::has_cross_slice_reads() const {
    for (const Use& writer : uses) {
        if (writer.access == Access::read || needs_private_copy(writer.access)) continue;
        for (const Use& other : uses) {
            if (&other != &writer && other.slot == writer.slot && writer.extent.may_cross(other.extent))
                return true;
        }
    }
    return false;
}

}  // namespace chorus
