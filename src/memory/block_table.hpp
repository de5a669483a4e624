/// The allocations (blocks) of one memory. A block outlives its window and passes to the next window with its
/// hazards, so data that streams through a device allocates nothing and waits no longer than it must.
#pragma once

#include "memory/schedule.hpp"

#include <deque>
#include <optional>
#include <set>
#include <vector>

namespace chorus {

class BlockTable {
public:
    struct Block {
        Bytes size = 0;  ///< 0 for an unused number. Of a sparse block, only its pages count.
        /// The driver's copies of the images in it, which last as long as it does.
        Bytes whole_shadows = 0;
        Bytes cropped_shadows = 0;
        bool view = false;
        bool is_sparse = false;
        bool is_transient = false;      ///< Its window only streams through the memory.
        std::optional<BufferId> owner;  ///< None for a spare.
        std::uint64_t last_used = 0;
        Hazards hazards;

        Bytes all_shadows() const { return whole_shadows + cropped_shadows; }
        Bytes held() const { return view ? 0 : size + all_shadows(); }
    };

    BlockTable(MemoryId memory, Bytes capacity, Schedule& schedule)
        : memory_(memory), capacity_(capacity), schedule_(schedule) {}

    Block& operator[](BlockId id) { return blocks_[id]; }
    Bytes used() const { return used_; }

    /// Blocks used since this call belong to one chunk, and are not offered for eviction.
    void begin_chunk() { ++clock_; }
    void use(BlockId id) { blocks_[id].last_used = clock_; }
    bool in_use(BlockId id) const { return blocks_[id].last_used == clock_; }

    /// A spare block of `size` to `most` bytes, with shadows of at most that size.
    std::optional<BlockId> take_spare(BufferId owner, Bytes size, Bytes most, Bytes shadows);
    /// Releases spares until so much is free. False if a window has to be evicted for that.
    bool make_room(Bytes size);

    // These three need room.
    BlockId allocate(BufferId owner, Bytes size);
    /// Gives a sparse block with so many addresses more pages, counted from its start. None makes a new
    /// block.
    BlockId add_pages(BufferId owner, std::optional<BlockId> block, Bytes addresses, ByteSet pages);
    void add_shadows(BlockId id, Bytes size, bool are_cropped);

    /// A view is a block that aliases host memory, for zero copy. It takes none of the device's memory.
    BlockId add_view(BufferId owner, ByteRange range);

    /// The block whose next use is likely to be furthest away. A loop that does not fit comes back to its
    /// oldest data first, so transient blocks go before the least recently used.
    BlockId victim() const;
    /// The size of the largest dense block through which the buffer streams, or 0.
    Bytes largest_transient(BufferId owner) const;
    void make_spare(BlockId id);
    /// Releases the oldest spares, if they hold more than the live blocks warrant.
    void trim_spares();
    Ticket release(BlockId id);

    /// The memory's device has failed, so nothing is ever allocated or released again.
    void drop() { blocks_.clear(); }
    /// Rebuilds the table after an exception: releases each block not in `kept`, whether or not it exists.
    void keep_only(const std::set<BlockId>& kept);

private:
    BlockId add_block(BufferId owner);
    void take_room(BlockId id, Bytes size, DeviceId device, Step::Action action);
    bool may_keep_shadows() const;

    MemoryId memory_;
    Bytes capacity_;
    Schedule& schedule_;
    std::deque<Block> blocks_;  ///< A deque, because the schedule points at hazards while blocks are added.
    std::deque<std::pair<BlockId, Ticket>> unused_;  ///< With their releases, oldest first.
    std::vector<BlockId> spares_;
    std::vector<Ticket> releases_;
    Bytes used_ = 0;
    /// The size of the last spare that was released because the spares held too many bytes.
    std::optional<Bytes> last_trimmed_size_;
    bool has_reallocated_trimmed_ = false;
    std::uint64_t clock_ = 1;
};

}  // namespace chorus
