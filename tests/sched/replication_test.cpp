/// Results that every device computes for itself, on the simulated clock.
#include "support/checks.hpp"
#include "support/rig.hpp"

namespace chorus::test {
namespace {

/// A quick kernel fills a table from an input, and a slow one reads all of that table.
class TableLoop {
public:
    static constexpr std::uint64_t words = 1 << 14;

    explicit TableLoop(std::vector<Spec> specs)
        : rig(std::move(specs), Rig::Mode::with_data, {.split = Split::always}) {
        std::ranges::fill(rig.host(input, Access::overwrite), 5U);
        use_.code.body = [](const SimulatedChunk& chunk) {
            for (std::uint64_t id = chunk.ids.begin[0]; id < chunk.ids.end[0]; ++id)
                chunk.at<Rig::Word>(1, id) = chunk.at<Rig::Word>(0, id * 7 % words);
        };
    }

    void step(Rig::Word addend) {
        fill_.code.body = [addend](const SimulatedChunk& chunk) {
            for (std::uint64_t id = chunk.ids.begin[0]; id < chunk.ids.end[0]; ++id)
                chunk.at<Rig::Word>(1, id) = chunk.at<Rig::Word>(0, id) + addend;
        };
        rig.launch(fill_, line_of(words),
                   {{input, Access::read, each()}, {table_, Access::overwrite, each()}});
        rig.launch(use_, line_of(words),
                   {{table_, Access::read, all()}, {result, Access::overwrite, each()}});
    }

    Rig rig;
    const BufferId input = rig.buffer(words);
    const BufferId result = rig.buffer(words);

private:
    const BufferId table_ = rig.buffer(words);
    Rig::Kernel fill_ = rig.kernel(1e-9);
    Rig::Kernel use_ = rig.kernel(1e-6);
};

std::vector<Spec> cards_on_slow_links() {
    Spec spec = card();
    spec.traits.link.upload_rate = spec.traits.link.download_rate = 1e8;
    return twins(3, spec);
}

TEST(Replication, SparesTheExchangeOnlyWhileTheInputStaysTheSame) {
    TableLoop loop(cards_on_slow_links());
    for (Rig::Word round = 0; round < 12; ++round) loop.rig.time([&] { loop.step(round); });
    EXPECT_EQ(loop.rig.moved(1, Queue::upload), 0U);
    EXPECT_THAT(loop.rig.host(loop.result, Access::read), Each(5U + 11));

    for (Rig::Word round = 0; round < 30; ++round) {
        std::ranges::fill(loop.rig.host(loop.input, Access::overwrite), round);
        loop.rig.time([&] { loop.step(1); });
        EXPECT_THAT(loop.rig.host(loop.result, Access::read), Each(round + 1));
    }
    EXPECT_LE(loop.rig.moved(1, Queue::upload), TableLoop::words * sizeof(Rig::Word) * 11 / 10);
}

TEST(Replication, SurvivesADeviceThatFailsInAnyKernel) {
    for (unsigned failing = 20; failing < 30; ++failing) {
        std::vector<Spec> specs = cards_on_slow_links();
        specs[1].failing_run = failing;
        TableLoop loop(std::move(specs));
        for (Rig::Word round = 0; round < 16; ++round) {
            loop.step(round);
            EXPECT_THAT(loop.rig.host(loop.result, Access::read), Each(5U + round)) << failing;
        }
        EXPECT_TRUE(loop.rig.engine().has_failed(1));
    }
}

}  // namespace
}  // namespace chorus::test
