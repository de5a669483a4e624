#include "support/checks.hpp"
#include "support/rig.hpp"
#include "trace/trace.hpp"

#include <random>

namespace chorus::test {
namespace {

/// The kernels of a card that has this clock, on the trace's clock and as they really ran.
std::pair<std::vector<Span>, std::vector<Span>> kernels_by(std::function<Seconds(Seconds)> own_clock) {
    const TemporaryFolder folder;
    Spec spec = card();
    spec.own_clock = std::move(own_clock);
    std::vector<Span> truth;
    {
        Rig rig({spec}, Rig::Mode::times_only, {}, {0, folder.path() / "t.json"});
        Rig::Kernel kernel = rig.kernel(1e-8);
        const BufferId data = rig.buffer(1 << 16);
        for (int step = 0; step < 200; ++step) {
            rig.host(data, Access::update);
            rig.launch(kernel, line_of(1 << 16), {{data, Access::update, each()}});
        }
        rig.engine().wait_for_all();
        const Seconds origin = rig.device(0).timeline().front().start;
        for (const SimulatedDevice::Event& event : rig.device(0).timeline()) {
            if (!event.slices.empty()) truth.push_back({event.start - origin, event.end - origin});
        }
    }
    const trace::Trace trace = trace::read_trace(folder.path() / "t.json");
    std::vector<Span> traced;
    std::map<std::uint32_t, Seconds> free_at;
    for (const trace::Event& event : trace.runs.at(0).events) {
        EXPECT_GE(event.span.start, free_at[event.track] - 2e-9) << "events of one track overlap";
        free_at[event.track] = event.span.end;
        if (event.activity == trace::Activity::compute) traced.push_back(event.span);
    }
    EXPECT_EQ(traced.size(), truth.size());
    return {traced, truth};
}

/// The farthest that a kernel of the second half is from its true place.
Seconds worst_error(std::function<Seconds(Seconds)> own_clock) {
    const auto [traced, truth] = kernels_by(std::move(own_clock));
    Seconds worst = 0;
    for (std::size_t index = traced.size() / 2; index < std::min(traced.size(), truth.size()); ++index) {
        worst = std::max({worst, std::abs(traced[index].start - truth[index].start),
                          std::abs(traced[index].end - truth[index].end)});
    }
    return worst;
}

/// The host sees no command closer than one round trip, so it cannot place one better.
constexpr Seconds within_a_round_trip = 1.1 * Link().round_trip;

TEST(Timelines, AClockThatStartsElsewhereIsAligned) {
    EXPECT_LT(worst_error([](Seconds now) { return now + 86400; }), within_a_round_trip);
}

TEST(Timelines, AClockThatRunsFastOrSlowIsAligned) {
    for (const double rate : {0.9, 0.999, 1.001, 1.1})
        EXPECT_LT(worst_error([=](Seconds now) { return 5 + rate * now; }), within_a_round_trip) << rate;
}

TEST(Timelines, AClockThatJumpsIsFollowed) {
    for (const Seconds jump : {-50.0, 50.0}) {
        EXPECT_LT(worst_error([=](Seconds now) { return 100 + now + (now > 0.02 ? jump : 0); }),
                  within_a_round_trip);
    }
}

TEST(Timelines, StampsInNoOrderStayBetweenSubmissionAndCompletion) {
    std::minstd_rand random(static_cast<unsigned>(GTEST_FLAG_GET(random_seed)));
    EXPECT_LT(worst_error([&](Seconds) { return real(random() % 1000); }), millisecond);
}

TEST(Timelines, AnUntimedLaunchThatRunsLongIsWorkAndNotAPause) {
    Seconds busy = 0;
    trace::DeviceTimeline timeline(false, [&](const trace::Record& record) { busy += record.span.length(); });
    for (int launch = 0; launch < 30; ++launch)
        timeline.add({trace::Activity::compute, nullptr, {launch * microsecond, 0.072}, {}, microsecond});
    timeline.flush();
    EXPECT_NEAR(busy, 0.072, 0.0001);
}

TEST(Timelines, CompilingAtAFirstLaunchIsNotChargedToTheUploadBeforeIt) {
    std::map<trace::Activity, Seconds> spent;
    trace::DeviceTimeline timeline(
        false, [&](const trace::Record& record) { spent[record.activity] += record.span.length(); });
    timeline.add({trace::Activity::upload, nullptr, {0, 0.501}, {}, microsecond});
    timeline.add({trace::Activity::compute, nullptr, {0, 0.501}, Span{0.5, 0.501}});
    EXPECT_NEAR(spent[trace::Activity::upload], microsecond, 1e-9);
    EXPECT_NEAR(spent[trace::Activity::build], 0.5, 0.001);
}

}  // namespace
}  // namespace chorus::test
