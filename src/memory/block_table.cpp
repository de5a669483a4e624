#include "memory/block_table.hpp"

#include "core/topology.hpp"
#include "core/tuning.hpp"

namespace chorus {

/// A block gets new shadows for each new image in it, and nothing here can count those.
bool BlockTable::may_keep_shadows() const {
    return used_ <= capacity_ / tuning::ample_memory_factor;
}

std::optional<BlockId> BlockTable::take_spare(BufferId owner, Bytes size, Bytes most, Bytes shadows) {
    const auto spare = std::ranges::find_if(spares_, [&](BlockId id) {
        const Block& block = blocks_[id];
        return block.size >= size && block.size <= most &&
               block.all_shadows() <= (may_keep_shadows() ? shadows : 0);
    });
    if (spare == spares_.end()) return std::nullopt;
    const BlockId id = *spare;
    spares_.erase(spare);
    blocks_[id].owner = owner;
    use(id);
    return id;
}

bool BlockTable::make_room(Bytes size) {
    while (size > capacity_ - used_ && !spares_.empty()) release(spares_.front());
    return size <= capacity_ - used_;
}

BlockId BlockTable::add_block(BufferId owner) {
    // Reusing an id whose release is pending would make this wait for the old block's kernels.
    auto id = static_cast<BlockId>(blocks_.size());
    if (unused_.empty() || schedule_.book().pending(unused_.front().second)) {
        blocks_.emplace_back();
    } else {
        id = unused_.front().first;
        unused_.pop_front();
    }
    blocks_[id].owner = owner;
    use(id);
    return id;
}

/// Room that is counted as free is really free only after the pending releases. So a step that takes room
/// waits for them, and later such steps need only wait for that one.
void BlockTable::take_room(BlockId id, Bytes size, DeviceId device, Step::Action action) {
    used_ += size;
    const bool follows_releases = size > 0 && !releases_.empty();
    if (follows_releases) {
        for (const Ticket ticket : std::exchange(releases_, {})) schedule_.follow(ticket);
    }
    schedule_.touch(blocks_[id].hazards, Schedule::everything, Hazards::Mode::write);
    const Ticket step = schedule_.add(device, std::move(action));
    if (follows_releases) releases_.push_back(step);
}

BlockId BlockTable::allocate(BufferId owner, Bytes size) {
    if (size == last_trimmed_size_) has_reallocated_trimmed_ = true;
    const BlockId id = add_block(owner);
    blocks_[id].size = size;
    take_room(id, size, Topology::device_of(memory_), step::Allocate{id, size});
    return id;
}

BlockId BlockTable::add_pages(BufferId owner, std::optional<BlockId> block, Bytes addresses, ByteSet pages) {
    const BlockId id = block ? *block : add_block(owner);
    if (block) {
        // An allocation counts as done when it is submitted, so it cannot stand for the block's earlier
        // steps.
        schedule_.touch(blocks_[id].hazards, Schedule::everything, Hazards::Mode::write);
        schedule_.add(the_host, step::Join{});
    }
    const Bytes size = pages.size();
    blocks_[id].is_sparse = true;
    blocks_[id].size += size;
    take_room(id, size, Topology::device_of(memory_),
              step::Allocate{id, addresses, std::nullopt, std::move(pages)});
    return id;
}

/// The driver makes a shadow when a kernel first uses the image, so the block's next steps wait for the room.
void BlockTable::add_shadows(BlockId id, Bytes size, bool are_cropped) {
    (are_cropped ? blocks_[id].cropped_shadows : blocks_[id].whole_shadows) += size;
    const auto is_pending = [&](Ticket ticket) { return schedule_.book().pending(ticket); };
    if (std::ranges::any_of(releases_, is_pending)) return take_room(id, size, the_host, step::Join{});
    used_ += size;
}

BlockId BlockTable::add_view(BufferId owner, ByteRange range) {
    const BlockId id = add_block(owner);
    blocks_[id].size = range.size();
    blocks_[id].view = true;
    take_room(id, 0, Topology::device_of(memory_),
              step::Allocate{id, range.size(), Location{host_memory, owner, range.begin}});
    return id;
}

/// The latest transient blocks may still be in use, and evicting one of those would stall the stream.
BlockId BlockTable::victim() const {
    const auto rank = [&](BlockId id) {
        const Block& block = blocks_[id];
        const bool has_streamed =
            block.is_transient && clock_ - block.last_used >= tuning::chunks_in_memory - 1;
        return std::pair(!has_streamed, block.last_used);
    };
    std::optional<BlockId> best;
    for (BlockId id = 0; id < blocks_.size(); ++id) {
        if (blocks_[id].owner && !blocks_[id].view && !in_use(id) && (!best || rank(id) < rank(*best)))
            best = id;
    }
    return best.value();
}

Bytes BlockTable::largest_transient(BufferId owner) const {
    Bytes largest = 0;
    for (const Block& block : blocks_) {
        if (block.owner == owner && block.is_transient && !block.is_sparse)
            largest = std::max(largest, block.size);
    }
    return largest;
}

void BlockTable::make_spare(BlockId id) {
    if (blocks_[id].is_sparse) {
        release(id);
        return;
    }
    blocks_[id].owner.reset();
    spares_.push_back(id);
    trim_spares();
}

void BlockTable::trim_spares() {
    Bytes live = used_;
    for (const BlockId spare : spares_) live -= blocks_[spare].held();
    // Freeing waits for all kernels on a card, also those of its other parts. So a loop that has had to
    // allocate a trimmed block again may keep more.
    const unsigned factor = has_reallocated_trimmed_ ? tuning::loop_spare_factor : 1;
    const Bytes most = std::max(tuning::most_spare_bytes, factor * live);
    while (used_ - live > most) {
        last_trimmed_size_ = blocks_[spares_.front()].size;
        release(spares_.front());
    }
    while (spares_.size() > tuning::most_spares) release(spares_.front());
    if (live == 0) has_reallocated_trimmed_ = false;
}

void BlockTable::keep_only(const std::set<BlockId>& kept) {
    spares_.clear();
    unused_.clear();
    releases_.clear();
    used_ = 0;
    for (BlockId id = 0; id < blocks_.size(); ++id) {
        used_ += blocks_[id].held();
        if (!kept.contains(id)) release(id);
    }
}

Ticket BlockTable::release(BlockId id) {
    Block& block = blocks_[id];
    used_ -= block.held();
    const bool was_view = std::exchange(block.view, false);
    block.size = block.whole_shadows = block.cropped_shadows = 0;
    block.is_sparse = block.is_transient = false;
    block.owner.reset();
    std::erase(spares_, id);

    schedule_.touch(block.hazards, Schedule::everything, Hazards::Mode::write);
    const Ticket release = schedule_.add(Topology::device_of(memory_), step::Release{id});
    unused_.emplace_back(id, release);
    if (!was_view) releases_.push_back(release);
    return release;
}

}  // namespace chorus
