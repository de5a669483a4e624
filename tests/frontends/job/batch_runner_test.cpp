#include "frontends/job/batch_runner.hpp"
#include "support/checks.hpp"
#include "support/rig.hpp"

#include <chorus/reduce.hpp>

#include <cstring>

namespace chorus::test {
namespace {

using detail::BatchRunner;

/// Adds up its ids, modulo 2^32, or finds the lowest that is a hit.
class Trek {
public:
    Trek(Rig& rig, Seconds per_id, std::vector<std::uint64_t> hits = {})
        : rig_(rig), kernel_(rig.kernel(per_id)), tally_(rig.buffer(1)), searches_(!hits.empty()) {
        kernel_.code.body = [hits = std::move(hits)](const SimulatedChunk& chunk) {
            const auto [begin, end] = std::pair(chunk.ids.begin[0], chunk.ids.end[0]);
            auto& tally = chunk.at<Rig::Word>(0, 0);
            if (hits.empty()) tally += sum_below(end) - sum_below(begin);
            for (const std::uint64_t hit : hits) {
                if (hit >= begin && hit < end) tally = std::min(tally, static_cast<Rig::Word>(hit));
            }
        };
    }

    static Rig::Word sum_below(std::uint64_t end) {
        return static_cast<Rig::Word>(end % 2 == 0 ? end / 2 * (end - 1) : (end - 1) / 2 * end);
    }

    BatchRunner start(std::uint64_t begin, std::uint64_t end, const std::stop_token& stop = {}) {
        const auto combiner = detail::standard_combiner<Rig::Word>(searches_ ? Op::min : Op::sum);
        const auto request = [=, this](std::uint64_t first, std::uint64_t count) {
            Shape shape = line_of(count);
            shape.offset[0] = first;
            return rig_.request(kernel_, shape, {{tally_, Access::accumulate, all(), combiner}});
        };
        return {rig_.engine(),
                {end, 64, request(0, 1).spec->eligible, request, combiner, searches_},
                {begin, combiner->identity},
                stop};
    }

    static Rig::Word value(const BatchRunner& runner) {
        Rig::Word word = 0;
        std::memcpy(&word, runner.state().values.data(), sizeof word);
        return word;
    }

private:
    Rig& rig_;
    Rig::Kernel kernel_;
    BufferId tally_;
    bool searches_;
};

constexpr Seconds for_ever = 1e9;
constexpr std::uint64_t billion = 1'000'000'000;

Seconds longest_kernel(SimulatedDevice& device) {
    Seconds longest = 0;
    for (const SimulatedDevice::Event& event : device.timeline())
        longest = std::max(longest, event.end - event.start);
    return longest;
}

std::vector<Spec> one_of_two_slowed_to_a_third(Seconds from) {
    std::vector specs = twins(2, card());
    specs[1].speed = [from](Seconds now) { return now < from ? 1 : 1.0 / 3; };
    return specs;
}

TEST(LongJobs, ADeviceSlowedToAThirdCostsLittleMoreThanItMust) {
    constexpr Seconds ideal = 2 + (10 - 2 * 2) / (1 + 1.0 / 3);
    Rig job_rig(one_of_two_slowed_to_a_third(2), Rig::Mode::with_data);
    Trek trek(job_rig, 1e-9);
    BatchRunner runner = trek.start(7, 10 * billion + 11);
    runner.run_for(for_ever);
    EXPECT_EQ(Trek::value(runner), Trek::sum_below(10 * billion + 11) - Trek::sum_below(7));
    EXPECT_LT(longest_kernel(job_rig.device(0)), 0.05);

    Rig launch_rig(one_of_two_slowed_to_a_third(2), Rig::Mode::times_only);
    Rig::Kernel kernel = launch_rig.kernel(1e-9);
    launch_rig.run(kernel, line_of(10 * billion), {});
    for (const auto& [name, rig] : {std::pair("job", &job_rig), std::pair("launch", &launch_rig)}) {
        RecordProperty(name, std::to_string(ideal / rig->now()));
        EXPECT_GT(ideal / rig->now(), 0.93);
    }
}

TEST(LongJobs, ALongLaunchIsCutIntoShortPiecesAtLittleCost) {
    for (const std::vector<double>& shares : {std::vector{1.0}, std::vector{1.0, 1.0}}) {
        Rig rig(twins(shares.size(), card()), Rig::Mode::times_only, {.shares = shares});
        Rig::Kernel kernel = rig.kernel(1e-9);
        for (int launch = 0; launch < 2; ++launch) {
            EXPECT_LT(rig.time([&] { rig.launch(kernel, line_of(5 * billion), {}); }),
                      1.005 * 5 / real(shares.size()));
            EXPECT_NEAR(longest_kernel(rig.device(0)), 0.05, 0.015);
        }
    }
}

TEST(LongJobs, ASearchEndsEarlyWithTheLowestHitThoughAFasterDeviceFindsAnother) {
    for (std::uint64_t lowest = 1; lowest < billion; lowest *= 3) {
        Rig rig(unlike({card(1), card(50)}), Rig::Mode::with_data);
        Trek trek(rig, 1e-9, {lowest + lowest / 8 + 64, lowest, 2 * lowest});
        BatchRunner runner = trek.start(0, 1000 * billion);
        runner.run_for(for_ever);
        EXPECT_EQ(Trek::value(runner), lowest);
        EXPECT_LT(rig.now(), 0.2);
    }
}

TEST(LongJobs, AStopLeavesAStandingThatIsRight) {
    Rig rig(twins(3, card()), Rig::Mode::with_data);
    const std::stop_source stopper;
    Trek trek(rig, 1e-9);
    BatchRunner runner = trek.start(0, 1000 * billion, stopper.get_token());
    runner.run_for(1);
    stopper.request_stop();
    runner.run_for(for_ever);
    EXPECT_LT(rig.now(), 1.1);
    EXPECT_GT(runner.state().next, 2 * billion);
    EXPECT_EQ(Trek::value(runner), Trek::sum_below(runner.state().next));
}

TEST(LongJobs, NoFaultOfOneDeviceChangesTheResult) {
    int struck = 0;
    for (std::uint64_t command = 1; command < 60; ++command) {
        std::vector specs = twins(2, card());
        for (Spec& spec : specs) spec.traits.memory.always_staged = true;
        (command % 2 == 0 ? specs[0].failing_command : specs[0].stalling_command) = command;
        specs[0].stall = 1e6;
        Rig rig(specs, Rig::Mode::with_data, {.deadline = 1});
        Trek trek(rig, 1e-9);
        BatchRunner runner = trek.start(0, 2 * billion);
        EXPECT_EQ(error_of([&] { runner.run_for(for_ever); }), no_error) << command;
        EXPECT_EQ(Trek::value(runner), Trek::sum_below(2 * billion));
        struck += rig.engine().has_failed(0) ? 1 : 0;
    }
    EXPECT_GT(struck, 30);
}

}  // namespace
}  // namespace chorus::test
