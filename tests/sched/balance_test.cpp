/// One launch, or the same one again, on the simulated clock.
#include "runtime/profile_store.hpp"
#include "support/checks.hpp"
#include "support/rig.hpp"
#include "support/workloads.hpp"

#include <cmath>

namespace chorus::test {
namespace {

TEST(Balance, TheFirstLaunchOnSpeeds1To3To20IsNearTheIdeal) {
    std::vector<double> speeds{1, 3, 20};
    do {
        HostToHost job(unlike({card(speeds[0]), card(speeds[1]), card(speeds[2])}), 4 * million,
                       0.6 * microsecond);
        const double efficiency = real(job.items) * 0.6 * microsecond / 24 / job.once();
        RecordProperty(fmt::format("of_ideal_{}_{}_{}", speeds[0], speeds[1], speeds[2]),
                       fmt::format("{:.3f}", efficiency));
        EXPECT_GT(efficiency, 0.95);
    } while (std::ranges::next_permutation(speeds).found);
}

TEST(Balance, UnevenWorkFinishesTogether) {
    for (const std::size_t devices : {2U, 3U, 8U}) {
        HostToHost job(twins(devices, processor()), million, 0);
        // Nearly all the cost lies in a narrow band: this is its integral.
        const auto cost_below = [](std::uint64_t item) {
            return std::tanh((real(item) - 3e5) / 1e5) + real(item) * 1e-8;
        };
        job.kernel.code.cost = [&](const Chunk& chunk) {
            return cost_below(chunk.end[0]) - cost_below(chunk.begin[0]);
        };
        for (int launch = 0; launch < 4; ++launch) {
            EXPECT_GT((cost_below(million) - cost_below(0)) / real(devices) / job.once(), 0.97)
                << devices << " devices, launch " << launch;
            EXPECT_GT(job.report.balance, 0.95);
        }
    }
}

TEST(Balance, AVerySlowDeviceHoldsNoLaunchUp) {
    HostToHost alone({card(1000)}, 4 * million, 25 * microsecond);
    HostToHost both(unlike({processor(1), card(1000)}), 4 * million, 25 * microsecond);
    for (int launch = 0; launch < 4; ++launch) EXPECT_LT(both.once(), 1.03 * alone.once()) << launch;
}

TEST(Balance, ADeviceThatSlowsDownLosesItsTail) {
    Spec disturbed = processor();
    disturbed.speed = [](Seconds now) { return now < 2.55 ? 1 : 0.25; };
    HostToHost job({processor(), disturbed}, million, microsecond);
    for (int launch = 0; launch < 5; ++launch) job.once();
    for (int launch = 0; launch < 3; ++launch) EXPECT_LT(job.once(), 1.05 / 1.25);
}

TEST(Balance, SharesFixTheSplit) {
    HostToHost job(unlike({card(1), card(5), card(9)}), 65'536, microsecond, {.shares = {3, 0, 1}});
    for (int launch = 0; launch < 10; ++launch) {
        job.once();
        EXPECT_EQ(job.report.devices[0].work_items, 49'152U);
        EXPECT_EQ(job.report.devices[2].work_items, 16'384U);
    }
}

TEST(Balance, FewerGroupsThanDevicesEachRunOnce) {
    for (const std::uint64_t items : {1U, 64U, 65U, 200U}) {
        HostToHost job(twins(9, card()), items, microsecond, {.split = Split::always});
        for (int launch = 0; launch < 3; ++launch) {
            job.once();
            std::uint64_t done = 0;
            for (const DeviceWork& work : job.report.devices) done += work.work_items;
            EXPECT_EQ(done, items);
        }
    }
}

TEST(Balance, NoJobIsSlowerThanOnTheBestSingleDevice) {
    const std::vector<Spec> machine = unlike({card(50), card(20), processor(1)});
    for (const std::uint64_t items : {1'000U, 100'000U, 10'000'000U}) {
        for (const Seconds per_item : {1e-10, 3e-9, 1e-7}) {
            Seconds best = 1e9;
            for (const Spec& spec : machine)
                best = std::min(best, HostToHost(unlike({spec}), items, per_item).warm());
            EXPECT_LT(HostToHost(machine, items, per_item).warm(), 1.05 * best)
                << items << " items of " << per_item << " s";
        }
    }
}

TEST(Balance, WhatWasLearnedServesTheNextRun) {
    const std::vector<Spec> machine = unlike({card(1), processor(30)});
    HostToHost first(machine, 1000, 1e-8);
    const Seconds settled = first.warm();

    HostToHost second(machine, 1000, 1e-8);
    static_cast<PerformanceModel&>(*second.kernel.profile->model) =
        decode_model(encode(*first.kernel.profile->model), 2).value_or(PerformanceModel(2));
    EXPECT_LT(second.once(), 1.03 * settled);
    EXPECT_EQ(second.report.devices[0].work_items, 0U);

    EXPECT_FALSE(decode_model(encode(PerformanceModel(2)), 3));
    EXPECT_FALSE(decode_model(R"({"version":1})", 2));
}

TEST(Balance, InTheNextRunAKernelThatSetsALoopUpPutsTheDataWhereTheLoopEndedUp) {
    constexpr std::uint64_t cells = 1 << 22;
    const auto devices_that_set_up = [](Seconds set_up_time, const Footprint& swept) {
        std::vector<PerformanceModel> learned;
        std::size_t used = 0;
        for (int run = 0; run < 2; ++run) {
            Rig rig(twins(4, wide_card()), times_only);
            std::array kernels{rig.kernel(set_up_time / cells), rig.kernel(4 * millisecond / cells)};
            for (std::size_t index = 0; index < learned.size(); ++index)
                static_cast<PerformanceModel&>(*kernels.at(index).profile->model) = learned[index];
            const BufferId data = rig.buffer(cells);
            used = devices_used(rig.run(kernels[0], line_of(cells), {{data, Access::overwrite, each()}}));
            for (int step = 0; step < 30; ++step)
                rig.run(kernels[1], line_of(cells), {{data, Access::update, swept}});
            learned = {*kernels[0].profile->model, *kernels[1].profile->model};
        }
        return used;
    };
    EXPECT_EQ(devices_that_set_up(0.5 * millisecond, all()), 1U);
    EXPECT_EQ(devices_that_set_up(0.5 * millisecond, each()), 4U);
    EXPECT_EQ(devices_that_set_up(1, all()), 4U);
}

TEST(Balance, AnIdleTwinSeemsFasterOnlyIfItsLeadIsTooLargeForDrift) {
    const std::vector<DeviceTraits> twins(3);
    const auto with_second_at = [&](Seconds time) {
        PerformanceModel model(3);
        for (const auto& [device, seconds] : {std::pair(0U, 1.0), {0U, 1.0}, {1U, time}, {1U, time}}) {
            model.spent += seconds;
            model.learn_rate(device, seconds, 1);
        }
        return model.per_item(twins);
    };
    EXPECT_THAT(with_second_at(1.25), ElementsAre(1.25, 1.25, 1.25));
    EXPECT_THAT(with_second_at(3), ElementsAre(1, 3, 3));
}

TEST(Balance, TimingsFromABusierMachineGiveWayToTheOneDeviceThatRuns) {
    const std::vector<DeviceTraits> twins(2);
    PerformanceModel model(2);
    for (const DeviceId device : {DeviceId(0U), DeviceId(0U), DeviceId(1U), DeviceId(1U)})
        model.learn_rate(device, 4, 1);
    model.loop_times.back().add(4);
    for (int launch = 0; launch < 2; ++launch) {
        ++model.spent;
        model.learn_rate_alone(0, 1, 1);
    }
    EXPECT_THAT(model.per_item(twins), ElementsAre(1, 1));
    EXPECT_FALSE(model.loop_times.back().is_known());
}

TEST(Balance, EvenWorkInLongGroupsIsCutLessOftenOnACpuOfManyCores) {
    const auto chunks_on = [](std::uint64_t cores) {
        Spec spec = processor();
        spec.traits.units = cores;
        spec.traits.busy_items = spec.traits.efficient_items = 1;
        HostToHost job(twins(2, spec), 64 * 400, 10 * microsecond);
        for (int launch = 0; launch < 20; ++launch) job.once();
        EXPECT_LT(job.once(), 1.03 * real(job.items) * 10 * microsecond / 2);
        return job.rig.device(0).timeline().size();
    };
    EXPECT_LT(chunks_on(4), chunks_on(1) * 2 / 3);
}

TEST(Overlap, UploadKernelAndDownloadOverlap) {
    constexpr std::uint64_t items = 64 * million;
    constexpr Seconds stage = items * 4 / 20e9;
    for (const bool shares_blocks : {true, false}) {
        Spec spec = card();
        spec.traits.memory.shares_blocks = shares_blocks;
        HostToHost job({spec}, items, stage / items);
        EXPECT_LT(job.once(), 1.25 * stage);
        job.once();
        EXPECT_LT(job.once(), 1.1 * stage);
    }
}

TEST(Overlap, DataFourTimesTheMemoryStreamsAtNearlyFullSpeed) {
    constexpr std::uint64_t items = 64 * million;
    HostToHost has_ample_memory({card()}, items, 1e-11);
    HostToHost tight({card(1, 8 * items / 4)}, items, 1e-11);
    for (int launch = 0; launch < 3; ++launch) EXPECT_GT(has_ample_memory.once() / tight.once(), 0.9);
    EXPECT_LE(tight.rig.device(0).peak_memory(), 8 * items / 4);
}

TEST(Balance, WildTimeStampsLeaveEqualCardsWithEqualShares) {
    std::vector specs = twins(2, card());
    specs[1].reported_time = [stamps = 0](Seconds taken) mutable {
        return ++stamps % 7 == 1 ? taken + 5 : taken;
    };
    HostToHost job(specs, million, 0.1 * microsecond);
    for (int launch = 0; launch < 30; ++launch) {
        job.once();
        EXPECT_NEAR(real(job.report.devices[1].work_items) / million, 0.5, 0.05) << launch;
        EXPECT_LT(job.report.devices[1].busy_seconds, 1);
    }
}

TEST(Balance, TheFirstPieceOfHeavyItemsOnlyFillsTheCard) {
    Spec small = card();
    small.traits.units = 2;
    small.traits.busy_items = 512;
    small.traits.efficient_items = 4096;
    for (const std::size_t cards : {1U, 2U}) {
        for (const std::uint64_t items : {4096U, 65'536U}) {
            HostToHost job(twins(cards, small), items, 5.0 / 65'536);
            job.once();
            for (const SimulatedDevice::Event& event : job.rig.device(0).timeline())
                EXPECT_LT(event.end - event.start, 1.3 * Policy().slice_time) << cards << " cards, " << items;
        }
    }
}

/// A few work-items that may write anywhere in a large buffer.
struct Scatter {
    Scatter(std::uint64_t words, Seconds per_item, Policy policy = {})
        : rig(twins(3, card()), times_only, std::move(policy), {.copy_rate = 10e9}),
          kernel(rig.kernel(per_item)),
          target(rig.buffer(words)) {}

    std::size_t devices_used() {
        const Merging merging{4, 4};
        const LaunchReport report =
            rig.run(kernel, line_of(4096), {{target, Access::merge, all(), nullptr, {}, merging}});
        return static_cast<std::size_t>(std::ranges::count_if(
            report.devices, [](const DeviceWork& work) { return work.work_items > 0; }));
    }

    Rig rig;
    Rig::Kernel kernel;
    BufferId target;
};

TEST(Balance, AScatterIsSplitOnlyIfItOutweighsItsPrivateCopies) {
    Scatter light(40 * million, 1e-9);
    for (int launch = 0; launch < 300; ++launch) ASSERT_EQ(light.devices_used(), 1U) << launch;

    Scatter heavy(8 * million, millisecond);
    for (int launch = 0; launch < 2; ++launch) heavy.devices_used();
    EXPECT_EQ(heavy.devices_used(), 3U);
}

TEST(Balance, WithNoRoomForPrivateCopiesALaunchRunsOnOneDevice) {
    Rig rig(twins(3, card()), times_only, {.split = Split::always});
    // No address space has room for three such buffers. Only the first words of this one are ever touched.
    const BufferId small = rig.buffer(64);
    Rig::Kernel kernel = rig.kernel(1e-9);
    LaunchRequest request =
        rig.request(kernel, line_of(4096), {{small, Access::merge, all(), nullptr, {}, {4, 4}}});
    request.buffers[0] = rig.engine().add_buffer({allocate_pageable(256)}, Bytes{1} << 56U);
    const LaunchReport report = rig.engine().wait(*rig.engine().launch(request));
    EXPECT_THAT(report.notes, Contains(HasSubstr("private copies and the host has no memory")));
    EXPECT_THAT(report.devices, Contains(testing::Field(&DeviceWork::work_items, 4096)));
}

}  // namespace
}  // namespace chorus::test
