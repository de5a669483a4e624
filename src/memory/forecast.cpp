#include "memory/forecast.hpp"

#include <algorithm>

namespace chorus {

const Forecast::Needs* Forecast::written(BufferId id, Bytes buffer_size) {
    if (id >= buffers_.size()) buffers_.resize(id + 1);
    Record& record = buffers_[id];
    record.heard.emplace();
    if (record.expected) return &*record.expected;
    const auto alike = by_size_.find(buffer_size);
    return alike == by_size_.end() ? nullptr : &alike->second;
}

void Forecast::needed(BufferId id, Need need) {
    if (id >= buffers_.size() || need.range.empty()) return;
    std::optional<Needs>& heard = buffers_[id].heard;
    if (!heard) return;
    auto* const known = std::ranges::find(*heard, need.place, &Need::place);
    if (known == heard->end()) return heard->push_back(need);
    known->range = known->range.hull(need.range);
}

void Forecast::launch_planned(BufferId id, Bytes buffer_size, bool typical) {
    constexpr std::size_t most_sizes = 256;
    if (id >= buffers_.size() || !buffers_[id].heard) return;
    std::optional<Needs> heard = std::exchange(buffers_[id].heard, std::nullopt);
    if (!heard || !typical) return;
    if (by_size_.size() >= most_sizes) by_size_.clear();
    by_size_[buffer_size] = *heard;
    buffers_[id].expected = std::move(heard);
}

void Forecast::forget(BufferId id) {
    if (id < buffers_.size()) buffers_[id] = {};
}

}  // namespace chorus
