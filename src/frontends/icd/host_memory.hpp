/// The program's end of reads and writes.
///
/// Mostly that is the engine's address space. But a pointer may lead into a buffer that is mapped or that
/// uses the program's memory. Those bytes then count as that buffer's, so that the transfer keeps its order
/// with the buffer's other uses, and needs no staging if the buffer is pinned. One transfer may cross several
/// such buffers.
#pragma once

#include "frontends/icd/memory.hpp"

namespace chorus::icd {

/// Hands the engine a read or a write between a region of a buffer and the program's memory.
void transfer_with_host(Transfer::Kind kind, const PitchedRegion& region, const void* pointer,
                        Pitches pitches, const Sizes& extent, std::unique_ptr<Observer> observer);

/// Copies into new storage, and waits until the program's memory has been read.
void load_contents(const PitchedRegion& target, const void* pointer, Pitches pitches, const Sizes& extent);

/// Reads and writes of lent memory that are under way know nothing of the new buffer, so its uses follow
/// them.
void follow_earlier_owners(const Memory& memory);

/// From now on, the program knows where this one's storage is.
void note_exposed(Memory& memory);
void forget_exposed(const Memory& memory);

}  // namespace chorus::icd
