#pragma once

#include "footprint/shape.hpp"
#include "region/byte_set.hpp"

#include <chorus/footprint.hpp>

#include <memory>
#include <vector>

namespace chorus {

/// The bytes of one buffer that a run of slices may touch through one argument. It is plain data: no code
/// of the user's runs once it is made.
class Extent {
public:
    /// A function of the chunk is sampled once per slice, so a launch that has one has no more than this.
    static constexpr std::uint64_t most_sampled_slices = 256;

    static bool is_sampled(const Footprint& footprint);
    static bool counts_groups(const Footprint& footprint);

    /// Equal for declarations that mean the same, unless they are sampled.
    static std::array<std::uint64_t, 4> fingerprint(const Footprint& footprint);

    /// Throws where the declaration has no meaning for this shape.
    Extent(const Footprint& footprint, const Shape& shape, Bytes element_size, Bytes buffer_size);

    ByteSet bytes(SliceRange slices) const;
    ByteRange hull(SliceRange slices) const;

    /// Whether no byte belongs to two slices.
    bool disjoint() const;

    /// Whether slices differ in more than their position, so that none stands for the others.
    bool irregular() const { return samples_ != nullptr; }

    /// How many slices at each end of a run own the bytes that the neighbouring run's halo reaches.
    std::uint64_t halo_slices() const { return stride_ == 0 ? 0 : divide_up(halo_, stride_); }

    /// Whether this is `other` with a wider halo.
    bool widens(const Extent& other) const {
        return halo_ > other.halo_ && first_ == other.first_ && stride_ == other.stride_;
    }

    bool operator==(const Extent&) const = default;

private:
    friend struct detail::FootprintReader;

    // Slices [a, b) touch [first + a * stride, first + b * stride) up to `last`, and a halo on both sides.
    // With no stride, they touch [first, last).
    Bytes first_ = 0;
    Bytes last_ = 0;
    Bytes stride_ = 0;
    Bytes halo_ = 0;
    Bytes buffer_size_;
    std::shared_ptr<const std::vector<ByteRange>> samples_;
};

}  // namespace chorus
