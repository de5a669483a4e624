#pragma once

#include "icd/memory.hpp"

namespace chorus::icd {

/// The program's end of a read or a write.
///
/// Mostly that is the engine's address space. But the pointer may lead into a buffer that is mapped or that
/// uses the program's memory. Then it is that buffer, so that the transfer keeps its order with the buffer's
/// other uses, and needs no staging if the buffer is pinned.
struct HostEnd {
    Lattice place;
    std::shared_ptr<Memory> owner;
};

HostEnd host_end(const void* pointer, Pitches pitches, const Sizes& extent);

/// From now on, the program knows where this one's storage is.
void note_exposed(Memory& memory);
void forget_exposed(const Memory& memory);

/// Copies into new storage, and waits until the program's memory has been read.
void load_contents(const Lattice& target, const void* pointer, Pitches pitches, const Sizes& extent);

}  // namespace chorus::icd
