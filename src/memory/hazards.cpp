#include "memory/hazards.hpp"

namespace chorus {
namespace {

/// Trims `box` off either end of `from`. An overlap in the middle stays, which costs only a redundant wait.
void cut(const Box& box, Box& from) {
    const ByteRange covered = box.first;
    if (from == box || covered.contains(from.hull())) {
        from = {};
    } else if (from.rows == 1 && from.first.overlaps(covered)) {
        if (covered.begin <= from.first.begin) from.first.begin = covered.end;
        if (covered.end >= from.first.end) from.first.end = covered.begin;
    }
}

}  // namespace

void Hazards::collect(const Box& box, Mode mode, const TicketBook& book, Tickets& after) {
    const auto scan = [&](std::vector<Entry>& entries) {
        std::erase_if(entries,
                      [&](const Entry& entry) { return entry.box.empty() || !book.pending(entry.work); });
        for (const Entry& entry : entries) {
            if (entry.box.may_overlap(box)) add_ticket(after, entry.work);
        }
    };
    scan(writes_);
    if (mode == Mode::write) scan(reads_);
}

void Hazards::record(const Box& box, Mode mode, Ticket work, const TicketBook& book) {
    if (box.empty()) return;
    if (mode == Mode::write) {
        for (Entry& entry : reads_) cut(box, entry.box);
        for (Entry& entry : writes_) cut(box, entry.box);
        writes_.push_back({box, work});
        return;
    }
    if (reads_.size() == reads_.capacity()) {
        std::erase_if(reads_, [&](const Entry& entry) { return !book.pending(entry.work); });
        reads_.reserve(2 * reads_.size());  // so that this pruning stays rare
    }
    reads_.push_back({box, work});
}

void Hazards::collapse(Mode mode, Ticket join, Tickets& after) {
    const auto replace = [&](std::vector<Entry>& entries) {
        ByteRange hull;
        for (const Entry& entry : entries) {
            hull = hull.hull(entry.box.hull());
            add_ticket(after, entry.work);
        }
        entries.assign(1, {hull, join});
    };
    replace(writes_);
    if (mode == Mode::write) replace(reads_);
}

std::vector<std::uint64_t> Hazards::write_ends(ByteRange range, const TicketBook& book) const {
    std::vector<std::uint64_t> ends;
    for (const Entry& entry : writes_) {
        if (book.pending(entry.work) && entry.box.rows == 1 && entry.box.first.overlaps(range))
            ends.push_back((entry.box.first & range).end);
    }
    std::sort(ends.begin(), ends.end());
    return ends;
}

}  // namespace chorus
