#include "plan/mover.hpp"
#include "support/checks.hpp"
#include "support/rig.hpp"

namespace chorus::test {
namespace {

Rig::Kernel adding_one(const Rig& rig) {
    Rig::Kernel kernel = rig.kernel(1e-10);
    kernel.code.body = [](const SimulatedChunk& chunk) {
        // Looking at both ends is enough to check the window.
        Rig::Word* const in = &chunk.at<Rig::Word>(0, chunk.ids.begin[0]);
        std::transform(in, &chunk.at<Rig::Word>(0, chunk.ids.end[0] - 1) + 1,
                       &chunk.at<Rig::Word>(1, chunk.ids.begin[0]), [](Rig::Word w) { return w + 1; });
    };
    return kernel;
}

TEST(Staging, PageableDataLargerThanTheRingArrivesWhole) {
    constexpr std::uint64_t words = (staging_ring_size + 5 * mebibyte) / 4 + 17;
    Rig rig({card()}, Rig::Mode::threaded);
    const BufferId in = rig.buffer(words, false);
    const BufferId out = rig.buffer(words, false);
    const std::span<Rig::Word> input = rig.host(in, Access::overwrite);
    for (std::size_t index = 0; index < words; index += 1001) input[index] = static_cast<Rig::Word>(index);

    Rig::Kernel kernel = adding_one(rig);
    rig.launch(kernel, line_of(words), {{in, Access::read, each()}, {out, Access::overwrite, each()}});
    const std::span<const Rig::Word> output = rig.host(out, Access::read);
    for (std::size_t index = 0; index < words; index += 1001) ASSERT_EQ(output[index], index + 1);
    EXPECT_EQ(output.back(), 1U);
}

TEST(HostPool, PinnedMemoryIsReusedAndItsLackIsSurvived) {
    SimulatedDevice pinner(card(), nullptr);
    HostPool pool(&pinner);
    const std::byte* const first = pool.allocate(100'000).memory.get();
    const HostPool::Allocation second = pool.allocate(90'000);
    EXPECT_TRUE(second.pinned);
    EXPECT_EQ(second.memory.get(), first);

    Spec unwilling = card();
    unwilling.can_pin = false;
    SimulatedDevice device(unwilling, nullptr);
    const HostPool::Allocation pageable = HostPool(&device).allocate(100'000);
    EXPECT_TRUE(pageable.memory && !pageable.pinned);
}

TEST(Failure, SpoilsWhatItTouchedAndNothingElse) {
    Spec faulty = card();
    faulty.failing_run = 1;
    Rig rig({card(), faulty}, Rig::Mode::with_data, {.shares = {1, 1}});
    const std::array buffers{rig.buffer(1000), rig.buffer(1000), rig.buffer(1000), rig.buffer(1000)};
    Rig::Kernel kernel = adding_one(rig);
    const auto launch = [&](std::size_t from, std::size_t to) {
        return rig.launch(
            kernel, line_of(1000),
            {{buffers.at(from), Access::read, each()}, {buffers.at(to), Access::overwrite, each()}});
    };
    const auto failed = launch(0, 1);
    launch(1, 2);
    EXPECT_ERROR(rig.engine().wait(*failed), "simulated 1 failed: a simulated fault");
    EXPECT_ERROR(rig.host(buffers[2], Access::read), "contents are lost: simulated 1 failed");
    EXPECT_ERROR(rig.engine().wait_for_all(), "simulated 1 failed");

    const LaunchReport report = rig.engine().wait(*launch(0, 3));
    EXPECT_THAT(report.notes, Contains(HasSubstr("simulated 1 failed")));
    EXPECT_THAT(rig.host(buffers[3], Access::read), Each(1U));
}

}  // namespace
}  // namespace chorus::test
