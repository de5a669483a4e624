#include "engine/saved_bytes.hpp"

#include <algorithm>

namespace chorus {

void SavedBytes::save(EngineState& state, BufferId id, const ByteSet& bytes, Bytes most, bool tracks) {
    const Directory& buffer = state.planner().directory(id);
    ByteSet rest = bytes;
    for (const Filled& filled : buffer.fills) {
        if (ByteSet part = rest & filled.bytes; !part.empty())
            parts_.push_back({id, std::move(part), filled.pattern});
        rest.remove(filled.bytes);
    }
    if (rest.empty() || (rest.size() <= most && take_copy(state, id, rest)) || !tracks) return;
    rest = rest & buffer.on_host;
    if (rest.empty()) return;
    if (auto tracked = state.host_copies().track(id, std::move(rest), state.executor().next_step_sequence()))
        parts_.push_back({.id = id, .bytes = {}, .tracked = std::move(tracked)});
}

bool SavedBytes::take_copy(EngineState& state, BufferId id, const ByteSet& bytes) {
    if (!state.planner().is_ready_on_host(id, bytes)) return false;
    HostMemory copy;
    try {
        copy = allocate_pageable(bytes.size());
    } catch (const Error&) {
        return false;  // the copy matters only if a device fails, and then the loss is reported
    }
    state.planner().save(id, bytes, state.address_space(),
                         parts_.emplace_back(Part{id, bytes, nullptr, copy}).copy.get());
    return true;
}

bool SavedBytes::is_incomplete() const {
    return std::ranges::any_of(parts_,
                               [](const Part& part) { return part.tracked && part.tracked->overwritten; });
}

std::vector<std::pair<BufferId, ByteSet>> SavedBytes::restore(EngineState& state,
                                                              std::span<const Effect> effects,
                                                              std::vector<Restoration>& copies) {
    std::vector<std::pair<BufferId, ByteSet>> restored;
    for (const Part& part : std::exchange(parts_, {})) {
        const ByteSet wanted = (part.tracked ? part.tracked->intact : part.bytes) &
                               std::ranges::find(effects, part.id, &Effect::buffer)->written;
        std::byte* const memory = state.planner().directory(part.id).host.memory.get();
        const std::byte* next = part.copy.get();
        for (const Box& box : part.copy ? part.bytes.boxes() : ByteSet().boxes()) {
            for (std::uint64_t row = 0; row < box.rows; ++row, next += box.first.size()) {
                for (const ByteRange range : wanted& box.row(row))
                    copies.push_back({{part.copy, next + (range.begin - box.row(row).begin)},
                                      memory + range.begin,
                                      range.size()});
            }
        }
        state.planner().restored(part.id, wanted, part.pattern);
        restored.emplace_back(part.id, wanted);
    }
    return restored;
}

}  // namespace chorus
