#include "memory/forecast.hpp"
#include "core/tuning.hpp"

namespace chorus {

const Forecast::Needs* Forecast::written(Record& record, Bytes buffer_size) const {
    record.observed.emplace();
    if (record.expected) return &*record.expected;
    const auto alike = by_size_.find(buffer_size);
    return alike == by_size_.end() ? nullptr : &alike->second;
}

void Forecast::needed(Record& record, Need need) {
    std::optional<Needs>& observed = record.observed;
    if (!observed || need.range.empty()) return;
    auto* const known = std::ranges::find(*observed, need.memory, &Need::memory);
    if (known == observed->end()) return observed->push_back(need);
    known->range = known->range.hull(need.range);
}

void Forecast::launch_planned(Record& record, Bytes buffer_size, bool typical) {
    std::optional<Needs> observed = std::exchange(record.observed, std::nullopt);
    if (!observed || !typical) return;
    if (by_size_.size() >= tuning::most_forecast_sizes) by_size_.clear();
    by_size_[buffer_size] = *observed;
    record.expected = std::move(observed);
}

}  // namespace chorus
