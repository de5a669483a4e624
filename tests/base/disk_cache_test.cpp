#include "base/disk_cache.hpp"
#include "base/threads.hpp"
#include "support/checks.hpp"

namespace chorus::test {
namespace {

namespace fs = std::filesystem;

TEST(DiskCache, AnyDamageIsAMiss) {
    const TemporaryFolder folder;
    const DiskCache cache(folder.path());
    cache.store("key", "two\nlines");
    ASSERT_EQ(cache.load("key"), "two\nlines");

    const fs::path file = fs::directory_iterator(folder.path())->path();
    const std::string entry = read_file(file, mebibyte);
    for (std::size_t position = 0; position < entry.size(); ++position) {
        replace_file(file, entry.substr(0, position));
        EXPECT_EQ(cache.load("key"), std::nullopt);
        replace_file(file, std::string(entry).replace(position, 1, "~"));
        EXPECT_EQ(cache.load("key"), std::nullopt);
    }
}

TEST(DiskCache, ReadersNeverSeeAMixture) {
    const TemporaryFolder folder;
    const DiskCache cache(folder.path() / "new" / "folders");
    in_parallel(8, [&](std::size_t writer) {
        for (int round = 0; round < 20; ++round) {
            cache.store("key", std::string(100'000, static_cast<char>('a' + writer)));
            const std::string seen = cache.load("key").value_or("");
            ASSERT_EQ(seen.size(), 100'000U);
            EXPECT_EQ(seen.find_first_not_of(seen[0]), std::string::npos);
        }
    });
}

TEST(DiskCache, AFolderThatCannotBeWrittenOnlyMisses) {
    const TemporaryFolder folder;
    const DiskCache cache(folder.write("a file", "") / "cache");
    cache.store("key0", "value");
    EXPECT_EQ(cache.load("key0"), std::nullopt);
}

TEST(DiskCache, TrimmingKeepsTheNewestAndSparesOtherFiles) {
    const TemporaryFolder folder;
    const DiskCache cache(folder.path(), 1500);
    const fs::path thesis = folder.write("thesis.tex", std::string(5000, 'x'));
    cache.store("old", std::string(1000, 'o'));
    for (const auto& entry : fs::directory_iterator(folder.path()))
        fs::last_write_time(entry, entry.last_write_time() - std::chrono::hours(1));
    cache.store("new", std::string(1000, 'n'));
    cache.trim();
    EXPECT_FALSE(cache.load("old"));
    EXPECT_TRUE(cache.load("new"));
    EXPECT_TRUE(fs::exists(thesis));
}

}  // namespace
}  // namespace chorus::test
