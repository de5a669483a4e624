/// Keeps results between runs, one file per key. It can only ever save time: an entry that is damaged, of
/// another version or unreadable is a miss, and a failure to store is ignored. Any number of threads and
/// processes may share a folder.
#pragma once

#include "base/units.hpp"

#include <chorus/options.hpp>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace chorus {

class DiskCache {
public:
    static constexpr Bytes default_capacity = gibibyte;

    /// With an empty path, nothing is kept.
    explicit DiskCache(std::filesystem::path folder, Bytes capacity = default_capacity)
        : folder_(std::move(folder)), capacity_(capacity) {}
    explicit DiskCache(const Options& options);

    bool enabled() const { return !folder_.empty(); }
    const std::filesystem::path& folder() const { return folder_; }

    /// `key` is a digest of all that the entry depends on.
    std::optional<std::string> load(std::string_view key) const;
    void store(std::string_view key, std::string_view contents) const;

    /// Deletes the entries stored longest ago until the rest fit the capacity.
    void trim() const;

private:
    std::filesystem::path file_of(std::string_view key) const;

    std::filesystem::path folder_;
    Bytes capacity_;
};

}  // namespace chorus
