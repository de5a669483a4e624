/// Resolves the host pointer of a read or a write to one of the engine's buffers.
///
/// Usually that buffer is the engine's address space. But a pointer may lead into an *exposed* buffer: one
/// that has been mapped or uses CL_MEM_USE_HOST_PTR. The bytes then count as that buffer's, so the transfer
/// is ordered with its other uses, and needs no staging if it is pinned. A transfer may cross several.
#pragma once

#include "frontends/icd/memory.hpp"

namespace chorus::icd {

/// Submits a read or a write between a region of a buffer and the program's memory.
void transfer_with_host(Transfer::Kind kind, const PitchedRegion& region, const void* pointer,
                        Pitches pitches, const Sizes& extent, std::unique_ptr<Observer> observer);

/// Copies into new storage, and waits until the program's memory has been read.
void load_contents(const PitchedRegion& target, const void* pointer, Pitches pitches, const Sizes& extent);

/// Transfers may still be using the host pointer of a new buffer. Orders the buffer's uses after them.
void follow_earlier_owners(const Memory& memory);

/// Records that the program knows the address of this object's storage.
void note_exposed(Memory& memory);
void forget_exposed(const Memory& memory);

}  // namespace chorus::icd
