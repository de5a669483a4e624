#include "runtime/inspection_cache.hpp"

#include <climits>
#include "core/tuning.hpp"

namespace chorus::detail {

InspectionCache::Entry& InspectionCache::find(const Key& key) {
    const auto found = std::ranges::find(entries_, key, &Entry::key);
    if (found != entries_.end()) entries_.splice(entries_.begin(), entries_, found);
    if (found == entries_.end()) entries_.push_front({key});
    if (entries_.size() > tuning::inspections_kept) entries_.pop_back();
    return entries_.front();
}

InspectionCache::Sighting InspectionCache::note_launch(const Key& key, bool is_eager) {
    const std::lock_guard lock(mutex_);
    Entry& entry = find(key);
    if (entry.spec) {
        debt_ = std::max(0, debt_ - 1);
        return {entry.spec, false};
    }
    entry.launches = std::min(entry.launches + 1, INT_MAX - 1);
    const bool has_credit = debt_ < tuning::unearned_inspections * tuning::launches_per_inspection;
    return {nullptr,
            entry.launches > (!has_credit ? tuning::launches_per_inspection
                              : is_eager  ? 0
                                          : 1),
            entry.postponed_until};
}

void InspectionCache::store(const Key& key, std::shared_ptr<const LaunchSpec> spec) {
    const std::lock_guard lock(mutex_);
    find(key).spec = std::move(spec);
    has_any_ = true;
    charge_inspection();
}

void InspectionCache::postpone(const Key& key, Seconds until) {
    const std::lock_guard lock(mutex_);
    find(key).postponed_until = until;
    charge_inspection();
}

void InspectionCache::charge_inspection() {
    debt_ = std::min(debt_ + tuning::launches_per_inspection,
                     2 * tuning::unearned_inspections * tuning::launches_per_inspection);
}

}  // namespace chorus::detail
