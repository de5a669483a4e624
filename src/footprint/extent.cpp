#include "footprint/extent.hpp"

#include "base/error.hpp"

namespace chorus {

/// The one place that sees inside the public Footprint. All products saturate: a declaration may reach
/// past any buffer, and must then be cut off rather than wrap around.
struct detail::FootprintReader {
    using Unit = Footprint::Unit;

    static bool is_sampled(const Footprint& footprint) { return footprint.unit_ == Unit::function; }
    static bool counts_groups(const Footprint& footprint) { return footprint.unit_ == Unit::group; }

    static std::array<std::uint64_t, 4> fingerprint(const Footprint& footprint) {
        return {static_cast<std::uint64_t>(footprint.unit_), footprint.count_, footprint.first_,
                footprint.halo_};
    }

    /// Items, groups or rows: how many precede the launch, are in it, and are in a slice.
    struct Units {
        std::uint64_t before;
        std::uint64_t total;
        std::uint64_t per_slice;
    };

    static Units count_units(Unit unit, const Shape& shape) {
        const unsigned axis = shape.axis();
        const unsigned last = shape.dimensions - 1;
        const std::uint64_t thickness = shape.groups_per_slice * shape.local[axis];
        if (unit == Unit::row) return {shape.offset[last], shape.global[last], axis == last ? thickness : 0};
        if (unit == Unit::group) {
            const std::uint64_t groups = shape.groups(0) * shape.groups(1) * shape.groups(2);
            return {0, groups, groups / shape.groups(axis) * shape.groups_per_slice};
        }
        if (shape.dimensions > 1 && shape.offset != Sizes{}) {
            fail("each() has no meaning with an offset in several dimensions: use rows() or by_chunk()");
        }
        return {shape.offset[0], shape.items(), shape.items() / shape.global[axis] * thickness};
    }

    static void sample(const Footprint& footprint, const Shape& shape, Bytes element_size, Extent& extent) {
        std::vector<ByteRange> samples;
        for (std::uint64_t slice = 0; slice < shape.slices(); ++slice) {
            const Elements elements = footprint.function_(shape.chunk({slice, slice + 1}));
            if (elements.begin > elements.end) {
                fail("a by_chunk() function returned elements from {} back to {}", elements.begin,
                     elements.end);
            }
            samples.push_back(
                {saturating_multiply(elements.begin, element_size),
                 std::min(extent.buffer_size_, saturating_multiply(elements.end, element_size))});
        }
        extent.samples_ = std::make_shared<const std::vector<ByteRange>>(std::move(samples));
    }

    static void read(const Footprint& footprint, const Shape& shape, Bytes element_size, Extent& extent) {
        const Bytes unit_size = saturating_multiply(footprint.count_, element_size);
        if (footprint.unit_ == Unit::function) {
            sample(footprint, shape, element_size, extent);
        } else if (footprint.unit_ == Unit::fixed) {
            extent.first_ = saturating_multiply(footprint.first_, element_size);
            extent.last_ = saturating_add(extent.first_, unit_size);
        } else {
            const Units units = count_units(footprint.unit_, shape);
            extent.first_ = saturating_multiply(units.before, unit_size);
            extent.last_ = saturating_add(extent.first_, saturating_multiply(units.total, unit_size));
            extent.stride_ = saturating_multiply(units.per_slice, unit_size);
            extent.halo_ = saturating_multiply(footprint.halo_, unit_size);
        }
    }
};

bool Extent::is_sampled(const Footprint& footprint) {
    return detail::FootprintReader::is_sampled(footprint);
}

bool Extent::counts_groups(const Footprint& footprint) {
    return detail::FootprintReader::counts_groups(footprint);
}

std::array<std::uint64_t, 4> Extent::fingerprint(const Footprint& footprint) {
    return detail::FootprintReader::fingerprint(footprint);
}

Extent::Extent(const Footprint& footprint, const Shape& shape, Bytes element_size, Bytes buffer_size)
    : buffer_size_(buffer_size) {
    detail::FootprintReader::read(footprint, shape, element_size, *this);
}

ByteSet Extent::bytes(SliceRange slices) const {
    if (!samples_) return hull(slices);
    ByteSet result;
    for (std::uint64_t slice = slices.begin; slice < slices.end; ++slice) result.add((*samples_)[slice]);
    return result;
}

ByteRange Extent::hull(SliceRange slices) const {
    if (slices.empty()) return {};
    if (samples_) return bytes(slices).hull();

    const auto edge = [&](std::uint64_t slice) {
        return std::min(last_, saturating_add(first_, saturating_multiply(slice, stride_)));
    };
    const ByteRange own =
        stride_ == 0 ? ByteRange{first_, last_} : ByteRange{edge(slices.begin), edge(slices.end)};
    const ByteRange result{saturating_subtract(own.begin, halo_),
                           std::min(buffer_size_, saturating_add(own.end, halo_))};
    return result.empty() ? ByteRange{} : result;
}

bool Extent::disjoint() const {
    if (!samples_) return (stride_ != 0 && halo_ == 0) || hull({0, 1}).empty();
    ByteSet seen;
    for (const ByteRange range : *samples_) {
        if (seen.overlaps(range)) return false;
        seen.add(range);
    }
    return true;
}

}  // namespace chorus
