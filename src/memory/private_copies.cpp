#include "memory/private_copies.hpp"

namespace chorus {

PrivateCopies::PrivateCopies(Planner& planner, const LaunchView& launch, std::size_t shares, Maker maker)
    : planner_(planner), launch_(launch), maker_(std::move(maker)), shares_(shares) {
    for (Copies& copies : shares_) {
        copies.buffers.assign(launch.buffers.begin(), launch.buffers.end());
        copies.prepared.resize(launch.buffers.size());
        copies.written.resize(launch.footprint->uses.size());
        for (Slot slot = 0; slot < launch.buffers.size(); ++slot) {
            if (!launch.footprint->has_private_copies(slot)) continue;
            copies.buffers[slot] = maker_.new_buffer(planner.directory(launch.buffers[slot]).size);
        }
    }
}

void PrivateCopies::prepare(std::size_t share, SliceRange slices) {
    Copies& copies = shares_[share];
    for (std::size_t index = 0; index < launch_.footprint->uses.size(); ++index) {
        const Use& use = launch_.footprint->uses[index];
        const BufferId original = launch_.buffers[use.slot];
        const BufferId copy = copies.buffers[use.slot];
        if (copy == original) continue;

        const ByteSet bytes = use.access == Access::read ? use.extent.bytes(slices) : use.elements(slices);
        const ByteSet fresh = bytes - copies.prepared[use.slot];
        copies.prepared[use.slot].add(fresh);
        if (use.access != Access::read) copies.written[index].add(bytes);
        if (use.access != Access::accumulate) {
            planner_.duplicate(original, fresh, copy);
            continue;
        }
        for (const ByteRange range : fresh) planner_.fill(copy, range, maker_.identity(use));
    }
}

void PrivateCopies::merge() {
    for (std::size_t index = 0; index < launch_.footprint->uses.size(); ++index) merge_use(index);
}

/// A change shows only against the buffer's old value, so each range merges all its copies in one step.
void PrivateCopies::merge_use(std::size_t index) {
    std::vector<Bytes> edges;
    for (const Copies& copies : shares_) {
        for (const ByteRange range : copies.written[index])
            edges.insert(edges.end(), {range.begin, range.end});
    }
    std::ranges::sort(edges);

    const Slot slot = launch_.footprint->uses[index].slot;
    for (std::size_t edge = 1; edge < edges.size(); ++edge) {
        step::Merge merge{{}, launch_.buffers[slot], {edges[edge - 1], edges[edge]}, index};
        for (const Copies& copies : shares_) {
            if (copies.written[index].overlaps(merge.range)) merge.sources.push_back(copies.buffers[slot]);
        }
        if (!merge.sources.empty()) planner_.merge(std::move(merge));
    }
}

}  // namespace chorus
