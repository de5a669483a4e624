/// Cards with many compute units, which are efficient only on large chunks and idle at the end of each.
#include "support/checks.hpp"
#include "support/rig.hpp"
#include "support/workloads.hpp"

#include <cmath>

namespace chorus::test {
namespace {

TEST(WideCards, ShareEvenWork) {
    EXPECT_GT(settled_speedup(twins(2, wide_card()), many_items, even_cost_below), 1.98);
    EXPECT_GT(settled_speedup(twins(4, wide_card()), many_items, even_cost_below), 3.95);
}

TEST(WideCards, ShareUnevenWork) {
    EXPECT_GT(settled_speedup(twins(2, wide_card()), many_items, uneven_cost_below), 1.96);
    EXPECT_GT(settled_speedup(twins(4, wide_card()), many_items, uneven_cost_below), 3.85);
}

/// The chunks that four cards run in a launch, once they know the kernel.
std::vector<SliceRange> settled_chunks(const std::function<Seconds(std::uint64_t)>& cost_below) {
    Resident work(twins(4, wide_card()), many_items, cost_below);
    for (int launch = 0; launch < 12; ++launch) work.speedup();
    std::vector<SliceRange> chunks;
    for (std::size_t device = 0; device < 4; ++device) {
        for (const SimulatedDevice::Event& event : work.rig.device(device).timeline()) {
            if (!event.slices.empty()) chunks.push_back(event.slices);
        }
    }
    return chunks;
}

TEST(WideCards, TakeAShortEvenLaunchInOneChunkEach) {
    EXPECT_EQ(settled_chunks(even_cost_below).size(), 4U);
}

TEST(WideCards, TakeCheapSlicesInLargerChunksThanCostlyOnes) {
    const std::vector<SliceRange> chunks = settled_chunks(uneven_cost_below);
    const auto largest_within = [&](double from, double to) {
        const double slices = many_items / 256.0;
        std::uint64_t largest = 0;
        for (const SliceRange chunk : chunks) {
            if (real(chunk.begin) >= from * slices && real(chunk.begin) < to * slices)
                largest = std::max(largest, chunk.size());
        }
        return largest;
    };
    EXPECT_GT(largest_within(0, 0.25), largest_within(0.55, 0.7));
}

TEST(WideCards, StayFullWhenEachShareIsOneWaveOfLongItems) {
    const auto cost_below = [](std::uint64_t item) { return 0.22 * real(item) / (4 * wave); };
    Spec one_at_a_time = wide_card();
    one_at_a_time.traits.overlaps_kernels = false;
    const double overlapped = settled_speedup(twins(4, wide_card()), 4 * wave, cost_below);
    EXPECT_GT(overlapped, 3.6);
    EXPECT_GE(overlapped, settled_speedup(twins(4, one_at_a_time), 4 * wave, cost_below));
}

TEST(WideCards, StayFullWhenOneWaveOutlastsTheSliceTime) {
    const auto cost_below = [](std::uint64_t item) { return 4 * Policy().slice_time * real(item) / wave; };
    EXPECT_GT(settled_speedup({wide_card()}, 12 * wave, cost_below), 0.98);
    EXPECT_GT(settled_speedup(twins(4, wide_card()), 12 * wave, cost_below), 3.8);
}

TEST(WideCards, OfUnequalSizeReachTheSumOfTheirRatesInTheFirstLaunch) {
    Resident work(unlike({wide_card(3), wide_card(1)}), many_items, even_cost_below);
    EXPECT_GT(work.speedup(), 0.95 * 4);
}

}  // namespace
}  // namespace chorus::test
