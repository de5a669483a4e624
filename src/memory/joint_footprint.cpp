#include "memory/joint_footprint.hpp"

#include "core/tuning.hpp"

namespace chorus {

JointFootprint::JointFootprint(std::vector<Launch> given) : launches(std::move(given)) {
    std::vector<Touched> touched;
    for (const Launch& launch : launches) {
        SmallVector<Slot>& places = slots.emplace_back();
        for (const BufferId id : launch.buffers) {
            const Touched& own = (*launch.bytes)[places.size()].touched;
            const Slot slot =
                places.emplace_back(static_cast<Slot>(std::ranges::find(buffers, id) - buffers.begin()));
            if (slot == buffers.size()) buffers.push_back(id);
            touched.resize(buffers.size());
            // What an earlier launch has written need not come from elsewhere.
            touched[slot].needed.add(own.needed - touched[slot].written);
            touched[slot].written.add(own.written);
        }
    }
    for (Slot slot = 0; slot < buffers.size(); ++slot) {
        const auto& [needed, written] = touched[slot];
        for (const auto& [access, set] : {std::pair(Access::read, needed - written),
                                          {Access::update, changed_in_place.emplace_back(needed & written)},
                                          {Access::overwrite, written - needed}}) {
            // Every slot needs a use, even if nothing touches it.
            if (!set.empty() || access == Access::read)
                footprint.uses.push_back({slot, access, Extent::of_sets({set}), slot});
        }
    }
    bytes = footprint_of_chunk(footprint, footprint.shape.whole());
}

std::shared_ptr<const JointFootprint> JointFootprints::of(std::vector<JointFootprint::Launch> launches) {
    auto found = std::ranges::find_if(kept_, [&](const auto& known) { return known->launches == launches; });
    if (found == kept_.end())
        found = kept_.insert(found, std::make_shared<const JointFootprint>(std::move(launches)));
    kept_.splice(kept_.begin(), kept_, found);
    if (kept_.size() > tuning::joint_footprints_kept) kept_.pop_back();
    return kept_.front();
}

}  // namespace chorus
