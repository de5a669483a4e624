/// Faults in a real driver, under the whole API.
#include "base/clock.hpp"
#include "faulty_driver.hpp"
#include "support/drivers.hpp"

#include <random>

namespace chorus::test {
namespace {

using faulty::Fault;

constexpr std::string_view fault_kernels = R"(
    kernel void smooth(global const uint* in, global uint* out, uint last) {
        const uint id = get_global_id(0);
        out[id] = in[max(id, 1u) - 1] * 3 + in[min(id + 1, last)];
    }
    kernel void scale(global uint* values) { values[get_global_id(0)] *= 7; }
    kernel void count(global uint* bins, global const uint* values) { atomic_inc(bins + values[get_global_id(0)] % 4); })";

constexpr unsigned fault_words = 16384;

struct Outcome {
    std::vector<unsigned> values;
    std::vector<unsigned> bins;
    std::vector<unsigned> job_bins;

    bool operator==(const Outcome&) const = default;
};

Outcome on_the_host() {
    Outcome outcome{counting<unsigned>(fault_words), std::vector<unsigned>(4), {}};
    for (int step = 0; step < 2; ++step) {
        const std::vector<unsigned> in = outcome.values;
        for (unsigned id = 0; id < fault_words; ++id)
            outcome.values[id] = (in[std::max(id, 1U) - 1] * 3 + in[std::min(id + 1, fault_words - 1)]) * 7;
    }
    for (const unsigned value : outcome.values) ++outcome.bins[value % 4];
    outcome.job_bins = outcome.bins;
    return outcome;
}

Outcome on_the_devices(const Runtime& runtime, const Program& program) {
    Buffer<unsigned> in(runtime, counting<unsigned>(fault_words));
    Buffer<unsigned> out(runtime, fault_words);
    const Buffer<unsigned> bins(runtime, 4);
    const Range range = Range(fault_words).local(256);
    for (int step = 0; step < 2; ++step) {
        program.kernel("smooth")(range, in, out, fault_words - 1);
        program.kernel("scale")(range, out);
        in.copy_from(out);
    }
    program.kernel("count")(range, bins, in);
    return {contents(in), contents(bins),
            LongJob(program.kernel("count"), 0, fault_words).accumulate<unsigned>(Op::sum, 4, in).values};
}

class Faults : public testing::Test {
    const ScopedVariable vendors_{"OCL_ICD_VENDORS", CHORUS_FAULTY_DRIVER};
    const ScopedVariable libraries_{"OCL_ICD_FILENAMES", ""};
};

/// More seeds are a matter of --gtest_repeat with --gtest_shuffle.
TEST_F(Faults, AnyCallThatFailsBlocksOrHangsEndsInTheRightResultOrAClearError) {
    const Outcome expected = on_the_host();
    const unsigned first = 100 * shuffle_seed();
    int survived = 0;
    for (unsigned seed = first; seed < first + 40 && !HasFailure(); ++seed) {
        SCOPED_TRACE(seed);
        std::mt19937 random(seed);
        const Fault fault = seed % 20 == 7 ? Fault::hangs : seed % 5 == 0 ? Fault::blocks : Fault::fails;
        Options options = Options::from_environment();
        options.split = Split::always;
        options.devices = std::array{"gpu", "cpu/2", "gpu,cpu"}.at(random() % 3);
        options.clone = options.devices == "gpu" ? 2 : 1;
        options.keep_host_copy = random() % 2 == 0;
        const auto run = [&](const Options& chosen, std::uint64_t call) {
            const Runtime runtime(chosen);
            const Program program = runtime.build(fault_kernels);
            faulty::arm(fault, call);
            return error_of([&] { EXPECT_EQ(on_the_devices(runtime, program), expected); });
        };
        if (fault == Fault::hangs) {
            options.deadline = 1000;
            run(options, 0);  // so that no compiling can pass for a hang
            options.deadline = 4;
        }
        const std::string error = run(options, 1 + random() % 150);
        const bool struck = faulty::release();
        if (error == no_error) {
            survived += struck && fault != Fault::blocks ? 1 : 0;
        } else {
            EXPECT_THAT(error, HasSubstr(" failed: "));
            EXPECT_TRUE(struck && fault != Fault::blocks && !options.keep_host_copy) << error;
        }
    }
    EXPECT_GT(survived, 5);
}

/// A card's inspector differs from a CPU's, so this also checks what it finds when no fault strikes.
TEST_F(Faults, AnInspectionThatFailsRefusesNoLaunch) {
    const std::vector<unsigned> indices = counting<unsigned>(fault_words);
    for (std::uint64_t call = 0; call < 40; call += 3) {
        SCOPED_TRACE(call);
        const Runtime runtime({.devices = "gpu", .clone = 2, .shares = {1, 1}});
        const Kernel gather = kernel_of(
            runtime, R"(kernel void k(global const uint* at, global const uint* in, global uint* out) {
            out[get_global_id(0)] = in[at[get_global_id(0)]]; })");
        const Buffer<unsigned> at(runtime, indices);
        const Buffer<unsigned> in(runtime, indices);
        const Buffer<unsigned> out(runtime, fault_words);
        faulty::arm(Fault::fails, call);
        const Launch launch = gather(Range(fault_words).local(256), at, in, out);
        faulty::release();
        const LaunchReport report = launch.wait();
        EXPECT_EQ(contents(out), indices);
        EXPECT_NO_THROW(runtime.wait());
        if (call == 0) {
            EXPECT_LT(report.devices[0].bytes_in, fault_words * sizeof(unsigned) * 5 / 4);
        }
    }
}

TEST_F(Faults, ARefusedUploadLosesNothingOfABufferThatIsChangedInPlace) {
    constexpr std::size_t words = 8U << 20U;
    for (const auto& [devices, clones] : {std::pair("gpu", 2U), std::pair("gpu,cpu", 1U)}) {
        const Runtime runtime({.devices = devices, .clone = clones, .shares = {1, 1}, .cache = false});
        const Kernel scale = runtime.build(fault_kernels).kernel("scale");
        const Buffer<unsigned> values(runtime, std::vector<unsigned>(words, 3));
        faulty::refuse_an_upload();
        const Launch launch = scale(Range(words).local(256), values);
        EXPECT_EQ(std::ranges::count(values.read(), 21U), words) << devices;
        EXPECT_THAT(launch.wait().notes, Contains(HasSubstr(" failed: ")));
    }
}

TEST_F(Faults, NoDeviceIsBusyForLongerThanTheHostsClockAllows) {
    const Runtime runtime({.devices = "gpu", .clone = 2, .split = Split::always, .cache = false});
    const Kernel scale = runtime.build(fault_kernels).kernel("scale");
    const Buffer<unsigned> values(runtime, fault_words);
    faulty::misdate_stamps(7);
    for (int launch = 0; launch < 8; ++launch) {
        const Seconds start = steady_now();
        const LaunchReport report = scale(Range(fault_words).local(256), values).wait();
        for (const DeviceWork& work : report.devices) EXPECT_LT(work.busy_seconds, steady_now() - start + 1);
    }
    faulty::misdate_stamps(0);
}

TEST_F(Faults, AKernelsFirstPieceIsAGroupForEachComputeUnit) {
    const Runtime runtime({.devices = "gpu", .cache = false});
    const Kernel scale = runtime.build(fault_kernels).kernel("scale");
    const Buffer<unsigned> values(runtime, 1U << 20U);
    faulty::take_requests();
    scale(Range(values.size()).local(256), values).wait();
    EXPECT_EQ(faulty::take_requests().first_launch_items, 256U * runtime.devices().front().compute_units);
}

TEST_F(Faults, PoclIsNotAskedForABinaryWhichWouldCompileEveryKernel) {
    const TemporaryFolder cache;
    faulty::take_requests();
    Runtime({.devices = "all", .cache_dir = cache.path()}).build(fault_kernels);
    EXPECT_EQ(faulty::take_requests().binaries, 0U);
}

}  // namespace
}  // namespace chorus::test
