#pragma once

#include "memory/block_table.hpp"
#include "memory/directory.hpp"
#include "memory/schedule.hpp"

#include <deque>
#include <span>

namespace chorus {

/// Each device that needs pinned memory has a ring of it for uploads, followed by one for downloads.
inline constexpr Bytes staging_ring_size = 32 * mebibyte;
/// Pinning is slow, so rings are made a segment at a time. No copy reaches from one into the next.
inline constexpr Bytes staging_segment = 4 * mebibyte;

/// A buffer's memory on the host or in one window.
struct Place {
    BufferId id;
    Directory& buffer;
    Window* window = nullptr;
};

/// Turns "make these bytes current there" into steps, moving each byte over a link at most once.
///
/// Devices exchange data through the host's copy, which then serves every other device that asks. A direct
/// copy between devices would be one more source in `to_window`.
class Mover {
public:
    Mover(std::span<const DeviceTraits> devices, std::deque<BlockTable>& blocks, Schedule& schedule)
        : devices_(devices), blocks_(blocks), schedule_(schedule), rings_(devices.size()) {}

    void to_host(BufferId id, Directory& buffer, const ByteSet& bytes);
    void to_window(const Place& place, const ByteSet& bytes);

    // After these three, the directory is the caller's to update.
    /// Copies within the host or within one device.
    void copy(const Place& from, const Box& taken, const Place& to, const Box& landing);
    /// Copies between the host and a device.
    void transfer(const Place& from, const Box& taken, const Place& to, const Box& landing);
    /// Transfers from a window as soon as each part is computed. Positions move by `shift`, modulo 2^64.
    void download(const Place& from, const ByteSet& bytes, const Place& to, Bytes shift);

    /// Makes the next step wait for what else touches these bytes.
    void touch(const Place& place, const Box& box, Hazards::Mode mode);

private:
    struct Ring {
        Bytes head = 0;
        Ticket last_use{};
    };
    struct Rings {
        Hazards hazards;
        Ring upload;
        Ring download;
    };

    void fill_window(const Place& place, const ByteSet& bytes, const Filled& filled);
    void transfer_staged(const Place& from, const Box& taken, const Place& to, const Box& landing);
    void fill(const Place& place, const Box& box, const Pattern& pattern);

    std::span<const DeviceTraits> devices_;
    std::deque<BlockTable>& blocks_;
    Schedule& schedule_;
    std::vector<Rings> rings_;
};

}  // namespace chorus
