#include "engine/helper_calls.hpp"

#include "base/memory.hpp"

namespace chorus {
namespace {

BufferId add_to_task(EngineState& state, Task& task, HostMemory memory, Bytes size, const Pattern& fill) {
    task.temporaries.reserve(task.temporaries.size() + 1);
    return task.temporaries.emplace_back(state.add_buffer({std::move(memory)}, size, fill));
}

}  // namespace

BufferId add_temporary(EngineState& state, Task& task, Bytes size, const Pattern& fill) {
    return add_to_task(state, task, allocate_pageable(size), size, fill);
}

BufferId add_device_temporary(EngineState& state, Task& task, Bytes size) {
    return add_to_task(state, task, reserve_pages(size), size, nullptr);
}

HelperCalls::Planned::Planned(const EngineState& state, Call call, DeviceKernel* kernel)
    : helper_(call.helper), kernel_(kernel) {
    const std::uint64_t groups =
        divide_up(std::min(call.elements, tuning::most_helper_items), HelperKernels::group_items);
    footprint_.shape = {.global = {groups * HelperKernels::group_items, 1, 1},
                        .local = {HelperKernels::group_items, 1, 1},
                        .groups_per_slice = groups};
    for (Argument& argument : call.buffers) {
        const Slot slot = buffers_.size();
        buffers_.push_back(argument.buffer);
        operands_.push_back({.slot = slot, .range = {0, state.planner().directory(argument.buffer).size}});
        std::vector<ByteSet> bytes;
        bytes.push_back(std::move(argument.bytes));
        footprint_.uses.push_back({slot, argument.access, Extent::of_sets(std::move(bytes)), slot});
    }
    for (const std::uint64_t& number : call.numbers) {
        const auto bytes = std::as_bytes(std::span(&number, 1));
        operands_.push_back({.value = {bytes.begin(), bytes.end()}});
    }
}

Command HelperCalls::Planned::command(const Step& step, const step::Run& run) const {
    return {
        .ticket = step.ticket,
        .action = command::Run{kernel_, operands_, &footprint_.shape, run.slices, run.bindings, &footprint_},
        .urgent = true};
}

void HelperCalls::Planned::describe(const step::Run& /*run*/, trace::Recorder& recorder,
                                    trace::Record& record) const {
    record.activity = trace::Activity::memory;
    record.label = recorder.label(std::string(helper_names.at(static_cast<std::size_t>(helper_))));
}

void HelperCalls::plan(Call call) {
    const DeviceId device = call.device;
    const bool is_replica = call.is_replica;
    DeviceKernel* const kernel = kernels_->on(device, static_cast<std::size_t>(call.helper)).get();
    const Planned& planned = planned_.emplace_back(state_, std::move(call), kernel);
    PlannedChunk chunk{.launch = {&planned.footprint(), planned.buffers(device), sizeof(std::uint64_t)},
                       .device = device,
                       .slices = {0, 1},
                       .reach = {0, 1},
                       .number = Step::no_chunk,
                       .helper = &planned,
                       .is_replica = is_replica};
    state_.planner().run({&chunk, 1});
}

}  // namespace chorus
