/// Reads and writes of the program's own memory, on the simulated clock.
#include "support/checks.hpp"
#include "support/rig.hpp"

#include <numeric>

namespace chorus::test {
namespace {

class Transfers : public testing::Test {
protected:
    static constexpr std::uint64_t words = 1 << 20;
    static constexpr Bytes size = 4 * words;

    Transfers() { std::iota(memory.begin(), memory.end(), 0); }

    Box program_side() const {
        return Box(ByteRange{0, size}).at(reinterpret_cast<std::uintptr_t>(memory.data()));
    }

    void write(Rig& rig, BufferId target) const {
        rig.engine().transfer({Transfer::Kind::write,
                               {{rig.engine().address_space(), program_side(), target, ByteRange{0, size}}}},
                              nullptr);
    }

    std::vector<Rig::Word> memory = std::vector<Rig::Word>(words);
};

TEST_F(Transfers, GoStraightToALoneCardAndBack) {
    Rig rig({card()}, Rig::Mode::with_data);
    const BufferId buffer = rig.buffer(words, false);
    rig.time([&] { write(rig, buffer); });
    EXPECT_EQ(rig.moved(0, Queue::upload), size);
    std::ranges::fill(memory, 0);
    rig.time([&] {
        rig.engine().transfer({Transfer::Kind::read,
                               {{buffer, ByteRange{0, size}, rig.engine().address_space(), program_side()}}},
                              nullptr);
    });
    EXPECT_EQ(rig.moved(0, Queue::download), size);
    EXPECT_EQ(memory.back(), words - 1);
}

TEST_F(Transfers, GoWhereTheLastLaunchNeededThemEvenInANewBuffer) {
    Rig rig(twins(2, card()), Rig::Mode::with_data, {.shares = {3, 1}});
    Rig::Kernel kernel = rig.kernel(1e-9);
    const auto launch = [&](BufferId id) {
        rig.launch(kernel, line_of(words), {{id, Access::read, each()}});
    };
    const BufferId first = rig.buffer(words, false);
    rig.time([&] { write(rig, first); });
    EXPECT_EQ(rig.moved(0, Queue::upload) + rig.moved(1, Queue::upload), 0U);
    launch(first);
    for (const BufferId buffer : {first, rig.buffer(words, false)}) {
        rig.time([&] { write(rig, buffer); });
        EXPECT_EQ(rig.moved(0, Queue::upload), size / 4 * 3);
        EXPECT_EQ(rig.moved(1, Queue::upload), size / 4);
        rig.time([&] { launch(buffer); });
        EXPECT_EQ(rig.moved(0, Queue::upload) + rig.moved(1, Queue::upload), 0U);
    }
}

}  // namespace
}  // namespace chorus::test
