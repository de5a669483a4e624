#include "footprint/launch_footprint.hpp"

#include <algorithm>

namespace chorus {
namespace {

/// Whether two arguments for one buffer may reach the same byte from different slices, given that
/// `writer` alone does not.
bool collide(const Use& writer, const Use& other, SliceRange whole) {
    if (&writer == &other || writer.slot != other.slot) return false;
    if (!writer.extent.hull(whole).overlaps(other.extent.hull(whole))) return false;
    return writer.extent != other.extent;
}

}  // namespace

Touched LaunchFootprint::touched(Slot slot, SliceRange slices) const {
    Touched result;
    for (const Use& use : uses) {
        if (use.slot != slot) continue;
        const ByteSet bytes = use.extent.bytes(slices);
        if (use.access != Access::overwrite) result.needed.add(bytes);
        if (use.access != Access::read) result.written.add(bytes);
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

bool LaunchFootprint::accumulates(Slot slot) const {
    return std::any_of(uses.begin(), uses.end(),
                       [&](const Use& use) { return use.slot == slot && use.access == Access::accumulate; });
}

bool LaunchFootprint::irregular() const {
    return std::any_of(uses.begin(), uses.end(), [](const Use& use) { return use.extent.irregular(); });
}

std::optional<std::size_t> LaunchFootprint::overlapping_write() const {
    for (std::size_t index = 0; index < uses.size(); ++index) {
        const Use& use = uses[index];
        if (use.access == Access::read) continue;
        const bool private_copy = use.access == Access::accumulate;
        if (!private_copy && !use.extent.disjoint()) return index;
        for (const Use& other : uses) {
            // A private copy stands in for the whole buffer, so no other argument could see the real one.
            if (private_copy && &other != &use && other.slot == use.slot) return index;
            if (other.access != Access::read && collide(use, other, shape.whole())) return index;
        }
    }
    return std::nullopt;
}

bool LaunchFootprint::entangled() const {
    for (const Use& use : uses) {
        if (use.access == Access::read) continue;
        for (const Use& other : uses) {
            if (collide(use, other, shape.whole())) return true;
        }
    }
    return false;
}

}  // namespace chorus
