#pragma once

#include <chorus/error.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>

namespace chorus {

namespace detail {
struct FootprintReader;
}

/// The work-items that one device runs at a time: global ids from `begin` up to, not including, `end`.
struct Chunk {
    std::array<std::uint64_t, 3> begin;
    std::array<std::uint64_t, 3> end;
};

/// A run of a buffer's elements, from `begin` up to, not including, `end`.
struct Elements {
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
};

/// Which elements of a buffer a chunk touches. What falls outside the buffer is ignored.
class Footprint {
public:
    /// Widens `each`, `tile` or `rows` on both sides by so many work-items, groups or rows.
    [[nodiscard]] Footprint halo(std::uint64_t width) const {
        if (unit_ == Unit::fixed || unit_ == Unit::function) {
            throw Error("only each(), tile() and rows() take a halo");
        }
        Footprint result = *this;
        result.halo_ = width;
        return result;
    }

private:
    enum class Unit { item, group, row, fixed, function };

    Footprint(Unit unit, std::uint64_t count, std::uint64_t first = 0)
        : unit_(unit), count_(count), first_(first) {}

    friend struct detail::FootprintReader;
    friend Footprint each(std::uint64_t);
    friend Footprint tile(std::uint64_t);
    friend Footprint rows(std::uint64_t);
    friend Footprint fixed(std::uint64_t, std::uint64_t);
    friend Footprint by_chunk(std::function<Elements(const Chunk&)>);

    Unit unit_;
    std::uint64_t count_;
    std::uint64_t first_;
    std::uint64_t halo_ = 0;
    std::function<Elements(const Chunk&)> function_;
};

/// Each work-item has `count` consecutive elements. Items are numbered with dimension 0 running fastest.
inline Footprint each(std::uint64_t count = 1) {
    return {Footprint::Unit::item, count};
}

/// Each work-group has `count` consecutive elements. The range must give its local size.
inline Footprint tile(std::uint64_t count = 1) {
    return {Footprint::Unit::group, count};
}

/// Each global id of the range's last dimension has `length` consecutive elements: a row of a picture, a
/// plane of a volume.
inline Footprint rows(std::uint64_t length) {
    return {Footprint::Unit::row, length};
}

/// The same `count` elements from `first` on, for every chunk.
inline Footprint fixed(std::uint64_t first, std::uint64_t count) {
    return {Footprint::Unit::fixed, count, first};
}

/// The whole buffer, for every chunk.
inline Footprint all() {
    return fixed(0, UINT64_MAX);
}

/// What `function` answers. It is called for up to 256 chunks before the launch returns, and never later.
inline Footprint by_chunk(std::function<Elements(const Chunk&)> function) {
    if (!function) throw Error("by_chunk() needs a function");
    Footprint result(Footprint::Unit::function, 0);
    result.function_ = std::move(function);
    return result;
}

}  // namespace chorus
