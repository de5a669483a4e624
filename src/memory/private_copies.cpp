#include "memory/private_copies.hpp"

#include <algorithm>

namespace chorus {

PrivateCopies::PrivateCopies(Planner& planner, const LaunchView& launch, std::vector<Share> shares,
                             std::vector<Origin> origins, std::vector<Pattern> identities)
    : planner_(planner),
      launch_(launch),
      shares_(std::move(shares)),
      origins_(std::move(origins)),
      identities_(std::move(identities)) {
    for (Share& share : shares_) {
        share.prepared.resize(launch.buffers.size());
        share.written.resize(launch.footprint->uses.size());
    }
}

void PrivateCopies::prepare(std::size_t share, SliceRange slices) {
    Share& own = shares_[share];
    for (std::size_t index = 0; index < launch_.footprint->uses.size(); ++index) {
        const Use& use = launch_.footprint->uses[index];
        const BufferId original = launch_.buffers[use.slot];
        const BufferId copy = own.buffers[use.slot];
        if (copy == original || origins_[use.slot] == Origin::kept) continue;

        const ByteSet bytes = use.access == Access::read ? use.extent.bytes(slices) : use.elements(slices);
        const ByteSet fresh = bytes - own.prepared[use.slot];
        own.prepared[use.slot].add(fresh);
        if (use.access != Access::read) own.written[index].add(bytes);
        if (identities_[index]) {
            for (const ByteRange range : fresh) planner_.transfers().fill(copy, range, identities_[index]);
        } else if (origins_[use.slot] == Origin::device && !planner_.devices()[own.device].zero_copy) {
            planner_.transfers().duplicate_on(own.device, original, fresh, copy);
        } else {
            planner_.transfers().duplicate(original, fresh, copy);
        }
    }
}

ByteSet PrivateCopies::contested(std::size_t use) const {
    ByteSet once;
    ByteSet twice;
    for (const Share& share : shares_) {
        twice.add(once & share.written[use]);
        once.add(share.written[use]);
    }
    return twice;
}

void PrivateCopies::copy_back_uncontested(std::size_t use) {
    const Slot slot = launch_.footprint->uses[use].slot;
    const ByteSet left = contested(use);
    for (Share& share : shares_) {
        const ByteSet own = share.written[use] - left;
        for (const Box& box : own.boxes())
            planner_.transfers().copy({share.buffers[slot], box, launch_.buffers[slot], box});
        share.written[use].remove(own);
    }
}

/// A change shows only against the buffer's old value, so each range merges all its copies in one step.
void PrivateCopies::merge_on_host(std::size_t use, std::optional<std::size_t> only) {
    const std::span<const Share> merged = only ? std::span(shares_).subspan(*only, 1) : std::span(shares_);
    std::vector<Bytes> edges;
    for (const Share& share : merged) {
        for (const ByteRange range : share.written[use]) edges.insert(edges.end(), {range.begin, range.end});
    }
    std::ranges::sort(edges);
    const Slot slot = launch_.footprint->uses[use].slot;
    for (std::size_t edge = 1; edge < edges.size(); ++edge) {
        step::Merge merge{{}, launch_.buffers[slot], {edges[edge - 1], edges[edge]}, use};
        for (const Share& share : merged) {
            if (share.written[use].overlaps(merge.range)) merge.sources.push_back(share.buffers[slot]);
        }
        if (!merge.sources.empty()) planner_.merge(std::move(merge));
    }
}

}  // namespace chorus
