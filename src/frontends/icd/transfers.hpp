/// Submits the reads, writes, copies and fills that buffer commands and image commands have in common.
#pragma once

#include "frontends/icd/event.hpp"
#include "frontends/icd/memory.hpp"

namespace chorus::icd {

/// A region of a memory object. A command holds on to the object until the engine has the work.
struct Part {
    std::shared_ptr<Memory> memory;
    PitchedRegion place;
};

/// The kind is `read` or `write`.
Event::Work host_transfer(Transfer::Kind kind, Part part, const void* pointer, Pitches pitches,
                          const Sizes& extent);

void submit_host_transfer(const Enqueue& command, Transfer::Kind kind, cl_bool blocking, Part part,
                          const void* pointer, Pitches pitches, const Sizes& extent);
void submit_copy(const Enqueue& command, Part from, Part to, const Sizes& extent);
void submit_fill(const Enqueue& command, Part part, const Sizes& extent, std::span<const std::byte> pattern);

}  // namespace chorus::icd
