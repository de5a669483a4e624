/// Tracks the unfinished reads and writes of one allocation, to find the read-after-write, write-after-read
/// and write-after-write hazards of a new access.
#pragma once

#include "core/box.hpp"
#include "core/ticket.hpp"

#include <vector>

namespace chorus {

class Hazards {
public:
    enum class Mode : std::uint8_t { read, write };

    /// Adds to `after` the unfinished work that an access must follow.
    void collect(const Box& box, Mode mode, const TicketBook& book, Tickets& after);

    /// `work` must wait for all that `collect` gave for the same access, since it may replace those entries.
    void record(const Box& box, Mode mode, Ticket work, const TicketBook& book);

    /// How many entries `collect` looks through.
    std::size_t size(Mode mode) const { return writes_.size() + (mode == Mode::write ? reads_.size() : 0); }

    /// Replaces the entries that `size` counts by `join`, and adds to `after` what `join` must wait for.
    void collapse(Mode mode, Ticket join, Tickets& after);

    /// Where the unfinished writes of `range` end, in order. Strided ones are left out.
    std::vector<std::uint64_t> write_ends(ByteRange range, const TicketBook& book) const;

private:
    struct Entry {
        Box box;
        Ticket work;
    };

    // Kept apart because a buffer that is only read gathers many entries, which reads need not look at.
    std::vector<Entry> reads_;
    std::vector<Entry> writes_;
};

}  // namespace chorus
