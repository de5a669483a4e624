#include "core/local_size.hpp"
#include "core/tuning.hpp"

#include <bit>

namespace chorus {
namespace {

std::uint64_t largest_divisor(std::uint64_t size, std::uint64_t most) {
    while (size % most != 0) --most;
    return most;
}

std::uint64_t fast_size(std::uint64_t size, std::uint64_t most) {
    if (size <= most) return size;
    const std::uint64_t power = std::bit_floor(most);
    return size % power != 0 && size % (power / 2) == 0 ? power / 2 : power;
}

}  // namespace

bool GroupLimits::allow(const Sizes& local) const {
    return local[0] <= sizes[0] && local[1] <= sizes[1] && local[2] <= sizes[2] &&
           local[0] * local[1] * local[2] <= items;
}

GroupLimits GroupLimits::operator&(const GroupLimits& other) const {
    return {std::min(items, other.items),
            {std::min(sizes[0], other.sizes[0]), std::min(sizes[1], other.sizes[1]),
             std::min(sizes[2], other.sizes[2])}};
}

void WorkGroupHints::add(std::uint64_t compute_units, bool is_cpu) {
    add({1, compute_units * (is_cpu ? tuning::cpu_groups_per_unit : tuning::card_groups_per_unit),
         is_cpu ? tuning::cpu_group_width : tuning::card_group_width, !is_cpu});
}

void WorkGroupHints::add(const WorkGroupHints& others) {
    devices += others.devices;
    groups = std::max(groups, others.groups);
    width = std::max(width, others.width);
    likes_tiles = likes_tiles || others.likes_tiles;
}

Sizes choose_local_size(const Shape& shape, const GroupLimits& limits, bool uniform, WorkGroupHints hints) {
    const std::uint64_t wanted = std::clamp(shape.items() / (hints.groups * hints.devices), hints.width,
                                            tuning::preferred_group_items);
    const unsigned axis = shape.axis();
    Sizes local{1, 1, 1};
    std::uint64_t items = 1;
    for (unsigned d = 0; d <= axis; ++d) {
        std::uint64_t most = std::min(wanted, limits.items) / items;
        if (d < axis && hints.likes_tiles) most = std::min(most, tuning::widest_tile);
        if (d == axis && hints.devices > 1) {
            const std::uint64_t thin = shape.global[d] / (tuning::slices_per_device * hints.devices);
            most = std::min(most, std::max(thin, divide_up(hints.width, items)));
        }
        most = std::clamp<std::uint64_t>(most, 1, limits.sizes[d]);
        local[d] = uniform ? largest_divisor(shape.global[d], most) : fast_size(shape.global[d], most);
        items *= local[d];
    }
    return local;
}

}  // namespace chorus
