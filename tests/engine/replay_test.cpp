/// Short launches that are replayed together, on the simulated clock.
#include "support/checks.hpp"
#include "support/rig.hpp"

namespace chorus::test {
namespace {

class Replay : public testing::Test {
protected:
    static constexpr std::uint64_t words = 256;

    explicit Replay(std::size_t devices = 1)
        : rig(twins(devices, card()), Rig::Mode::with_data, {.shares = std::vector(devices, 1.0)}) {
        kernel.may_be_replayed = true;
        kernel.code.body = [this](const SimulatedChunk& chunk) {
            for (std::uint64_t id = chunk.ids.begin[0]; id < chunk.ids.end[0]; ++id)
                chunk.at<Rig::Word>(1, id) = chunk.at<Rig::Word>(0, saturating_subtract(id, reach)) + 1;
        };
        for (int round = 0; round < 10; ++round) rig.engine().wait(*step());
    }

    std::shared_ptr<LaunchTask> step() {
        std::swap(now, before);
        return rig.launch(kernel, line_of(words),
                          {{before, Access::read, each().halo(reach)}, {now, Access::overwrite, each()}});
    }

    std::size_t commands_for(int steps) {
        rig.time([&] {
            for (int round = 0; round < steps; ++round) last = step();
        });
        return rig.device(0).timeline().size();
    }

    std::uint64_t reach = 1;  ///< How far to the left a work-item reads.
    Rig rig;
    Rig::Kernel kernel = rig.kernel(microsecond / words);
    BufferId now = rig.buffer(words);
    BufferId before = rig.buffer(words);
    std::shared_ptr<LaunchTask> last;
};

TEST_F(Replay, QueuedLaunchesShareCommandsAndAreCountedOneByOne) {
    EXPECT_LT(commands_for(600), 60U);
    EXPECT_EQ(rig.engine().wait(*last).devices.at(0).work_items, words);
    EXPECT_EQ(rig.engine().work().at(0).work_items, 610 * words);
    EXPECT_THAT(rig.host(now, Access::read), Each(610U));
}

TEST_F(Replay, EachLaunchCountsTowardsHowFarACallerMayBeAhead) {
    std::deque<std::shared_ptr<LaunchTask>> ahead;
    std::size_t most_ahead = 0;
    for (int round = 0; round < 5000; ++round) {
        ahead.push_back(step());
        while (ahead.front()->finished) ahead.pop_front();
        most_ahead = std::max(most_ahead, ahead.size());
    }
    EXPECT_LE(most_ahead, tuning::most_unfinished + tuning::most_replayed);
    EXPECT_THAT(rig.host(now, Access::read), Each(5010U));
}

TEST_F(Replay, AnIdleDeviceGetsALaunchAtOnce) {
    EXPECT_TRUE(step()->planned);
}

TEST_F(Replay, HeldLaunchesGoWhenTheDeviceRunsOutOfWork) {
    const auto first = step();
    const auto second = step();
    const auto held = step();
    EXPECT_FALSE(held->begun);
    while (rig.engine().advance_simulation()) continue;
    EXPECT_TRUE(held->finished);
}

TEST_F(Replay, AKernelThatHasBecomeLongIsTimedAgainAndRunsByItself) {
    kernel.code.cost = [](const Chunk&) { return 10 * millisecond; };
    commands_for(20);
    commands_for(4);
    EXPECT_EQ(commands_for(20), 20U);
}

class SplitReplay : public Replay {
protected:
    SplitReplay() : Replay(4) {}
};

TEST_F(SplitReplay, EachDeviceGetsItsSharesOfManyLaunchesAsOneCommand) {
    reach = 0;
    EXPECT_LT(commands_for(600), 60U);
    for (const DeviceWork& work : rig.engine().wait(*last).devices) EXPECT_EQ(work.work_items, words / 4);
    for (const DeviceWork& work : rig.engine().work()) EXPECT_EQ(work.work_items, 610 * words / 4);
    EXPECT_THAT(rig.host(now, Access::read), Each(610U));
}

TEST_F(SplitReplay, HalosTravelBetweenTheLaunchesAndAreChargedToThem) {
    commands_for(100);
    EXPECT_FALSE(last->begun);
    EXPECT_EQ(rig.moved(1, Queue::upload), 100 * 2 * sizeof(Rig::Word));
    const KernelStats& stats = rig.engine().accounting().run().kernel("kernel");
    Bytes exchanged = 0;
    for (const DeviceWork& work : rig.engine().work()) exchanged += work.bytes_in + work.bytes_out;
    EXPECT_EQ(stats.totals.bytes_exchanged, exchanged);
    EXPECT_THAT(rig.host(now, Access::read), Each(110U));
}

}  // namespace
}  // namespace chorus::test
