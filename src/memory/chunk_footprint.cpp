#include "memory/chunk_footprint.hpp"

#include "core/tuning.hpp"

namespace chorus {
namespace {

SmallVector<Box, 2> boxes_for_ordering(const ByteSet& bytes) {
    SmallVector<Box, 2> boxes = bytes.boxes();
    return boxes.size() > tuning::most_ordered_boxes ? SmallVector<Box, 2>{bytes.hull()} : boxes;
}

}  // namespace

std::shared_ptr<const ChunkFootprint> footprint_of_chunk(const LaunchFootprint& launch, SliceRange slices) {
    std::size_t count = 0;
    for (const Use& use : launch.uses) count = std::max(count, use.slot + 1);
    auto slots = std::make_shared<ChunkFootprint>(count);
    for (Slot slot = 0; slot < count; ++slot) {
        auto& [hull, touched, reads, writes] = (*slots)[slot];
        hull = launch.hull(slot, slices);
        touched = launch.touched(slot, slices);
        writes = boxes_for_ordering(touched.written);
        if (touched.needed != touched.written) reads = boxes_for_ordering(touched.needed);
    }
    return slots;
}

ChunkFootprints::ChunkFootprints(std::shared_ptr<const LaunchFootprint> launch, std::size_t devices)
    : launch_(std::move(launch)), most_kept_(tuning::chunk_footprints_kept * devices) {
    std::uint64_t rows = 0;
    for (const Use& use : launch_->uses) rows += use.extent.rows();
    if (rows > tuning::most_kept_rows) most_kept_ = 0;
}

std::shared_ptr<const ChunkFootprint> ChunkFootprints::of(SliceRange slices) {
    const auto known = std::ranges::find(kept_, slices, &decltype(kept_)::value_type::first);
    if (known != kept_.end()) return known->second;
    auto made = footprint_of_chunk(*launch_, slices);
    kept_.emplace_back(slices, made);
    if (kept_.size() > most_kept_) kept_.erase(kept_.begin());
    return made;
}

}  // namespace chorus
