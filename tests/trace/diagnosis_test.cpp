/// Simulated machines with one planted bottleneck each. The real engine writes the traces.
#include "support/checks.hpp"
#include "support/rig.hpp"
#include "trace/advice.hpp"

#include <numeric>

namespace chorus::test {
namespace {

using trace::Cause;

class Diagnoses : public testing::Test {
protected:
    static constexpr std::uint64_t items = 1 << 24;

    struct Plot {
        std::vector<Spec> devices = twins(2, card());
        Policy policy{.split = Split::always};
        double host_copy_rate = 0;
        Seconds per_item = 2e-9;
        bool pinned = true;
        bool round_trips = false;  ///< The host renews the data before each launch, and reads it after.
        Footprint written = each();
        Seconds host_work = 0;
    };

    /// Twenty launches. Every moment of them must be accounted for.
    void run(const Plot& plot) {
        {
            Rig rig(plot.devices, Rig::Mode::times_only, plot.policy, {plot.host_copy_rate, file});
            Rig::Kernel kernel = rig.kernel(plot.per_item);
            const BufferId data = rig.buffer(items, plot.pinned);
            for (int step = 0; step < 20; ++step) {
                if (plot.round_trips) rig.host(data, Access::overwrite);
                const auto launch =
                    rig.launch(kernel, line_of(items), {{data, Access::update, plot.written}});
                if (plot.round_trips) rig.host(data, Access::read);
                if (plot.host_work > 0) rig.engine().wait(*launch);
                rig.work_on_host(plot.host_work);
            }
        }
        const trace::Trace trace = trace::read_trace(file);
        ASSERT_EQ(trace.runs.size(), 1U);
        diagnosis = trace::diagnose(trace.runs.front());
        words = trace::describe(trace, trace.runs.front(), diagnosis);
        EXPECT_NEAR(std::accumulate(diagnosis.losses.begin(), diagnosis.losses.end(), diagnosis.ideal),
                    diagnosis.elapsed, 1e-6);
        EXPECT_THAT(words, HasSubstr("simulated devices"));
    }

    void expect_largest(Cause cause, double part, const std::string& advice) const {
        EXPECT_EQ(diagnosis.ranking().front(), cause) << words;
        EXPECT_NEAR(diagnosis.loss(cause) / diagnosis.elapsed, part, 0.1) << words;
        EXPECT_THAT(words, HasSubstr(advice));
    }

    const TemporaryFolder folder;
    const std::filesystem::path file = folder.path() / "run.json";
    trace::Diagnosis diagnosis;
    std::string words;
};

TEST_F(Diagnoses, WithNoBottleneckNoneIsNamed) {
    run({});
    EXPECT_GT(diagnosis.ideal / diagnosis.elapsed, 0.97);
    EXPECT_THAT(words, HasSubstr("close to ideal"));
    EXPECT_EQ(diagnosis.devices[0].items + diagnosis.devices[1].items, 20 * items);
    EXPECT_EQ(diagnosis.kernels.at(0).split_launches, 20U);
}

TEST_F(Diagnoses, ASlowLink) {
    Plot plot{.per_item = 0.2e-9, .round_trips = true};
    for (Spec& spec : plot.devices) spec.traits.link.upload_rate = 2e9;
    run(plot);
    expect_largest(Cause::link, 0.9, "at 2.0 GB/s, of a measured 2.0 GB/s");
    EXPECT_EQ(diagnosis.devices[0].up.bytes + diagnosis.devices[1].up.bytes, 20 * items * sizeof(Rig::Word));
}

TEST_F(Diagnoses, SlowStagingOfPageableMemory) {
    run({.host_copy_rate = 2e9, .per_item = 0.2e-9, .pinned = false, .round_trips = true});
    expect_largest(Cause::host_copies, 0.95, "Copying 'buffer 1' within host memory");
}

TEST_F(Diagnoses, TheProgramsOwnWork) {
    run({.host_work = 3 * 2e-9 * items / 2});
    expect_largest(Cause::program, 0.75, "had given the devices nothing to do");
}

TEST_F(Diagnoses, AFixedSplitThatDoesNotFit) {
    run({.devices = unlike({card(1), card(3)}), .policy = {.shares = {1, 1}}, .host_work = microsecond});
    expect_largest(Cause::imbalance, 0.5, "simulated 1 waited");
    EXPECT_THAT(words, HasSubstr("drop --shares"));
    EXPECT_NEAR(diagnosis.devices[1].power, 0.75, 0.02);
}

TEST_F(Diagnoses, AKernelThatStaysWhole) {
    run({.devices = twins(4, card()), .written = all()});
    expect_largest(Cause::whole_launches, 0.75, "because its writes overlap");
    EXPECT_EQ(diagnosis.kernels.at(0).whole_launches, 20U);
}

TEST_F(Diagnoses, ADriverThatCompilesAtTheFirstLaunch) {
    Plot plot;
    for (Spec& spec : plot.devices) spec.compile_time = 3;
    run(plot);
    expect_largest(Cause::builds, 0.9, "The longest part is 'kernel'");
}

TEST_F(Diagnoses, LaunchesTooShortToWaitFor) {
    run({.devices = twins(2, processor()), .per_item = 1e-14, .host_work = 1e-9});
    EXPECT_EQ(diagnosis.ranking().front(), Cause::latency) << words;
}

}  // namespace
}  // namespace chorus::test
