/// Turns "make these bytes current there" into steps, moving each byte over a link at most once.
///
/// A window takes each byte from the cheapest source: a fill pattern, another window in the same memory, the
/// host, or a peer over a direct or relayed link. Where there is no such link, the bytes go through the
/// host's copy, which then serves every other memory that asks.
#pragma once

#include "core/topology.hpp"
#include "memory/block_table.hpp"
#include "memory/directory.hpp"
#include "memory/schedule.hpp"

#include <bitset>
#include <deque>

namespace chorus {

/// A memory that needs pinned copies has a staging ring for uploads, followed by one for downloads.
inline constexpr std::size_t segments_per_ring = 8;
/// The host fills one segment while the link empties another, and later ones are pinned meanwhile.
inline constexpr std::size_t segments_pinned_ahead = 2;

/// A buffer's memory on the host or in one window.
struct Place {
    BufferId id;
    Directory& buffer;
    Window* window = nullptr;

    MemoryId memory() const { return window == nullptr ? host_memory : window->memory; }
};

class Mover {
public:
    Mover(const Topology& topology, std::deque<BlockTable>& blocks, Schedule& schedule)
        : topology_(topology), blocks_(blocks), schedule_(schedule), rings_(topology.memory_count()) {}

    void to_host(BufferId id, Directory& buffer, const ByteSet& bytes);
    void to_window(const Place& place, const ByteSet& bytes);

    // These three leave it to the caller to update the directory.
    /// Copies in one step: within a memory, or over a direct link.
    void copy(const Place& from, const Box& taken, const Place& to, const Box& landing);
    /// Copies between the host and a device.
    void transfer(const Place& from, const Box& taken, const Place& to, const Box& landing);
    /// Downloads each chunk's bytes as soon as they are computed. Positions move by `shift`, modulo 2^64.
    void download(const Place& from, const ByteSet& bytes, const Place& to, Bytes shift);

    /// Makes the next step wait for what else touches these bytes.
    void touch(const Place& place, const Box& box, Hazards::Mode mode);

    std::uint64_t task() const { return schedule_.task(); }

    /// Pins the first segments of both rings. Any other segment is pinned by the first copy that needs it.
    void pin_rings_ahead(MemoryId memory);
    /// After a failure, a step that was to pin a segment may not have done so.
    void forget_rings() { std::ranges::fill(rings_, Rings()); }

private:
    struct Ring {
        Bytes head = 0;
        Ticket last_use{};
    };
    struct Rings {
        Hazards hazards;
        Ring upload;
        Ring download;
        std::bitset<2 * segments_per_ring> pinned;  ///< By segment.
    };

    void touch_for_transfer(const Place& place, const Box& box, Hazards::Mode mode, bool with_host = true);
    void fill_window(const Place& place, const ByteSet& bytes, const Filled& filled);
    void transfer_in_parts(const Place& from, const Box& taken, const Place& to, const Box& landing,
                           bool staged);
    void pin_segment(MemoryId memory, std::size_t segment);
    void transfer_staged(const Place& from, const Box& taken, const Place& to, const Box& landing);
    void fill(const Place& place, const Box& box, const Pattern& pattern);

    const Topology& topology_;
    std::deque<BlockTable>& blocks_;  ///< By memory, as are the rings.
    Schedule& schedule_;
    std::vector<Rings> rings_;
};

}  // namespace chorus
