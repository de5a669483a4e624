#include "base/disk_cache.hpp"

#include "base/files.hpp"
#include "base/hash.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

namespace chorus {
namespace {

namespace fs = std::filesystem;

constexpr int entry_version = 1;
constexpr std::string_view entry_extension = ".chorus-cache";

std::string entry_header(std::string_view key, std::string_view contents) {
    return fmt::format("chorus-cache {} {}\n", entry_version, digest({key, contents}));
}

fs::path cache_folder(const Options& options) {
    if (!options.cache) return {};
    std::error_code ignored;
    if (!options.cache_dir.empty()) return fs::absolute(options.cache_dir, ignored);
    if (const auto base = environment("XDG_CACHE_HOME")) return fs::path(*base) / "chorus";
    if (const auto home = environment("HOME")) return fs::path(*home) / ".cache" / "chorus";
    return {};
}

}  // namespace

DiskCache::DiskCache(const Options& options) : DiskCache(cache_folder(options)) {}

fs::path DiskCache::file_of(std::string_view key) const {
    return folder_ / fmt::format("{}{}", key, entry_extension);
}

std::optional<std::string> DiskCache::load(std::string_view key) const {
    if (!enabled()) return std::nullopt;
    const auto entry = try_read_file(file_of(key), capacity_);
    if (!entry) return std::nullopt;

    std::string contents = entry->substr(entry->find('\n') + 1);
    if (!entry->starts_with(entry_header(key, contents))) return std::nullopt;
    return contents;
}

void DiskCache::store(std::string_view key, std::string_view contents) const {
    if (!enabled()) return;
    replace_file(file_of(key), entry_header(key, contents).append(contents));
    // Keys are hexadecimal digests, so one store in sixteen trims the folder.
    if (key.ends_with('0')) trim();
}

void DiskCache::trim() const {
    struct Entry {
        fs::file_time_type stored;
        Bytes size;
        fs::path file;
    };
    std::vector<Entry> entries;
    std::error_code error;
    for (fs::directory_iterator it(folder_, error), end; !error && it != end; it.increment(error)) {
        if (it->path().extension() != entry_extension) continue;  // the folder may hold the user's files too
        std::error_code vanished;
        const Bytes size = it->file_size(vanished);
        if (!vanished) entries.push_back({it->last_write_time(vanished), size, it->path()});
    }

    std::ranges::sort(entries, std::greater(), &Entry::stored);
    Bytes kept = 0;
    for (const Entry& entry : entries) {
        kept += entry.size;
        if (kept > capacity_) fs::remove(entry.file, error);
    }
}

}  // namespace chorus
