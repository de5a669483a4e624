/// Loops whose launches feed each other, on the simulated clock.
#include "support/checks.hpp"
#include "support/rig.hpp"
#include "support/workloads.hpp"

namespace chorus::test {
namespace {

TEST(Iteration, ASteadyStencilMovesItsHalosOnlyAndHidesThem) {
    for (const std::size_t devices : {2U, 4U, 8U}) {
        Spec distant = card();
        distant.traits.link.round_trip = 200 * microsecond;
        Stencil stencil(twins(devices, distant), real(devices) * 2 * millisecond);
        stencil.steps(100);
        EXPECT_LT(stencil.steps(50), 1.03 * 2 * millisecond) << devices;
        for (std::size_t device = 0; device < devices; ++device) {
            const Bytes halos = 50 * Stencil::row * (device == 0 || device + 1 == devices ? 1 : 2);
            EXPECT_EQ(stencil.rig.moved(device, Queue::upload), halos);
            EXPECT_EQ(stencil.rig.moved(device, Queue::download), halos);
        }
    }
}

/// A step of two kernels, whose groups are 1 and 16 rows high. Only the second reads beyond its own rows.
TEST(Iteration, KernelsWithGroupsOfDifferentHeightsShareTheirCutsAndSendOnlyWhatIsRead) {
    constexpr std::uint64_t width = 1024;
    constexpr std::uint64_t height = 3856;
    Rig rig(twins(4, card()), times_only, {.shares = {1, 1, 1, 1}});
    Rig::Kernel stencil = rig.kernel(8 * millisecond / (width * height));
    Rig::Kernel map = rig.kernel(8 * millisecond / (width * height));
    const BufferId field = rig.buffer(width * height);
    const BufferId flux = rig.buffer(width * height);
    const auto steps = [&] {
        for (int step = 0; step < 20; ++step) {
            rig.launch(map, {2, {width, height, 1}, {64, 1, 1}},
                       {{flux, Access::read, rows(width)}, {field, Access::update, rows(width)}});
            rig.launch(stencil, {2, {width, height, 1}, {16, 16, 1}},
                       {{field, Access::read, rows(width).halo(1)}, {flux, Access::overwrite, rows(width)}});
        }
    };
    steps();
    EXPECT_LT(rig.time(steps), 1.03 * 20 * 4 * millisecond);
    for (const Queue queue : {Queue::upload, Queue::download})
        EXPECT_EQ(rig.moved(1, queue), 20 * 2 * width * sizeof(Rig::Word));
}

/// Every second step works one row further on, so no footprint shows a halo.
TEST(Iteration, ALatticeInPlaceRunsItsInteriorsWhileItsHalosTravel) {
    constexpr std::uint64_t side = Stencil::side;
    constexpr auto row = static_cast<std::int64_t>(Stencil::row);
    Spec distant = card();
    distant.traits.link.round_trip = 200 * microsecond;
    Rig rig(twins(2, distant), times_only);
    Rig::Kernel kernel = rig.kernel(8 * millisecond / (side * side));
    const BufferId lattice = rig.buffer(side * (side + 1));
    const auto steps = [&] {
        for (std::int64_t step = 0; step < 100; ++step) {
            const auto shifted = [&](const Shape& shape) {
                const std::int64_t slice = row * static_cast<std::int64_t>(shape.local[1]);
                return Sweep{.active = shape.whole(),
                             .step = slice,
                             .begin = step % 2 * row,
                             .end = step % 2 * row + slice,
                             .bounds = {0, UINT64_MAX}};
            };
            rig.launch(kernel, plane_of(side, side), {{lattice, Access::update, all(), nullptr, shifted}});
        }
    };
    rig.time(steps);
    EXPECT_LT(rig.time(steps) / 100, 1.03 * 4 * millisecond);
    EXPECT_EQ(rig.moved(0, Queue::upload) + rig.moved(1, Queue::upload), 100 * Stencil::row);
}

TEST(Iteration, AKernelThatMustStayWholeKeepsToTheDeviceThatHasGatheredItsData) {
    constexpr std::uint64_t words = 1 << 24;
    Rig rig(twins(3, wide_card()), times_only);
    Rig::Kernel spread = rig.kernel(1e-9);
    Rig::Kernel gather = rig.kernel(1e-9);
    const BufferId data = rig.buffer(words);
    rig.run(spread, line_of(words), {{data, Access::overwrite, each()}});
    const auto once = [&] { rig.run(gather, line_of(4096), {{data, Access::update, all()}}); };
    once();
    rig.time([&] {
        for (int launch = 0; launch < 100; ++launch) once();
    });
    for (std::size_t device = 0; device < 3; ++device) EXPECT_EQ(rig.moved(device, Queue::upload), 0U);
}

/// The kernels' timings differ between equal cards, as those of first launches do.
TEST(Iteration, WholeKernelsWithinASplitLoopRunWhereTheirInputWasWritten) {
    constexpr std::uint64_t words = 1 << 24;
    Rig rig(twins(2, wide_card()), times_only);
    Rig::Kernel spread = rig.kernel(1e-8);
    std::array kernels{rig.kernel(100 * microsecond / wave), rig.kernel(100 * microsecond / wave)};
    for (DeviceId device = 0; device < 2; ++device) {
        for (int sample = 0; sample < 2; ++sample) {
            kernels.at(device).profile->model->learn_rate(device, 100 * microsecond, wave);
            kernels.at(1 - device).profile->model->learn_rate(device, 130 * microsecond, wave);
        }
    }
    const BufferId picture = rig.buffer(words);
    const std::array temporaries{rig.buffer(words), rig.buffer(words)};
    ASSERT_EQ(devices_used(rig.run(spread, line_of(words), {{picture, Access::overwrite, each()}})), 2U);
    const auto pass = [&](Rig::Kernel& kernel, BufferId from, BufferId to) {
        rig.run(kernel, line_of(64, 64),
                {{from, Access::read, each(words / 64)}, {to, Access::overwrite, each(words / 64)}});
    };
    pass(kernels[0], picture, temporaries[0]);
    rig.time([&] {
        pass(kernels[1], temporaries[0], temporaries[1]);
        pass(kernels[0], temporaries[1], temporaries[0]);
    });
    for (const std::size_t device : {0U, 1U}) EXPECT_EQ(rig.moved(device, Queue::upload), 0U) << device;
}

TEST(Iteration, JoinedDevicesExchangePageableHalosWithoutTheHost) {
    const auto stencil_on = [](bool joins, bool pins_in_place) {
        Spec distant = card();
        distant.traits.link.round_trip = 200 * microsecond;
        distant.joins = joins;
        distant.traits.memory.pins_in_place = pins_in_place;
        auto stencil = std::make_unique<Stencil>(twins(4, distant), 400 * microsecond, Stencil::side, false);
        stencil->steps(300);
        return stencil;
    };
    const auto chained = stencil_on(true, true);
    EXPECT_LT(chained->steps(200), 120 * microsecond);
    EXPECT_GT(stencil_on(true, false)->steps(200), 200 * microsecond);
    EXPECT_GT(stencil_on(false, true)->steps(200), 200 * microsecond);

    // Each of three edges, in each of two buffers, may straddle two segments.
    EXPECT_THAT(chained->rig.device(0).pinned_in_place(),
                AllOf(testing::Gt(0U), testing::Le(12 * tuning::registered_segment)));
    chained->rig.engine().withdraw_buffer(chained->before);
    chained->rig.engine().withdraw_buffer(chained->after);
    EXPECT_EQ(chained->rig.device(0).pinned_in_place(), 0U);
}

TEST(Iteration, HalosLeaveBeforeTheInteriorOnASingleQueueToo) {
    Spec plain = card();
    plain.traits.overlaps = false;
    plain.traits.link.round_trip = 100 * microsecond;
    Stencil stencil(twins(3, plain), 15 * millisecond);
    stencil.steps(100);
    EXPECT_LT(stencil.steps(50), 1.02 * 5 * millisecond);
}

TEST(Iteration, ThePartitionMovesWhenADeviceSlowsDown) {
    Spec disturbed = card();
    disturbed.speed = [](Seconds now) { return now < 1 ? 1 : 1.0 / 3; };
    Stencil stencil({card(), disturbed}, 8 * millisecond);
    stencil.steps(100);
    EXPECT_LT(stencil.steps(50), 1.03 * 4 * millisecond);
    stencil.steps(250);
    EXPECT_LT(stencil.steps(50), 1.05 * 6 * millisecond);
}

TEST(Iteration, DataLeavesTheHostOnlyForALongLoop) {
    // A step takes 4 ms on the host and 0.1 ms on the card, but the upload 13 ms.
    const std::vector<Spec> machine = unlike({card(40), processor(1)});
    Stencil stencil(machine, 4 * millisecond);
    EXPECT_LT(stencil.steps(1), 4 * millisecond);
    stencil.steps(50);
    EXPECT_LT(stencil.steps(200), 1.03 * Stencil({card(40)}, 4 * millisecond).steps(20'000));
}

TEST(Iteration, AChattyLoopSettlesOnOneDevice) {
    Stencil alone({card()}, 10 * microsecond, 16);
    Stencil four(twins(4, card()), 10 * microsecond, 16);
    alone.steps(5000);
    four.steps(5000);
    EXPECT_LT(four.steps(20'000), 1.03 * alone.steps(20'000));
}

/// Equal cards can have unequal timings from an earlier run, since a first launch also loads the kernel.
TEST(Iteration, ANewLoopLeavesTheFirstOfEqualCardsOnlyForAClearGain) {
    for (const auto& [on_first, taken] : {std::pair(90 * microsecond, 0U), {5 * millisecond, 1U}}) {
        Rig rig(twins(2, wide_card()), times_only);
        Rig::Kernel kernel = rig.kernel(microsecond / wave);
        for (int sample = 0; sample < 2; ++sample) {
            kernel.profile->model->learn_rate(0, on_first, wave);
            kernel.profile->model->learn_rate(1, 20 * microsecond, wave);
        }
        const LaunchReport report = rig.run(kernel, line_of(wave), {{rig.buffer(64), Access::update, all()}});
        EXPECT_EQ(report.devices.at(taken).work_items, wave) << on_first;
    }
}

TEST(Iteration, AShortKernelOnAPaddedCopyRunsWhereTheCopyWasMade) {
    constexpr std::uint64_t items = 1 << 22;
    Rig rig(twins(2, wide_card()), times_only);
    std::array kernels{rig.kernel(100 * microsecond / items), rig.kernel(100 * microsecond / items)};
    for (Rig::Kernel& kernel : kernels) kernel.profile->model->learn_rate(0, 100 * microsecond, items);
    const BufferId picture = rig.buffer(items);
    const BufferId padded = rig.buffer(items + 4096);
    rig.run(kernels[0], line_of(items), {{picture, Access::update, all()}});
    rig.time([&] {
        rig.engine().copy(picture, {0, 4 * items}, padded, 0);
        rig.launch(kernels[1], line_of(items), {{padded, Access::update, each()}});
    });
    for (const std::size_t device : {0U, 1U}) EXPECT_EQ(rig.moved(device, Queue::upload), 0U) << device;
}

TEST(Iteration, JobsOnCopiesOfOneBufferRunSideBySide) {
    Rig rig(twins(4, card()), times_only);
    Rig::Kernel prepare = rig.kernel(1e-9);
    Rig::Kernel job = rig.kernel(5 * millisecond / 64);
    const BufferId original = rig.buffer(4096);
    rig.run(prepare, line_of(64, 64), {{original, Access::update, all()}});
    std::array<BufferId, 4> copies{};
    for (BufferId& copy : copies) rig.engine().copy(original, {0, 4 * 4096UL}, copy = rig.buffer(4096), 0);
    const Seconds time = rig.time([&] {
        for (int step = 0; step < 100; ++step) {
            for (const BufferId copy : copies)
                rig.launch(job, line_of(64, 64), {{copy, Access::update, all()}});
        }
    });
    EXPECT_LT(time, 1.2 * 100 * 5 * millisecond);
}

TEST(Iteration, ARepeatedLaunchReusesItsPlacement) {
    Stencil stencil(twins(2, card()), 5 * microsecond, 16);
    stencil.steps(200);
    int decisions = 0;
    for (int step = 0; step < 100; ++step) {
        const auto before = stencil.kernel.profile->last;
        stencil.steps(1);
        decisions += stencil.kernel.profile->last == before ? 0 : 1;
    }
    EXPECT_LT(decisions, 20);
}

TEST(Iteration, TheKernelsOfAStepShareAPartitionSoOnlyPositionsMove) {
    constexpr std::uint64_t bodies = 65536;
    constexpr Bytes all_positions = bodies * 16;
    for (const std::size_t devices : {2U, 4U, 8U}) {
        Rig rig(twins(devices, card()), Rig::Mode::times_only);
        const BufferId positions = rig.buffer(4 * bodies);
        const BufferId velocities = rig.buffer(4 * bodies);
        const BufferId forces = rig.buffer(4 * bodies);
        Rig::Kernel force = rig.kernel(2 * microsecond);
        Rig::Kernel integrate = rig.kernel(1e-10);
        const auto twenty_steps = [&] {
            for (int step = 0; step < 20; ++step) {
                rig.launch(force, line_of(bodies),
                           {{positions, Access::read, all()}, {forces, Access::overwrite, each(4)}});
                rig.launch(integrate, line_of(bodies),
                           {{positions, Access::update, each(4)},
                            {velocities, Access::update, each(4)},
                            {forces, Access::read, each(4)}});
            }
        };
        rig.time(twenty_steps);
        EXPECT_LT(rig.time(twenty_steps), 1.03 * 20 * bodies * 2 * microsecond / real(devices));
        for (std::size_t device = 0; device < devices; ++device) {
            EXPECT_EQ(rig.moved(device, Queue::upload), 20 * (all_positions - all_positions / devices));
            EXPECT_EQ(rig.moved(device, Queue::download), 20 * all_positions / devices);
        }
    }
}

TEST(Iteration, ALoopThatMakesABufferInEachRoundKeepsNothingOfOldRounds) {
    Rig rig(twins(2, card()), Rig::Mode::times_only);
    Rig::Kernel make = rig.kernel(1e-9);
    Rig::Kernel add = rig.kernel(1e-9);
    const BufferId total = rig.buffer(4096);
    std::vector<std::weak_ptr<Loop>> loops;
    for (int round = 0; round < 20; ++round) {
        const BufferId part = rig.buffer(4096);
        rig.launch(make, line_of(4096), {{part, Access::overwrite, each()}});
        rig.run(add, line_of(4096), {{part, Access::read, each()}, {total, Access::update, each()}});
        loops.push_back(make.profile->last->loop);
        if (round > 0) rig.engine().withdraw_buffer(part);  // the first lies idle
    }
    EXPECT_TRUE(loops[10].expired() || loops[10].lock() == loops.back().lock());
}

TEST(Ordering, IndependentWholeLaunchesRunSideBySide) {
    Rig rig(twins(2, card()), Rig::Mode::times_only);
    const std::array buffers{rig.buffer(1000), rig.buffer(1000)};
    std::array kernels{rig.kernel(10 * microsecond), rig.kernel(10 * microsecond)};
    const auto ten_rounds = [&] {
        for (std::size_t launch = 0; launch < 20; ++launch)
            rig.launch(kernels.at(launch % 2), line_of(1000),
                       {{buffers.at(launch % 2), Access::update, all()}});
    };
    rig.time(ten_rounds);
    EXPECT_LT(rig.time(ten_rounds), 1.15 * 10 * 10 * millisecond);
}

TEST(Ordering, AHostReadDoesNotQueueBehindALongLineOfOtherWork) {
    Rig rig({card()}, Rig::Mode::times_only);
    const BufferId busy = rig.buffer(1000);
    const BufferId idle = rig.buffer(1000);
    Rig::Kernel kernel = rig.kernel(microsecond);
    for (int launch = 0; launch < 1024; ++launch)
        rig.launch(kernel, line_of(1000), {{busy, Access::update, each()}});
    const Seconds before = rig.now();
    rig.host(idle, Access::read);
    EXPECT_EQ(rig.now(), before);
}

TEST(Ordering, AHostReadWaitsOnlyForItsOwnBytes) {
    Rig rig(unlike({card(1000), card(1)}), Rig::Mode::times_only, {.shares = {1, 1}, .slice_time = 0});
    const BufferId data = rig.buffer(131'072);
    Rig::Kernel kernel = rig.kernel(microsecond);
    rig.launch(kernel, line_of(131'072), {{data, Access::update, each()}});
    rig.host(data, Access::read, 0, 65'536);
    EXPECT_LT(rig.now(), millisecond);
    rig.host(data, Access::read);
    EXPECT_GT(rig.now(), 65 * millisecond);
}

}  // namespace
}  // namespace chorus::test
