#include "exec/host_pool.hpp"

#include <algorithm>

namespace chorus {
namespace {

/// Staging anything smaller costs less than a command does.
constexpr Bytes smallest_pinned = 32 * kibibyte;
constexpr Bytes most_kept = 256 * mebibyte;

// Large blocks start on page boundaries, often huge ones. A kernel on the CPU that walks several in step
// would then have them all compete for the same cache sets and memory banks, so each starts a little further
// in.
constexpr Bytes smallest_staggered = mebibyte;
constexpr Bytes stagger_step = 4 * kibibyte + 512;
constexpr unsigned stagger_positions = 8;

}  // namespace

HostPool::Spare HostPool::Spares::take(Bytes least) {
    const std::lock_guard lock(mutex);
    const auto found = std::ranges::find_if(
        blocks, [&](const Spare& spare) { return spare.size >= least && spare.size - least <= least / 4; });
    if (found == blocks.end()) return {nullptr, least};
    Spare spare = std::move(*found);
    blocks.erase(found);
    size -= spare.size;
    return spare;
}

void HostPool::Spares::keep(Spare spare) {
    if (spare.size > most_kept && !frozen) return;
    std::vector<Spare> dropped;  // unpinning is slow, so it happens after the lock is released
    const std::lock_guard lock(mutex);
    size += spare.size;
    blocks.push_back(std::move(spare));
    for (; size > most_kept && !frozen; blocks.pop_front()) {
        size -= blocks.front().size;
        dropped.push_back(std::move(blocks.front()));
    }
}

void HostPool::stop_using(const Device& device) {
    if (&device == pinner_) spares_->frozen = true;
}

HostPool::Allocation HostPool::allocate(Bytes size, Kind kind) {
    if (size < smallest_staggered) return allocate_block(size, kind);
    const Bytes stagger = staggered_++ % stagger_positions * stagger_step;
    const Allocation block = allocate_block(size + stagger_positions * stagger_step, kind);
    return {HostMemory(block.memory, block.memory.get() + stagger), block.pinned};
}

HostPool::Allocation HostPool::allocate_block(Bytes size, Kind kind) {
    if (kind != Kind::fastest || pinner_ == nullptr || size < smallest_pinned)
        return {allocate_pageable(size, kind == Kind::sparse), false};
    Spare block = spares_->take(size);
    if (!block.memory && !spares_->frozen) {
        const trace::Scope scope(recorder_, trace::Activity::build, "pinning memory");
        block.memory = pinner_->allocate_pinned(size);
    }
    if (!block.memory) return {allocate_pageable(size), false};

    std::byte* const start = block.memory.get();
    return {
        HostMemory(start, [spares = spares_, block](std::byte*) mutable { spares->keep(std::move(block)); }),
        true};
}

}  // namespace chorus
