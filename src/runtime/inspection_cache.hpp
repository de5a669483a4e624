/// A kernel's inspections, by all that each depends on: the call, and the versions of the index buffers. It
/// also decides when a call has recurred often enough to repay one. Thread-safe.
#pragma once

#include "engine/launch_request.hpp"

#include <atomic>
#include <list>
#include <mutex>

namespace chorus::detail {

class InspectionCache {
public:
    using Key = std::vector<std::uint64_t>;

    struct Sighting {
        std::shared_ptr<const LaunchSpec> spec;  ///< Null until the call has been inspected.
        bool is_due;
        std::optional<Seconds> postponed_until{};
    };

    /// Counts a launch. An inspection is due at once while the kernel's earlier ones have been reused enough.
    /// Otherwise it follows the ski-rental rule, so a call whose indices keep changing is never inspected.
    Sighting note_launch(const Key& key, bool is_eager);

    void store(const Key& key, std::shared_ptr<const LaunchSpec> spec);

    /// The call is too costly to inspect before the kernel's time, as its model counts it, is `until`.
    void postpone(const Key& key, Seconds until);

    bool has_any() const { return has_any_; }

private:
    struct Entry {
        Key key;
        int launches = 0;
        std::shared_ptr<const LaunchSpec> spec{};
        std::optional<Seconds> postponed_until{};
    };

    Entry& find(const Key& key);
    void charge_inspection();

    std::atomic<bool> has_any_ = false;
    std::mutex mutex_;
    std::list<Entry> entries_;  ///< The most recently used first.
    int debt_ = 0;              ///< The launches that the inspections so far have cost, less their reuses.
};

}  // namespace chorus::detail
