/// Keeps buffers coherent between ranks, as the Planner does between one rank's memories. All ranks give
/// their planners the same calls, so sends and receives match without any negotiation.
#pragma once

#include "analysis/launch_footprint.hpp"
#include "memory/directory.hpp"
#include "sched/partition.hpp"

#include <deque>
#include <span>
#include <vector>

namespace chorus {

/// The bytes of one buffer that each rank needs or writes, and their union.
struct RankRanges {
    std::vector<ByteSet> by_rank;
    ByteSet together{};

    explicit RankRanges(std::vector<ByteSet> sets);
};

/// A launch's footprint, divided among the ranks. It names slots, not buffers, so a loop can reuse it.
struct RankDivision {
    RankDivision(const LaunchFootprint& footprint, Partition slices);

    Partition partition;
    std::vector<RankRanges> needed;   ///< By slot.
    std::vector<RankRanges> written;  ///< By slot.
};

/// One rank's sends and receives for one buffer. Every rank arrives at the same kind.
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

class RankPlanner {
public:
    RankPlanner(Rank self, Rank ranks) : self_(self), ranks_(ranks) {}

    /// A new buffer is current on every rank.
    void add_buffer(BufferId id, Bytes size);
    void remove_buffer(BufferId id) { add_buffer(id, 0); }

    bool all_have(BufferId id, const ByteSet& bytes) const {
        return buffers_[id].sources.on_host.contains(bytes);
    }

    Exchange provide(BufferId id, const RankRanges& needed);
    Exchange provide_to_all(BufferId id, const ByteSet& bytes);

    /// The ranks' byte sets must not overlap.
    void written(BufferId id, const RankRanges& portions);
    void written_by_all(BufferId id, const ByteSet& bytes);

    /// Each rank copies the bytes that it holds, so none are sent. Returns those that this rank copies.
    ByteSet copy(BufferId source, ByteRange range, BufferId target, Bytes position);

    /// How many bytes are spread over the ranks, and would have to follow a change of the shares.
    Bytes spread_bytes() const;

private:
    struct Holdings {
        /// `on_host` is what every rank has. Each other byte is in the window of the one rank that wrote it.
        /// There are no windows, or one for each rank in order.
        Directory sources;
        /// This rank's window holds what it has received, and each peer's what it has sent to that
        /// peer. Copies between other ranks are not tracked, which keeps a step's cost linear in the
        /// number of ranks.
        Directory copies;
    };

    const ByteSet& own(const Holdings& buffer) const;
    Exchange::Kind kind_for(const Holdings& buffer, const RankRanges& needed) const;

    Rank self_;
    Rank ranks_;
    std::deque<Holdings> buffers_;
};

}  // namespace chorus
