#include "engine/saved_bytes.hpp"

#include <algorithm>

namespace chorus {

void SavedBytes::save(Machinery& machinery, BufferId id, const ByteSet& bytes, Bytes most) {
    ByteSet rest = bytes;
    for (const Filled& filled : machinery.planner.directory(id).fills) {
        if (ByteSet part = rest & filled.bytes; !part.empty())
            parts_.push_back({id, std::move(part), filled.pattern});
        rest.remove(filled.bytes);
    }
    if (rest.empty() || rest.size() > most || !machinery.planner.lies_ready_on_host(id, rest)) return;

    HostMemory copy;
    try {
        copy = allocate_pageable(rest.size());
    } catch (const Error&) {
        return;  // the launch needs it only if a device fails, and then says what is lost
    }
    std::byte* next = copy.get();
    for (const ByteRange range : rest)
        next = std::copy_n(machinery.memories[id].get() + range.begin, range.size(), next);
    parts_.push_back({id, std::move(rest), nullptr, std::move(copy)});
}

std::vector<std::pair<BufferId, ByteSet>> SavedBytes::restore(Machinery& machinery) {
    std::vector<std::pair<BufferId, ByteSet>> restored;
    for (const Part& part : std::exchange(parts_, {})) {
        const std::byte* next = part.copy.get();
        for (const ByteRange range : part.pattern ? ByteSet() : part.bytes) {
            std::copy_n(next, range.size(), machinery.memories[part.id].get() + range.begin);
            next += range.size();
        }
        machinery.planner.restored(part.id, part.bytes, part.pattern);
        restored.emplace_back(part.id, part.bytes);
    }
    return restored;
}

}  // namespace chorus
