#include "engine/host_copy_tracker.hpp"

namespace chorus {

std::shared_ptr<const HostCopyTracker::Copy> HostCopyTracker::track(BufferId id, ByteSet bytes,
                                                                    std::uint64_t first_step) {
    // Each write to these bytes updates all their copies, and a loop may be hundreds of launches ahead.
    constexpr int most_copies = 4;
    if (id >= copies_.size()) copies_.resize(id + 1);
    const ByteRange hull = bytes.hull();
    const auto overlaps = [&](const Entry& entry) { return entry.hull.overlaps(hull); };
    if (is_tracked(id) && std::ranges::count_if(copies_[id], overlaps) >= most_copies) return nullptr;
    auto copy = std::make_shared<Copy>(Copy{std::move(bytes), first_step});
    copies_[id].push_back({hull, copy});
    return copy;
}

bool HostCopyTracker::is_tracked(BufferId id) {
    if (id >= copies_.size()) return false;
    auto& copies = copies_[id];
    copies.erase(
        std::remove_if(copies.begin(), copies.end(), [](const Entry& entry) { return entry.copy.expired(); }),
        copies.end());
    return !copies.empty();
}

void HostCopyTracker::note_write(const StepGraph::Node& node, BufferId id, const ByteSet& bytes) {
    for (const Entry& entry : copies_[id]) {
        if (!entry.hull.overlaps(bytes.hull())) continue;
        const std::shared_ptr<Copy> copy = entry.copy.lock();
        const bool harms =
            node.sequence < copy->first_step ? !node.completion.error.empty() : !node.completion.skipped;
        if (!harms || (copy->intact & bytes).empty()) continue;
        copy->intact.remove(bytes);
        copy->overwritten = true;
    }
}

void HostCopyTracker::step_finished(const StepGraph::Node& node) {
    if (copies_.empty()) return;
    const Step& step = node.step;
    if (const auto* copy = std::get_if<step::Copy>(&step.action)) {
        if (copy->to.space == Location::Space::host && is_tracked(copy->target))
            note_write(node, copy->target, ByteSet(copy->landing));
    } else if (const auto* fill = std::get_if<step::Fill>(&step.action)) {
        const ByteRange row{fill->to.offset, fill->to.offset + fill->size / fill->rows};
        if (step.device == the_host && is_tracked(fill->target))
            note_write(node, fill->target, ByteSet(Box(row, fill->rows, fill->to.pitch)));
    } else if (const auto* merge = std::get_if<step::Merge>(&step.action)) {
        if (is_tracked(merge->target)) note_write(node, merge->target, merge->range);
    } else if (const auto* run = std::get_if<step::Run>(&step.action);
               run != nullptr && planner_.devices()[step.device].zero_copy) {
        const LaunchDetails& launch = *node.owner->launch();
        const std::span<const BufferId> buffers = launch.buffers(step.device);
        for (Slot slot = 0; slot < buffers.size(); ++slot) {
            if (run->bindings[slot].is_view && is_tracked(buffers[slot]))
                note_write(node, buffers[slot], launch.written(slot, run->slices));
        }
    }
}

}  // namespace chorus
