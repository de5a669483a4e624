/// The order that no footprint shows, on the simulated clock.
#include "support/checks.hpp"
#include "support/rig.hpp"

namespace chorus::test {
namespace {

TEST(Order, KernelsWithSideEffectsRunOneAfterAnotherAndNoCallWaitsForThat) {
    Rig rig(twins(2, card()), Rig::Mode::with_data);
    std::vector<int> printed;
    for (int number = 0; number < 4; ++number) {
        Rig::Kernel kernel = rig.kernel(number == 0 ? 1e-3 : 1e-9);
        kernel.code.body = [&printed, number](const SimulatedChunk&) { printed.push_back(number); };
        LaunchRequest request = rig.request(kernel, line_of(64), {{rig.buffer(64), Access::update, each()}});
        std::const_pointer_cast<LaunchSpec>(request.spec)->stateful = true;
        request.device = number % 2;
        rig.engine().launch(request);
    }
    EXPECT_EQ(rig.now(), 0);
    rig.engine().wait_for_all();
    EXPECT_THAT(printed, ElementsAre(0, 1, 2, 3));
}

TEST(Order, AnAliasOfHostMemoryWaitsUntilAFailureCouldHaveBeenMadeGood) {
    Rig rig(twins(2, card()), Rig::Mode::times_only);
    Rig::Kernel kernel = rig.kernel(1e-6);
    const BufferId first = rig.buffer(64);
    const BufferId alias = rig.buffer(64);
    rig.launch(kernel, line_of(64), {{first, Access::update, each()}});
    rig.engine().access(first, ByteRange{0, 256}, Access::read, nullptr);
    rig.engine().order_host_uses({{first, {0, 256}}, {alias, {0, 256}}});
    Rig::Kernel reader = rig.kernel(1e-6);
    const auto later = rig.launch(reader, line_of(64), {{alias, Access::read, each()}});
    EXPECT_FALSE(later->begun);
    rig.engine().wait_for_all();
    EXPECT_TRUE(later->finished);
}

TEST(EngineLock, IsNotHeldWhileTheUsersOperatorRuns) {
    Rig rig(twins(2, card()), Rig::Mode::threaded, {.shares = {1, 1}});
    std::atomic<int> calls = 0;
    const auto combiner = std::make_shared<detail::Combiner>(detail::Combiner{
        std::vector<std::byte>(4),
        [&](std::byte*, const std::byte*, std::size_t) { rig.engine().inspect([&] { ++calls; }); }});
    Rig::Kernel kernel = rig.kernel(1e-9);
    rig.run(kernel, line_of(128), {{rig.buffer(4), Access::accumulate, all(), combiner}});
    EXPECT_EQ(calls, 2);
}

}  // namespace
}  // namespace chorus::test
