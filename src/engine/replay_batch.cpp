#include "engine/replay_batch.hpp"

namespace chorus {

ReplayBatch::ReplayBatch(DeviceId device, std::size_t most_calls) : device_(device) {
    runs_.reserve(most_calls);
    distinct_of_.reserve(most_calls);
}

void ReplayBatch::add(const Call& call) {
    const std::span<const BufferId> buffers = call.view.buffers;
    auto same = std::ranges::find_if(distinct_, [&](const JointFootprint::Launch& known) {
        return known.bytes == call.bytes && std::ranges::equal(known.buffers, buffers);
    });
    if (same == distinct_.end())
        same = distinct_.insert(same, {call.bytes, {buffers.begin(), buffers.end()}});
    distinct_of_.push_back(static_cast<std::size_t>(same - distinct_.begin()));
    runs_.push_back(call.run);
    expected_ += call.expected;
    view_.alignment = std::max(view_.alignment, call.view.alignment);
    view_.from_buffer_start |= call.view.from_buffer_start;
}

void ReplayBatch::plan(EngineState& state, std::uint32_t chunk) {
    expected_ += real(runs_.size() - 1) * state.devices()[device_].link.command;
    joint_ = state.joint_footprints().of(std::move(distinct_));
    view_.footprint = &joint_->footprint;
    view_.buffers = joint_->buffers;
    PlannedChunk planned{.launch = view_,
                         .device = device_,
                         .slices = {0, 1},
                         .reach = {0, 1},
                         .number = chunk,
                         .helper = this,
                         .footprint = joint_->bytes};
    state.planner().run({&planned, 1});
}

void ReplayBatch::bind(const step::Run& step) {
    bindings_.resize(joint_->slots.size());
    for (std::size_t index = 0; index < bindings_.size(); ++index) {
        for (const Slot slot : joint_->slots[index]) bindings_[index].push_back(step.bindings[slot]);
    }
    for (std::size_t index = 0; index < runs_.size(); ++index) {
        runs_[index].bindings = bindings_[distinct_of_[index]];
        runs_[index].next = index + 1 < runs_.size() ? &runs_[index + 1] : nullptr;
    }
}

Command ReplayBatch::command(const Step& step, const step::Run& /*run*/) const {
    return {.ticket = step.ticket, .action = runs_.front(), .expected = expected_};
}

}  // namespace chorus
