#include "frontends/stream/pipeline.hpp"
#include "support/checks.hpp"
#include "support/properties.hpp"
#include "support/rig.hpp"

#include <numeric>

namespace chorus::test {
namespace {

using detail::Chain;
using detail::Pipeline;

/// A chain of kernels that each add their frame's input to the previous frame's, with host stages between
/// them that add 1 to every word of the result so far.
class Conveyor {
public:
    static constexpr std::size_t input = 0;
    static constexpr std::size_t output = 1;

    Conveyor(Rig& rig, std::uint64_t words, Seconds per_frame, std::size_t host_stages = 0,
             bool remembers = false)
        : rig_(rig), kernel_(rig.kernel(per_frame / real(words))) {
        chain.buffers = {{detail::Role::input, words * sizeof(Rig::Word), sizeof(Rig::Word), {}, remembers},
                         {detail::Role::output, words * sizeof(Rig::Word), sizeof(Rig::Word)}};
        kernel_.code.body = [remembers](const SimulatedChunk& chunk) {
            for (std::uint64_t id = chunk.ids.begin[0]; id < chunk.ids.end[0]; ++id)
                chunk.at<Rig::Word>(1, id) +=
                    chunk.at<Rig::Word>(0, id) + (remembers ? chunk.at<Rig::Word>(2, id) : 0);
        };
        std::vector<Rig::Argument> arguments{{rig.buffer(words), Access::read, each()},
                                             {rig.buffer(words), Access::update, each()}};
        if (remembers) arguments.push_back({rig.buffer(words), Access::read, each()});
        Chain::Launch launch{rig.request(kernel_, line_of(words), arguments), {{0, {input}}, {1, {output}}}};
        if (remembers) launch.substitutes.push_back({2, {input, true}});
        chain.eligible = launch.request.spec->eligible;
        chain.segments.assign(host_stages + 1,
                              {{launch}, {output}, [](const Frame& frame) {
                                   for (Rig::Word& word : words_of(frame, output, Access::update)) ++word;
                               }});
    }

    static std::span<Rig::Word> words_of(const Frame& frame, std::size_t buffer, Access access) {
        const std::span<std::byte> bytes = detail::Inside::state(frame).access({buffer}, access);
        return {reinterpret_cast<Rig::Word*>(bytes.data()), bytes.size() / sizeof(Rig::Word)};
    }

    /// Frames a second over a whole run, from a cold start.
    double rate(std::uint64_t frames, const StreamOptions& options = {}) {
        std::vector<Seconds> filled;
        const StreamReport report = Pipeline(rig_.engine(), chain, options)
                                        .run(
                                            [&](const Frame& frame) {
                                                words_of(frame, input, Access::overwrite);
                                                filled.push_back(rig_.now());
                                                return frame.number() < frames;
                                            },
                                            [&](const Frame& frame) {
                                                latency = rig_.now() - filled[frame.number()];
                                                most_in_flight =
                                                    std::max(most_in_flight, filled.size() - frame.number());
                                            },
                                            {});
        EXPECT_EQ(report.frames, frames);
        return real(frames) / report.seconds;
    }

    Chain chain;
    Seconds latency = 0;  ///< Of the last frame.
    std::size_t most_in_flight = 0;

private:
    Rig& rig_;
    Rig::Kernel kernel_;
};

constexpr std::uint64_t small_frame = 4096;
constexpr std::uint64_t large_frame = 15'000'000 / 4 / 64 * 64;

TEST(Streams, Speeds1To3To20GiveTheSumOfTheirRates) {
    std::array speeds{1.0, 3.0, 20.0};
    double worst = 1;
    do {
        Rig rig(unlike({card(speeds[0]), processor(speeds[1]), card(speeds[2])}), Rig::Mode::times_only);
        worst = std::min(worst, Conveyor(rig, small_frame, 1).rate(1000) / 24);
    } while (std::ranges::next_permutation(speeds).found);
    RecordProperty("part_of_summed_rates", std::to_string(worst));
    EXPECT_GT(worst, 0.95);
}

TEST(Streams, TransfersOverlapEachOtherAndTheKernels) {
    const Seconds one_way = real(large_frame * 4) / card().traits.link.upload_rate;
    for (const std::size_t cards : {1U, 2U}) {
        Rig rig(twins(cards, card()), Rig::Mode::times_only);
        EXPECT_GT(Conveyor(rig, large_frame, one_way).rate(400), 0.95 * real(cards) / one_way);
    }
}

TEST(Streams, AVerySlowDeviceDoesNotLowerTheRate) {
    std::vector specs = unlike({processor(0.001), card(1)});
    specs[0].traits.nominal_speed = 0.01;  // ten times too hopeful
    Rig rig(specs, Rig::Mode::times_only);
    Conveyor conveyor(rig, small_frame, 0.01);
    EXPECT_GT(conveyor.rate(1000), 99);
    EXPECT_LT(conveyor.most_in_flight, 10U);
}

TEST(Streams, ASecondStreamKnowsTheSpeedsThatItsKernelsHaveShown) {
    std::vector specs = unlike({processor(0.05), card(1)});
    specs[0].traits.nominal_speed = specs[1].traits.nominal_speed;
    Rig rig(specs, Rig::Mode::times_only);
    Conveyor conveyor(rig, small_frame, 1);
    EXPECT_LT(conveyor.rate(8), 0.5);
    EXPECT_GT(conveyor.rate(8), 0.95);
}

TEST(Streams, AMisleadingModelDoesNotKeepTheFastestDeviceOut) {
    Rig rig(unlike({card(1), card(4)}), Rig::Mode::times_only);
    Conveyor conveyor(rig, small_frame, 1);
    PerformanceModel& model = *conveyor.chain.segments[0].launches[0].request.spec->profile->model;
    for (int sample = 0; sample < 2; ++sample) {
        model.learn_rate(0, 1, small_frame);
        model.learn_rate(1, 100, small_frame);
    }
    EXPECT_GT(conveyor.rate(1000), 0.95 * 5);
}

TEST(Streams, ADeviceThatCostsMoreThanItGivesIsLeftOut) {
    std::vector specs = unlike({processor(0.1), card()});
    Rig* machine = nullptr;
    specs[1].speed = [&](Seconds) { return machine->device(0).next_due() ? 0.7 : 1; };
    Rig rig(specs, Rig::Mode::times_only);
    machine = &rig;
    EXPECT_GT(Conveyor(rig, small_frame, 1).rate(3000), 0.96);
}

TEST(Streams, FramesFollowAChangeOfSpeed) {
    std::vector specs = twins(2, card());
    specs[0].speed = [](Seconds now) { return now < 200 ? 1 : 0.25; };
    Rig rig(specs, Rig::Mode::times_only);
    const Seconds ideal = 200 + (900 - 2 * 200) / 1.25;
    EXPECT_GT(Conveyor(rig, small_frame, 1).rate(900), 0.97 * 900 / ideal);
}

TEST(Streams, ADeviceThatWasLeftOutAsTooSlowIsTriedAgain) {
    std::vector specs = twins(2, card());
    specs[0].speed = [](Seconds now) { return now < 100 ? 0.025 : 1; };
    Rig rig(specs, Rig::Mode::times_only);
    EXPECT_GT(Conveyor(rig, 64, 1).rate(16000), 1.2);  // one card alone gives 1
}

TEST(Streams, HostStagesLeaveNoDeviceIdle) {
    Rig rig(unlike({card(1), card(2)}), Rig::Mode::times_only);
    EXPECT_GT(Conveyor(rig, 64, 1, 2).rate(400), 0.95);  // three kernels of a second, at a speed of three
}

TEST(Streams, LowLatencySplitsEachFrame) {
    Rig rig(twins(4, card()), Rig::Mode::times_only);
    Conveyor conveyor(rig, 1 << 20, 1);
    conveyor.rate(12, {.most_in_flight = 1});
    EXPECT_NEAR(conveyor.latency, 1, 0.02);
    conveyor.rate(12, {.most_in_flight = 1, .low_latency = true});
    EXPECT_NEAR(conveyor.latency, 0.25, 0.02);
    EXPECT_EQ(conveyor.most_in_flight, 1U);
}

TEST(Streams, FixedSharesDealFramesInProportion) {
    Rig rig(twins(2, card()), Rig::Mode::times_only, {.shares = {1, 3}});
    Conveyor(rig, small_frame, 1).rate(40);
    EXPECT_EQ(rig.engine().work()[0].work_items, 10 * small_frame);
}

TEST(Streams, ADeviceThatFailsIsReplacedOrElseReportedWithItsFrame) {
    Spec spec = card();
    spec.failing_run = 6;
    Rig rig({spec}, Rig::Mode::times_only, {.slice_time = 0});
    EXPECT_ERROR(Conveyor(rig, small_frame, 1).rate(40),
                 "frame 5: no device is left to run kernel: simulated 0 failed");

    for (std::uint64_t command = 1; command < 60; ++command) {
        std::vector specs = twins(2, card());
        specs[0].failing_command = command;
        Rig pair(specs, Rig::Mode::times_only);
        Conveyor conveyor(pair, small_frame, 0.01);
        conveyor.chain.segments[0].launches.resize(3, conveyor.chain.segments[0].launches[0]);
        EXPECT_GT(conveyor.rate(20), 25);
    }
}

TEST(Streams, FramesBeforeOneWhoseHostStageThrowsAllArrive) {
    for (std::uint64_t bad = 0; bad < 30; ++bad) {
        std::vector specs = unlike({card(1), processor(0.3)});
        specs[1].traits.nominal_speed = 0.3;
        Rig rig(specs, Rig::Mode::times_only);
        Conveyor conveyor(rig, 64, 0.01, 1);
        conveyor.chain.segments[0].stage = [&](const Frame& frame) {
            if (frame.number() == bad) throw std::out_of_range("planned");
        };
        EXPECT_ERROR(conveyor.rate(40), "frame " + std::to_string(bad) + ": planned");
    }
}

/// Any machine and any chain. The source, the sink or a stop may end it early, and then it runs again.
void check_any_stream(Rig::Mode mode) {
    std::vector<Spec> specs(any_of(1, 3));
    const std::uint64_t words = 64 * any_of(1, 8);
    for (Spec& spec : specs) {
        spec = any_of(0, 2) == 0 ? processor(real(any_of(1, 9)))
                                 : card(real(any_of(1, 9)), words * 4 * any_of(2, 20));
        spec.jitter = real(any_of(0, 3));
    }
    Rig rig(unlike(specs), mode, {.split = Split::always});
    const std::size_t host_stages = any_of(0, 2);
    const bool remembers = any_of(0, 1) == 1;
    Conveyor conveyor(rig, words, 20 * microsecond, host_stages, remembers);
    const StreamOptions options{any_of(0, 5), any_of(0, 3) == 0};
    Pipeline pipeline(rig.engine(), conveyor.chain, options);

    for (int run = 0; run < 2; ++run) {
        enum Ending : std::uint8_t { drain, source_throws, sink_throws, stop };
        const auto ending = static_cast<Ending>(any_of(drain, stop));
        const std::uint64_t length = any_of(ending == stop ? 1 : 0, 25);
        std::stop_source stopper;
        std::atomic<std::uint64_t> received = 0;
        const auto source = [&](const Frame& frame) {
            if (options.most_in_flight > 0) {
                EXPECT_LT(frame.number() - received, options.most_in_flight);
            }
            if (frame.number() == length && ending == source_throws) throw std::out_of_range("planned");
            const std::span<Rig::Word> filled = Conveyor::words_of(frame, Conveyor::input, Access::overwrite);
            std::iota(filled.begin(), filled.end(), 1000 * frame.number());
            return frame.number() < length || ending != drain;
        };
        const auto sink = [&](const Frame& frame) {
            const std::uint64_t number = frame.number();
            if (number == length) throw std::out_of_range("planned");
            std::vector<Rig::Word> expected;
            for (std::uint64_t id = 0; id < words; ++id) {
                const std::uint64_t before = remembers && number > 0 ? 1000 * (number - 1) + id : 0;
                expected.push_back(
                    static_cast<Rig::Word>((1000 * number + id + before) * (host_stages + 1) + host_stages));
            }
            EXPECT_TRUE(
                std::ranges::equal(Conveyor::words_of(frame, Conveyor::output, Access::read), expected));
            EXPECT_EQ(number, received++);
            if (ending == stop && received == length) stopper.request_stop();
        };
        const std::string error = error_of([&] { pipeline.run(source, sink, stopper.get_token()); });
        RC_ASSERT(
            error ==
            (ending == drain || ending == stop ? no_error : "frame " + std::to_string(length) + ": planned"));
        RC_ASSERT(received.load() == length);
    }
}

TEST(Streams, AnyStreamDeliversItsFramesRightAndInOrder) {
    EXPECT_TRUE(
        rc::check([] { check_any_stream(any_of(0, 1) == 0 ? Rig::Mode::with_data : Rig::Mode::threaded); }));
}

}  // namespace
}  // namespace chorus::test
