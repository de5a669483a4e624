#include "core/tuning.hpp"
#include "memory/mover.hpp"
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
    const std::uint64_t words = (segments_per_ring * tuning::staging_segment + 5 * mebibyte) / 4 + 17;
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

TEST(Staging, ThatIsPreparedSparesTheFirstTransfersTheirPinning) {
    const std::uint64_t words = tuning::staging_segment / sizeof(Rig::Word);
    Rig rig({card()}, Rig::Mode::threaded);
    rig.engine().prepare_staging();
    rig.engine().wait_for_all();
    EXPECT_EQ(rig.device(0).pinned_blocks(), 2 * segments_pinned_ahead);

    const BufferId in = rig.buffer(words, false);
    const BufferId out = rig.buffer(words, false);
    Rig::Kernel kernel = adding_one(rig);
    rig.launch(kernel, line_of(words), {{in, Access::read, each()}, {out, Access::overwrite, each()}});
    EXPECT_THAT(rig.host(out, Access::read), Each(1U));
    EXPECT_EQ(rig.device(0).pinned_blocks(), 2 * segments_pinned_ahead);
}

TEST(Staging, IsNotPreparedForADeviceThatIsDeferred) {
    Spec deferred = card();
    deferred.traits.is_deferred = true;
    Rig rig({deferred}, Rig::Mode::threaded);
    rig.engine().prepare_staging();
    rig.engine().wait_for_all();
    EXPECT_EQ(rig.device(0).pinned_blocks(), 0U);
}

TEST(HostPool, PinnedMemoryIsReusedAndItsLackIsSurvived) {
    SimulatedDevice pinner(card(), nullptr);
    HostPool pool(std::array<Device*, 1>{&pinner}, nullptr);
    const std::byte* const first = pool.allocate(100'000).memory.get();
    const HostAllocation second = pool.allocate(90'000);
    EXPECT_TRUE(second.pinned_for);
    EXPECT_EQ(second.memory.get(), first);

    Spec unwilling = card();
    unwilling.can_pin = false;
    SimulatedDevice device(unwilling, nullptr);
    const HostAllocation pageable = HostPool(std::array<Device*, 1>{&device}, nullptr).allocate(100'000);
    EXPECT_TRUE(pageable.memory && !pageable.pinned_for);
}

class Failure : public testing::Test {
protected:
    /// Two cards share each launch, and the second has the fault.
    void set_up(const std::function<void(Spec&)>& fault, Policy policy = {}) {
        std::vector specs = twins(2, card());
        fault(specs[1]);
        for (Spec& spec : specs) spec.traits.memory.always_staged = policy.deadline > 0;
        policy.shares = {1, 1};
        rig.emplace(specs, Rig::Mode::with_data, policy);
        for (BufferId& id : buffers) id = rig->buffer(64);
        kernel = adding_one(*rig);
    }

    LaunchReport add_one(std::size_t from, std::size_t to, bool waits = true) {
        const auto launch = rig->launch(
            kernel, line_of(64, 32),
            {{buffers.at(from), Access::read, each()}, {buffers.at(to), Access::overwrite, each()}});
        return waits ? rig->engine().wait(*launch) : LaunchReport();
    }

    std::span<const Rig::Word> read(std::size_t buffer, std::uint64_t count = 64) {
        return rig->host(buffers.at(buffer), Access::read, 0, count);
    }

    std::optional<Rig> rig;
    std::array<BufferId, 4> buffers{};
    Rig::Kernel kernel;
};

TEST_F(Failure, WhatItInterruptsRunsElsewhere) {
    set_up([](Spec& spec) { spec.failing_run = 1; });
    add_one(0, 1, false);
    add_one(1, 2, false);
    EXPECT_THAT(read(2), Each(2U));
    rig->engine().wait_for_all();
    EXPECT_THAT(add_one(2, 3).notes, Contains("simulated 1 failed: a simulated fault"));
}

TEST_F(Failure, SoDoesWhatHangsAndWhatFindsNoMemory) {
    set_up([](Spec& spec) { spec.failing_command = 1; });
    add_one(0, 1);
    EXPECT_THAT(read(1), Each(1U));

    set_up([](Spec& spec) { spec.stalling_command = 3, spec.stall = 1e6; }, {.deadline = 2});
    EXPECT_THAT(add_one(0, 1).notes, Contains(HasSubstr("within the deadline of 2 s")));
    EXPECT_THAT(read(1), Each(1U));
    EXPECT_NEAR(rig->now(), 2.25, 0.26);
}

TEST_F(Failure, AnOnlyCopyIsNamedAndNothingElseIsLost) {
    set_up([](Spec& spec) { spec.failing_run = 2; });
    add_one(0, 1);
    EXPECT_ERROR(add_one(1, 2), "the buffer that kernel wrote as buffer 2 are lost: simulated 1 failed");
    EXPECT_ERROR(read(1), "are lost: simulated 1 failed");
    EXPECT_ERROR(read(2), "are lost: simulated 1 failed");
    EXPECT_THAT(read(1, 32), Each(1U));
    add_one(0, 2);
    EXPECT_THAT(read(2), Each(1U));
}

TEST_F(Failure, WithAHostCopyNothingIsLost) {
    set_up([](Spec& spec) { spec.failing_run = 2; }, {.keep_host_copy = true});
    add_one(0, 1);
    for (int time = 0; time < 3; ++time) add_one(1, 1, false);
    EXPECT_THAT(read(1), Each(4U));
    EXPECT_TRUE(rig->engine().has_failed(1));
}

/// The buffer is far too large for its old values to be saved, and the caller is already waiting for the new
/// ones.
TEST(Refusal, WhicheverCommandItStrikesABufferThatIsChangedInPlaceSurvives) {
    constexpr std::uint64_t words = 2 * mebibyte;
    for (const Spec& partner : {card(), processor()}) {
        for (const int launches : {1, 3}) {
            for (std::uint64_t refused = 1; refused <= 3;
                 ++refused) {  // the allocation, an upload, the next command
                std::vector specs = unlike({partner, card()});
                specs[1].refuses = true;
                specs[1].failing_command = refused;
                Rig rig(specs, Rig::Mode::with_data, {.shares = {1, 1}});
                const BufferId buffer = rig.buffer(words, refused == 2);
                Rig::Kernel kernel = adding_one(rig);
                for (int launch = 0; launch < launches; ++launch)
                    rig.launch(kernel, line_of(words),
                               {{buffer, Access::update, each()}, {buffer, Access::read, each()}});
                const std::span<const Rig::Word> found = rig.host(buffer, Access::read);
                EXPECT_EQ(std::ranges::count(found, launches), words) << refused;
                EXPECT_TRUE(rig.engine().has_failed(1));
            }
        }
    }
}

}  // namespace
}  // namespace chorus::test
