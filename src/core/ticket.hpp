/// A ticket names one step, so that others can wait for it. Its slot is a small index that no other
/// unfinished step has, so tables of unfinished steps are plain arrays, as small as the work in flight.
#pragma once

#include "base/small_vector.hpp"

#include <algorithm>
#include <cstdint>
#include <vector>

namespace chorus {

struct Ticket {
    std::uint64_t slot : 24 = 0;
    std::uint64_t generation : 40 = 0;

    bool operator==(const Ticket&) const = default;
};

using Tickets = SmallVector<Ticket>;

/// Waiting twice for the same work is harmless, so a long list is searched only near its end.
inline void add_ticket(Tickets& tickets, Ticket ticket) {
    constexpr std::size_t most_searched = 16;
    const auto* const first = tickets.end() - std::min(tickets.size(), most_searched);
    if (std::find(first, tickets.cend(), ticket) == tickets.cend()) tickets.push_back(ticket);
}

class TicketBook {
public:
    Ticket issue() {
        if (free_.empty()) {
            free_.push_back({.slot = current_.size() & 0xFFFFFFU, .generation = 1});
            current_.push_back(free_.back());
        }
        const Ticket ticket = free_.back();
        free_.pop_back();
        return ticket;
    }

    /// A slot that is not `reusable` is never issued again, so its entries in the tables stay for good.
    void retire(Ticket ticket, bool reusable = true) {
        ++current_[ticket.slot].generation;
        if (reusable) free_.push_back(current_[ticket.slot]);
    }

    void retire_all() {
        free_.clear();
        for (const Ticket ticket : current_) retire(ticket);
    }

    /// False for a retired ticket, and for a default one.
    bool pending(Ticket ticket) const {
        return ticket.slot < current_.size() && current_[ticket.slot] == ticket;
    }

private:
    std::vector<Ticket> current_;
    std::vector<Ticket> free_;
};

}  // namespace chorus
