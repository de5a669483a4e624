#include "core/byte_set.hpp"
#include "support/properties.hpp"

#include <bitset>
#include <random>

namespace chorus::test {
namespace {

using Bits = std::bitset<64>;

Bits bits_of(const ByteSet& set) {
    Bits bits;
    for (const ByteRange range : set) {
        RC_ASSERT(!range.empty());
        RC_ASSERT((bits >> saturating_subtract(range.begin, 1)).none());  // sorted, and not touching
        for (Bytes byte = range.begin; byte < range.end; ++byte) bits.set(byte);
    }
    return bits;
}

Bits bits_of(const Box& box) {
    return bits_of(ByteSet(box));
}

ByteSet any_set() {
    ByteSet set;
    Bits expected;
    for (std::uint64_t edits = any_of(0, 12); edits > 0; --edits) {
        const ByteRange range{any_of(0, 64), any_of(0, 64)};
        const bool adds = any_of(0, 1) == 1;
        adds ? set.add(range) : set.remove(range);
        for (Bytes byte = range.begin; byte < range.end; ++byte) expected[byte] = adds;
        RC_ASSERT(bits_of(set) == expected);
    }
    return set;
}

TEST(ByteSet, AgreesWithABitmap) {
    EXPECT_TRUE(rc::check([] {
        const ByteSet a = any_set();
        const ByteSet b = any_set();
        RC_ASSERT(a.size() == bits_of(a).count());
        RC_ASSERT(bits_of(a & b) == (bits_of(a) & bits_of(b)));
        RC_ASSERT(bits_of(a - b) == (bits_of(a) & ~bits_of(b)));
        RC_ASSERT(a.contains(b) == (bits_of(b) & ~bits_of(a)).none());
        RC_ASSERT(a.overlaps(b.hull()) == (bits_of(a) & bits_of(ByteSet(b.hull()))).any());
    }));
}

TEST(ByteSet, ItsBoxesHoldEachByteOnce) {
    EXPECT_TRUE(rc::check([] {
        const ByteSet set = any_set();
        Bits seen;
        for (const Box& box : set.boxes()) {
            RC_ASSERT((seen & bits_of(box)).none());
            seen |= bits_of(box);
        }
        RC_ASSERT(seen == bits_of(set));
    }));
}

TEST(Box, NeverDeniesAnOverlap) {
    const auto any_box = [] {
        const Bytes begin = any_of(0, 15);
        const Bytes width = any_of(1, 4);
        return Box({begin, begin + width}, any_of(1, 5), any_of(width + 1, 10));
    };
    EXPECT_TRUE(rc::check([&] {
        const Box a = any_box();
        const Box b = any_box();
        RC_ASSERT(a.may_overlap(b) || (bits_of(a) & bits_of(b)).none());
    }));
    EXPECT_FALSE(Box({0, 4}, 5, 8).may_overlap(Box({4, 8}, 5, 8)));
}

TEST(ByteSet, ThousandsOfRangesAgreeWithABitmap) {
    constexpr Bytes size = 20'000;
    std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same cases on every run
    const auto any_pair = [&](int edits) {
        std::pair<ByteSet, std::bitset<size>> both;
        for (; edits > 0; --edits) {
            const Bytes begin = random() % size;
            const Bytes end = std::min(size, begin + 1 + random() % (random() % 500 == 0 ? 3000 : 4));
            const bool adds = random() % 2 == 0;
            adds ? both.first.add({begin, end}) : both.first.remove({begin, end});
            for (Bytes byte = begin; byte < end; ++byte) both.second[byte] = adds;
        }
        return both;
    };
    const auto set_of = [](const std::bitset<size>& bits) {
        ByteSet set;
        for (Bytes byte = 0; byte < size; ++byte) set.add({byte, byte + (bits[byte] ? 1 : 0)});
        return set;
    };
    for (const int edits : {1, 30, 600, 9000, 9000}) {
        const auto [a, a_bits] = any_pair(9000);
        const auto [b, b_bits] = any_pair(edits);
        ByteSet both = a;
        both.add(b);
        EXPECT_EQ(a, set_of(a_bits));
        EXPECT_EQ(both, set_of(a_bits | b_bits));
        EXPECT_EQ(a & b, set_of(a_bits & b_bits));
        EXPECT_EQ(a - b, set_of(a_bits & ~b_bits));
        EXPECT_EQ(b - a, set_of(b_bits & ~a_bits));
        EXPECT_TRUE(both.contains(a) && both.contains(b) && !b.contains(a));
    }
}

TEST(ByteSet, ManyThinSlicesAreABoxForEachRow) {
    ByteSet region;
    for (Bytes slice = 0; slice < 1000; ++slice) region.add(ByteSet(Box({0, 4}, 3, 64).at(320 * slice)));
    ByteSet covered;
    for (const Box& box : region.boxes()) covered.add(ByteSet(box));
    EXPECT_EQ(region.boxes().size(), 3U);
    EXPECT_EQ(covered, region);
}

}  // namespace
}  // namespace chorus::test
