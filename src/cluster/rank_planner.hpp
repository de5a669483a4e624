#pragma once

#include "analysis/launch_footprint.hpp"
#include "memory/directory.hpp"
#include "sched/partition.hpp"

#include <deque>
#include <span>
#include <vector>

namespace chorus {

/// What each rank does to one buffer.
struct RankRanges {
    std::vector<ByteSet> by_rank;
    ByteSet together{};

    explicit RankRanges(std::vector<ByteSet> sets);
};

/// A launch as the ranks share it. It names no buffer, so it serves every turn of a loop.
struct RankDivision {
    RankDivision(const LaunchFootprint& footprint, Partition slices);

    Partition partition;
    std::vector<RankRanges> needed;   ///< By slot.
    std::vector<RankRanges> written;  ///< By slot.
};

/// One rank's part in moving one buffer's bytes. Every rank arrives at the same kind.
struct Exchange {
    enum class Kind : std::uint8_t {
        direct,      ///< Point to point. A rank with no messages has nothing to do.
        gather,      ///< Each rank gives all others its one range of `parts`.
        all_to_all,  ///< The messages travel in a collective.
    };

    struct Message {
        Rank peer;
        ByteSet bytes;
    };

    Kind kind = Kind::direct;
    std::vector<Message> sent{};  ///< These two are in the order of the peers.
    std::vector<Message> received{};
    std::vector<ByteRange> parts{};
    Bytes largest_message = 0;  ///< Of an `all_to_all`, between any two ranks.

    bool empty() const { return kind == Kind::direct && sent.empty() && received.empty(); }
};

/// Keeps buffers coherent between ranks, as the Planner does within one. Every rank has one, and all are told
/// the same, so what one plans to send another plans to receive, with no word between them.
class RankPlanner {
public:
    RankPlanner(Rank self, Rank ranks) : self_(self), ranks_(ranks) {}

    /// Every rank has its contents.
    void add_buffer(BufferId id, Bytes size);
    void remove_buffer(BufferId id) { add_buffer(id, 0); }

    bool all_have(BufferId id, const ByteSet& bytes) const {
        return buffers_[id].sources.on_host.contains(bytes);
    }

    Exchange provide(BufferId id, const RankRanges& needed);
    Exchange provide_to_all(BufferId id, const ByteSet& bytes);

    /// No two portions may overlap.
    void written(BufferId id, const RankRanges& portions);
    void written_by_all(BufferId id, const ByteSet& bytes);

    /// Whoever has bytes copies them, so nothing travels. Gives the part of `range` that this rank copies.
    ByteSet copy(BufferId source, ByteRange range, BufferId target, Bytes position);

    /// How many bytes are spread over the ranks, and would have to follow a change of the shares.
    Bytes spread_bytes() const;

private:
    struct Holdings {
        /// `on_host` is what every rank has. Each other byte is in the window of the one rank that wrote it.
        /// There are no windows, or one for each rank in order.
        Directory sources;
        /// What this rank has received, and in each other rank's window what it has sent there. Copies
        /// between third parties never concern it, which keeps a step's cost linear in the number of ranks.
        Directory copies;
    };

    const ByteSet& own(const Holdings& buffer) const;
    Exchange::Kind kind_for(const Holdings& buffer, const RankRanges& needed) const;

    Rank self_;
    Rank ranks_;
    std::deque<Holdings> buffers_;
};

}  // namespace chorus
