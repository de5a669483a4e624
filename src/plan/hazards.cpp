#include "plan/hazards.hpp"

#include <algorithm>

namespace chorus {
namespace {

/// Cuts `covered` off either end of `range`. A hole in the middle stays: that costs only a redundant wait.
ByteRange uncovered(ByteRange range, ByteRange covered) {
    if (!range.overlaps(covered)) return range;
    if (covered.begin <= range.begin) return {covered.end, range.end};
    if (covered.end >= range.end) return {range.begin, covered.begin};
    return range;
}

}  // namespace

void Hazards::collect(ByteRange range, Mode mode, const TicketBook& book, Tickets& after) {
    const auto scan = [&](std::vector<Entry>& entries) {
        std::erase_if(entries,
                      [&](const Entry& entry) { return entry.range.empty() || !book.pending(entry.work); });
        for (const Entry& entry : entries) {
            if (entry.range.overlaps(range) &&
                std::find(after.begin(), after.end(), entry.work) == after.end()) {
                after.push_back(entry.work);
            }
        }
    };
    scan(writes_);
    if (mode == Mode::write) scan(reads_);
}

void Hazards::record(ByteRange range, Mode mode, Ticket work, const TicketBook& book) {
    if (range.empty()) return;
    if (mode == Mode::write) {
        for (Entry& entry : reads_) entry.range = uncovered(entry.range, range);
        for (Entry& entry : writes_) entry.range = uncovered(entry.range, range);
        writes_.push_back({range, work});
        return;
    }
    if (reads_.size() == reads_.capacity()) {
        std::erase_if(reads_, [&](const Entry& entry) { return !book.pending(entry.work); });
        reads_.reserve(2 * reads_.size());  // so that sweeps stay rare
    }
    reads_.push_back({range, work});
}

void Hazards::collapse(Mode mode, Ticket join, Tickets& after) {
    const auto replace = [&](std::vector<Entry>& entries) {
        ByteRange hull;
        for (const Entry& entry : entries) {
            hull = hull.hull(entry.range);
            if (std::ranges::find(after, entry.work) == after.end()) after.push_back(entry.work);
        }
        entries.assign(1, {hull, join});
    };
    replace(writes_);
    if (mode == Mode::write) replace(reads_);
}

std::vector<std::uint64_t> Hazards::write_ends(ByteRange range, const TicketBook& book) const {
    std::vector<std::uint64_t> ends;
    for (const Entry& entry : writes_) {
        if (book.pending(entry.work) && entry.range.overlaps(range))
            ends.push_back((entry.range & range).end);
    }
    std::sort(ends.begin(), ends.end());
    return ends;
}

}  // namespace chorus
