/// A libcuda.so.1 for the cards "Green 0" and "Green 1" of the makers' driver. Its memory is the host's, and
/// PoCL runs its kernels.
///
/// It is stricter than a card. New memory is garbage, and every copy is checked against its allocations. A
/// stream does its work only when something asks for it, so a missing wait gives a wrong result every time.
#pragma once

#include <cstdint>

#pragma GCC visibility push(default)
namespace chorus::test::stand_in {

struct Habits {
    bool has_peers = true;
    bool corrupts_peer_copies = false;  ///< Between different cards.
    bool refuses_modules = false;
    bool refuses_to_register = false;
    bool refuses_to_pin = false;
    bool refuses_graphs = false;
    bool loses_offsets = false;  ///< Kernels get no global offset, as if NVIDIA had changed its registers.
    int capability = 9;
    // These count down on the second card. At 1, that call fails.
    unsigned failing_launch = 0;  ///< It fails when it runs, and ruins its context.
    unsigned failing_allocation = 0;
};

struct Counts {
    unsigned launches = 0;
    unsigned launches_in_graphs = 0;  ///< They count in `launches` too.
    unsigned urgent_launches = 0;     ///< So do these, which are on streams of high priority.
    unsigned patched_nodes = 0;
    unsigned modules = 0;
    unsigned green_contexts = 0;
    unsigned events_recorded = 0;
    unsigned waits_across_contexts = 0;
    std::uint64_t peer_bytes = 0;
    std::uint64_t bytes_in_place = 0;  ///< Copied from or to registered memory.
    std::uint64_t registered = 0;      ///< Bytes that are registered now.
    std::uint64_t mapped = 0;          ///< Bytes of virtual memory that have been mapped so far.
    std::uint64_t most_on_a_card = 0;  ///< The peak of a card's memory, since the last call of `set_habits`.
    unsigned live_objects = 0;
};

void set_habits(const Habits& habits);
Counts counts();

}  // namespace chorus::test::stand_in
#pragma GCC visibility pop
