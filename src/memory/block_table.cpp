#include "memory/block_table.hpp"

#include "core/topology.hpp"
#include "core/tuning.hpp"

namespace chorus {

std::optional<BlockId> BlockTable::acquire(BufferId owner, Bytes size, Bytes most) {
    const auto spare = std::find_if(spares_.begin(), spares_.end(), [&](BlockId id) {
        return blocks_[id].size >= size && blocks_[id].size <= most;
    });
    if (spare != spares_.end()) {
        const BlockId id = *spare;
        spares_.erase(spare);
        blocks_[id].owner = owner;
        use(id);
        return id;
    }
    while (size > capacity_ - used_ && !spares_.empty()) release(spares_.front());
    if (size > capacity_ - used_) return std::nullopt;
    used_ += size;
    return allocate(owner, size, std::nullopt);
}

BlockId BlockTable::add_view(BufferId owner, ByteRange range) {
    return allocate(owner, range.size(), Location{host_memory, owner, range.begin});
}

BlockId BlockTable::allocate(BufferId owner, Bytes size, std::optional<Location> view_of) {
    // Reusing an id whose release is pending would make this wait for the old block's kernels.
    auto id = static_cast<BlockId>(blocks_.size());
    if (unused_.empty() || schedule_.book().pending(unused_.front().second)) {
        blocks_.emplace_back();
    } else {
        id = unused_.front().first;
        unused_.pop_front();
    }
    Block& block = blocks_[id];
    block.size = size;
    block.view = view_of.has_value();
    block.owner = owner;
    use(id);

    // Room that is counted as free is really free only after the pending releases. So an allocation waits for
    // them, and later allocations need only wait for that allocation.
    const bool follows_releases = !block.view && !releases_.empty();
    if (follows_releases) {
        for (const Ticket ticket : std::exchange(releases_, {})) schedule_.follow(ticket);
    }
    schedule_.touch(block.hazards, Schedule::everything, Hazards::Mode::write);
    const Ticket allocation = schedule_.add(Topology::device_of(memory_), step::Allocate{id, size, view_of});
    if (follows_releases) releases_.push_back(allocation);
    return id;
}

std::optional<BlockId> BlockTable::least_recently_used() const {
    std::optional<BlockId> oldest;
    for (BlockId id = 0; id < blocks_.size(); ++id) {
        const Block& block = blocks_[id];
        if (!block.owner || block.view || in_use(id)) continue;
        if (!oldest || block.last_used < blocks_[*oldest].last_used) oldest = id;
    }
    return oldest;
}

void BlockTable::make_spare(BlockId id) {
    blocks_[id].owner.reset();
    spares_.push_back(id);
    const auto spare_bytes = [&] {
        Bytes total = 0;
        for (const BlockId spare : spares_) total += blocks_[spare].size;
        return total;
    };
    while (spares_.size() > tuning::most_spares || spare_bytes() > tuning::most_spare_bytes)
        release(spares_.front());
}

void BlockTable::keep_only(const std::set<BlockId>& kept) {
    spares_.clear();
    unused_.clear();
    releases_.clear();
    used_ = 0;
    for (BlockId id = 0; id < blocks_.size(); ++id) {
        if (!blocks_[id].view) used_ += blocks_[id].size;
        if (!kept.contains(id)) release(id);
    }
}

Ticket BlockTable::release(BlockId id) {
    Block& block = blocks_[id];
    if (!block.view) used_ -= block.size;
    block.size = 0;
    block.owner.reset();
    std::erase(spares_, id);

    schedule_.touch(block.hazards, Schedule::everything, Hazards::Mode::write);
    const Ticket release = schedule_.add(Topology::device_of(memory_), step::Release{id});
    unused_.emplace_back(id, release);
    if (!block.view) releases_.push_back(release);
    return release;
}

}  // namespace chorus
