/// Reads and writes of the program's own memory, on the simulated clock.
#include "support/checks.hpp"
#include "support/properties.hpp"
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

TEST_F(Transfers, ABufferThatEachRoundStartsFromACopyOfIsUploadedOnce) {
    Rig rig(twins(2, card()), Rig::Mode::with_data, {.shares = {1, 1}});
    Rig::Kernel kernel = rig.kernel(1e-9);
    const BufferId start = rig.buffer(words, false);
    rig.engine().hide_from_host(start);
    write(rig, start);
    for (const Bytes uploaded : {size, size, Bytes{0}}) {
        const BufferId copy = rig.buffer(words, false);
        rig.time([&] {
            rig.engine().copy(start, {0, size}, copy, 0);
            rig.launch(kernel, line_of(words), {{copy, Access::read, each()}});
        });
        EXPECT_EQ(rig.moved(0, Queue::upload) + rig.moved(1, Queue::upload), uploaded);
        EXPECT_TRUE(std::ranges::equal(rig.host(copy, Access::read), memory));
    }
}

TEST(Spares, HoldAsMuchAsTheLiveBuffersDoAndLittleOnceThoseHaveGone) {
    constexpr std::uint64_t words = gibibyte / 2;
    Rig rig({card(1, 64 * gibibyte)}, Rig::Mode::times_only);
    Rig::Kernel kernel = rig.kernel(1e-12);
    const std::array buffers{rig.buffer(words), rig.buffer(words)};
    for (const BufferId id : buffers) rig.run(kernel, line_of(words, 256), {{id, Access::overwrite, each()}});
    rig.time([&] { rig.engine().remove_buffer(buffers[0]); });
    EXPECT_EQ(rig.engine().device_memory_in_use(), 4 * gibibyte);
    rig.time([&] { rig.engine().remove_buffer(buffers[1]); });
    EXPECT_EQ(rig.engine().device_memory_in_use(), 0U);
}

/// As a library's workspace is, this one is filled piece by piece and then read whole, so its windows change.
TEST(Spares, ServeALoopWhoseWorkspaceOutweighsItsDataUntilThatDataHasGone) {
    constexpr std::uint64_t words = gibibyte / 4;
    Rig rig({card(1, 16 * gibibyte)}, Rig::Mode::times_only);
    Rig::Kernel kernel = rig.kernel(1e-12);
    const BufferId data = rig.buffer(2 * words);
    const auto step = [&] {
        const BufferId workspace = rig.buffer(3 * words);
        for (const std::uint64_t first : {0UL, words})
            rig.launch(kernel, line_of(1024), {{workspace, Access::update, fixed(first, words)}});
        rig.launch(kernel, line_of(2 * words, 256),
                   {{workspace, Access::read, all()}, {data, Access::update, each()}});
        rig.engine().remove_buffer(workspace);
    };
    for (int round = 0; round < 3; ++round) rig.time(step);
    const std::uint64_t allocations = rig.device(0).allocations();
    for (int round = 0; round < 3; ++round) rig.time(step);
    EXPECT_EQ(rig.device(0).allocations(), allocations);
    rig.time([&] { rig.engine().remove_buffer(data); });
    EXPECT_LE(rig.engine().device_memory_in_use(), gibibyte);
}

TEST_F(Transfers, NarrowRowsGoStraightToTheCardsThatHoldThemAndBack) {
    Rig rig(twins(2, card()), Rig::Mode::with_data, {.shares = {1, 1}});
    const BufferId buffer = rig.buffer(words, false);
    Rig::Kernel kernel = rig.kernel(1e-9);
    const auto launch = [&] { rig.launch(kernel, line_of(words), {{buffer, Access::update, each()}}); };
    const auto commands = [&] { return rig.device(0).timeline().size() + rig.device(1).timeline().size(); };
    launch();

    constexpr std::uint64_t rows = size / 64;
    const Box column({0, 4}, rows, 64);
    const Box packed = Box({0, 4}, rows, 4).at(program_side().first.begin);
    const BufferId program = rig.engine().address_space();
    rig.time([&] {
        rig.engine().transfer({Transfer::Kind::write, {{program, packed, buffer, column}}}, nullptr);
    });
    EXPECT_EQ(rig.moved(0, Queue::upload), column.size() / 2);
    EXPECT_EQ(commands(), 2U);
    rig.time(launch);
    EXPECT_EQ(rig.moved(0, Queue::upload) + rig.moved(1, Queue::upload), 0U);

    std::ranges::fill(memory, 0);
    rig.time([&] {
        rig.engine().transfer({Transfer::Kind::read, {{buffer, column, program, packed}}}, nullptr);
    });
    EXPECT_EQ(rig.moved(1, Queue::download), column.size() / 2);
    EXPECT_EQ(commands(), 2U);
    EXPECT_EQ(memory[rows - 1], rows - 1);
}

TEST_F(Transfers, ACopyOfNarrowRowsLeavesTheGapsOnTheHostToTheProgram) {
    Rig rig({card()}, Rig::Mode::with_data);
    const BufferId source = rig.buffer(words);
    const BufferId target = rig.buffer(words);
    Rig::Kernel kernel = rig.kernel(1e-9);
    kernel.code.body = [](const SimulatedChunk& chunk) { chunk.at<Rig::Word>(0, chunk.ids.begin[0]) = 5; };
    rig.launch(kernel, line_of(words), {{source, Access::update, each()}});
    const std::span<Rig::Word> mapped = rig.host(target, Access::update, 1, 15);

    const Box column({0, 4}, 100, 64);
    rig.time([&] {
        rig.engine().transfer({Transfer::Kind::copy, {{source, column, target, column}}}, nullptr);
    });
    mapped[0] = 7;
    EXPECT_THAT(rig.host(target, Access::read, 0, 2), ElementsAre(5, 7));
}

TEST(CopyRegion, ItsPartsHoldExactlyTheBytesAskedFor) {
    EXPECT_TRUE(rc::check([] {
        const Bytes width = any_of(1, 5);
        const std::uint64_t rows = any_of(1, 6);
        const CopyRegion whole{0, Box({7, 7 + width}, rows, any_of(width, 9)), 1,
                               Box({0, width}, rows, any_of(width, 9))};
        const ByteRange range{any_of(0, 70), any_of(0, 70)};
        ByteSet taken;
        for (const CopyRegion& part : whole.leaving(range)) {
            RC_ASSERT((taken & ByteSet(part.from)).empty());
            taken.add(ByteSet(part.from));
            // A byte has as many of the region's before it at one end as at the other.
            for (std::uint64_t row = 0; row < part.from.rows; ++row)
                RC_ASSERT((ByteSet(whole.from) & ByteRange{0, part.from.row(row).end}).size() ==
                          (ByteSet(whole.to) & ByteRange{0, part.to.row(row).end}).size());
        }
        RC_ASSERT(taken == (ByteSet(whole.from) & range));
    }));
}

TEST(Recovery, ARefusedUploadLosesNoPartOfAPoolThatManyLaunchesChangeInPlace) {
    constexpr std::uint64_t parts = 12;
    constexpr std::uint64_t part_words = 1 << 19;
    std::vector<Spec> specs = twins(2, card());
    specs[1].refuses = true;
    specs[1].failing_command = 2;
    Rig rig(specs, Rig::Mode::with_data, {.shares = {0, 1}});
    const BufferId pool = rig.buffer(parts * part_words);
    Rig::Kernel kernel = rig.kernel(1e-9);
    kernel.code.body = [](const SimulatedChunk& chunk) {
        for (std::uint64_t id = chunk.ids.begin[0]; id < chunk.ids.end[0]; ++id) ++chunk.at<Rig::Word>(0, id);
    };
    for (std::uint64_t part = 0; part < parts; ++part) {
        Shape shape = line_of(part_words);
        shape.offset[0] = part * part_words;
        LaunchRequest request = rig.request(kernel, shape, {{pool, Access::update, each()}});
        request.device = 1;
        rig.engine().launch(request);
    }
    EXPECT_EQ(std::ranges::count(rig.host(pool, Access::read), 1U), parts * part_words);
}

TEST(SharedMemory, EveryCommandLeavesItsResultsInItAndSeesWhatTheProgramWrote) {
    // The memory is not aligned for the kernel, so even a CPU works on a copy.
    Rig rig({processor()}, Rig::Mode::with_data);
    const BufferId buffer = rig.buffer(64);
    const std::span<Rig::Word> memory = rig.host(buffer, Access::read);
    rig.engine().share_with_host(buffer, HostSharing::full);
    Rig::Kernel kernel = rig.kernel(1e-9);
    kernel.code.body = [](const SimulatedChunk& chunk) { ++chunk.at<Rig::Word>(0, 0); };
    for (const Rig::Word start : {10U, 20U}) {
        memory[0] = start;
        LaunchRequest request = rig.request(kernel, line_of(64), {{buffer, Access::update, each()}});
        std::const_pointer_cast<LaunchSpec>(request.spec)->alignment = gibibyte;
        rig.time([&] { rig.engine().launch(request); });
        EXPECT_GT(rig.moved(0, Queue::upload), 0U);
        EXPECT_EQ(memory[0], start + 1);
    }
    rig.time([&] {
        rig.engine().fill(buffer, ByteRange{0, 4}, std::make_shared<std::vector<std::byte>>(1));
    });
    EXPECT_EQ(memory[0], 0U);
}

}  // namespace
}  // namespace chorus::test
