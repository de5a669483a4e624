#include "base/nesting.hpp"

#include <gtest/gtest.h>

namespace chorus::test {
namespace {

bool is_shallow_cbor(const std::string& bytes) {
    return is_shallow(bytes, nlohmann::json::input_format_t::cbor);
}

TEST(Nesting, TheLimitIs32) {
    EXPECT_TRUE(is_shallow_cbor(std::string(32, '\x81') + '\0'));
    EXPECT_FALSE(is_shallow_cbor(std::string(33, '\x81') + '\0'));
}

TEST(Nesting, StringsWithinStringsAreRefusedWhereverTheyStart) {
    for (const char opening : {'\x5f', '\x7f'}) {
        for (const char* before : {"", "\x81", "\x82\x01", "\x82\x80", "\xa1", "\xa1\x61k", "\x9f", "\xbf"})
            EXPECT_FALSE(is_shallow_cbor(before + std::string(1'000'000, opening)));
    }
}

TEST(Nesting, ThoseBytesAreFineAsText) {
    std::string bytes;
    nlohmann::json::to_cbor({{"_\x7f", {"__", 0x5F, 0x7F}}}, bytes);
    EXPECT_TRUE(is_shallow_cbor(bytes));
}

}  // namespace
}  // namespace chorus::test
