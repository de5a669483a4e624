#include "engine/speculation.hpp"

namespace chorus {
namespace {

constexpr ByteRange flag_bytes{0, sizeof(std::uint32_t)};

}  // namespace

Speculation::Speculation(EngineState& state, Task& task, const LaunchRequest& request)
    : state_(state), buffers_(request.buffers), view_(request.view()) {
    const LaunchFootprint& footprint = *view_.footprint;
    for (Slot slot = 0; slot < buffers_.size(); ++slot) {
        if (footprint.has_private_copies(slot)) continue;
        const Touched touched = footprint.touched(slot, footprint.shape.whole());
        const ByteSet changed = touched.needed & touched.written;
        if (changed.empty()) continue;
        const BufferId copy = add_temporary(state, task, state.planner().directory(buffers_[slot]).size);
        for (const Box& box : changed.boxes()) saved_.push_back({buffers_[slot], box, copy, box});
    }
    if (request.spec->may_print) {
        const Slot slot = buffers_.size();
        buffers_.push_back(
            add_temporary(state, task, flag_bytes.end, std::make_shared<const std::vector<std::byte>>(1)));
        with_flag_ = footprint;
        with_flag_->uses.push_back(
            {slot, Access::speculate, Extent({Sweep::still(footprint.shape.whole(), flag_bytes)})});
        view_.footprint = &*with_flag_;
    }
    view_.buffers = buffers_;
    for (const CopyRegion& region : saved_) state.planner().transfers().copy(region);
}

Operand Speculation::print_flag() const {
    return with_flag_ ? Operand{.slot = buffers_.size() - 1, .range = flag_bytes} : Operand();
}

bool Speculation::has_failed(const Merger& merger) const {
    return std::ranges::count(merger.contenders(), true) > 1 ||
           (with_flag_ && std::ranges::count(merger.contenders(buffers_.size() - 1), true) > 0);
}

void Speculation::undo() const {
    for (const CopyRegion& region : saved_)
        state_.planner().transfers().copy({region.target, region.to, region.source, region.from});
}

}  // namespace chorus
