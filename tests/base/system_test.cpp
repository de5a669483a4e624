#include "base/memory.hpp"
#include "base/process.hpp"
#include "support/checks.hpp"

#include <numeric>

namespace chorus::test {
namespace {

TEST(Process, AFilterGetsAllItsInput) {
    const std::string input(3 * mebibyte, 'x');
    EXPECT_TRUE(run_filter("/bin/cat", input, 60) == input);
}

TEST(Process, EachWayToFailIsNamed) {
    const TemporaryFolder folder;
    EXPECT_ERROR(run_filter(folder.path() / "absent", "", 60), "cannot start");
    EXPECT_ERROR(run_filter(folder.script("fails", "exit 3"), "", 60), "fails ended with status 3");
    EXPECT_ERROR(run_filter(folder.script("dies", "kill -9 $$"), "", 60), "dies was ended by signal 9");
    EXPECT_ERROR(run_filter(folder.script("hangs", "exec sleep 600"), "", 0.05), "hangs took more than");
}

TEST(Files, ReplacingKeepsLinksAndPermissions) {
    namespace fs = std::filesystem;
    const TemporaryFolder folder;
    fs::create_symlink("real", folder.path() / "link");
    replace_file_durably(folder.path() / "link", "first");
    fs::permissions(folder.path() / "real", fs::perms{0664});
    replace_file_durably(folder.path() / "link", "second");
    EXPECT_EQ(read_file(folder.path() / "real", kibibyte), "second");
    EXPECT_EQ(fs::status(folder.path() / "real").permissions(), fs::perms{0664});
}

TEST(Memory, StreamingCopiesAndFillsTouchExactlyTheirBytes) {
    std::vector<std::uint8_t> source(400);
    std::iota(source.begin(), source.end(), 1);
    const auto bytes = std::as_bytes(std::span(source));
    for (std::size_t offset = 0; offset < 70; offset += 3) {
        for (const std::size_t size : {0U, 1U, 63U, 64U, 65U, 300U}) {
            std::vector<std::byte> copied(400);
            std::vector<std::byte> filled(400);
            copy_streaming(&copied[offset], &bytes[1], size);
            fill_pattern(&filled[offset], size, bytes.first(12), offset);
            for (std::size_t index = 0; index < copied.size(); ++index) {
                const bool inside = index >= offset && index < offset + size;
                ASSERT_EQ(copied[index], inside ? bytes[index - offset + 1] : std::byte{});
                ASSERT_EQ(filled[index], inside ? bytes[index % 12] : std::byte{});
            }
        }
    }
}

}  // namespace
}  // namespace chorus::test
