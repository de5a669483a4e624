/// The CUDA provider on the stand-in library, through the C++ API.
#include "providers/provider.hpp"
#include "makers/maker_fixture.hpp"
#include "stand_in.hpp"

namespace chorus::test {
namespace {

constexpr const char* stencil_source = R"(
kernel void k(global const uint* before, global uint* after, int count) {
    const int i = get_global_id(0);
    after[i] = before[max(i - 1, 0)] + 3 * before[i] + 5 * before[min(i + 1, count - 1)] + get_num_groups(0);
})";

class Cuda : public WithMakers {
protected:
    ~Cuda() override {
        stand_in::set_habits({});
        EXPECT_EQ(stand_in::counts().live_objects, 0U);
    }

    static Options on(const std::string& devices, std::map<std::string, std::string> named = {}) {
        Options options = Options::from_environment();
        options.devices = devices;
        options.split = Split::always;
        options.named = std::move(named);
        return options;
    }

    /// For a test whose habits must not leave their verdicts behind.
    Options with_own_cache(Options options) const {
        options.cache_dir = folder_.path();
        return options;
    }

    template <class Field>
    Field grown(Field stand_in::Counts::*field) const {
        return stand_in::counts().*field - before_.*field;
    }

    /// Checks the result, and returns the last launch's report.
    static LaunchReport run_stencil(const Runtime& runtime, int steps, std::size_t count = 4096) {
        std::vector expected = counting<std::uint32_t>(count);
        std::array memory{expected, expected};
        std::array grids{Buffer<std::uint32_t>::wrap(runtime, memory[0]),
                         Buffer<std::uint32_t>::wrap(runtime, memory[1])};
        const Kernel kernel = kernel_of(runtime, stencil_source);
        std::optional<Launch> last;
        for (int step = 0; step < steps; ++step) {
            last = kernel(Range(count).local(64), grids[0], grids[1], static_cast<int>(count));
            std::swap(grids[0], grids[1]);
            const std::vector before = expected;
            for (std::size_t i = 0; i < count; ++i)
                expected[i] = before[std::max<std::size_t>(i, 1) - 1] + 3 * before[i] +
                              5 * before[std::min(i + 1, count - 1)] + static_cast<std::uint32_t>(count / 64);
        }
        EXPECT_EQ(contents(grids[0]), expected);
        return last->wait();
    }

private:
    const TemporaryFolder folder_;
    const stand_in::Counts before_ = stand_in::counts();
};

TEST_F(Cuda, IsTheDefaultForNvidiasCardsAlone) {
    const auto providers = [](const Options& options) {
        std::vector<std::string> found;
        for (const PhysicalDevice& device : enumerate_devices(options)) found.push_back(device.provider);
        return found;
    };
    EXPECT_THAT(providers(on("green 0,red 0")), ElementsAre("CUDA", "OpenCL"));
    EXPECT_THAT(providers(on("green 0,red 0", {{"provider", "cuda"}})), ElementsAre("CUDA", "OpenCL"));
    EXPECT_THAT(providers(on("green", {{"provider", "opencl"}})), Each("OpenCL"));
    EXPECT_ERROR(Runtime(on("green", {{"provider", "metal"}})), "auto, cuda or opencl");

    stand_in::set_habits({.capability = 6});
    EXPECT_THAT(providers(on("green")), Each("OpenCL"));
    EXPECT_ERROR(Runtime(on("green", {{"provider", "cuda"}})),
                 "Green 0 cannot run through CUDA: its compute capability");
}

TEST_F(Cuda, PartsShareTheCardsMultiprocessorsAndMemory) {
    const DeviceInfo whole = Runtime(on("green 0")).devices().front();
    const std::vector<DeviceInfo> parts = Runtime(on("green 0/3:1")).devices();
    ASSERT_EQ(parts.size(), 2U);
    EXPECT_EQ(parts[1].name, "Green 0 (part 2 of 2)");
    EXPECT_EQ(parts[0].compute_units, 3U);
    EXPECT_EQ(parts[1].compute_units, 1U);
    EXPECT_EQ(parts[1].memory, whole.memory / 4);
    EXPECT_EQ(grown(&stand_in::Counts::green_contexts), 0U);  // listing opens nothing

    EXPECT_ERROR(Runtime(on("green 0/5")), "its 4 multiprocessors cannot be cut into 5");
    EXPECT_ERROR(Runtime(on("red 0/2")), "cannot be cut into parts");
    EXPECT_ERROR(Runtime(on("green 0/2", {{"provider", "opencl"}})), "runs through CUDA");
}

TEST_F(Cuda, PartsShareTheirModulesAndChainTheirHalos) {
    run_stencil(Runtime(on("green 0")), 1);  // so that the self-test is over
    const stand_in::Counts before = stand_in::counts();
    EXPECT_EQ(devices_used(run_stencil(Runtime(on("green 0/4", {{"no-peer-copies", "1"}})), 12, 16384)), 4U);
    EXPECT_EQ(grown(&stand_in::Counts::green_contexts), 4U);
    EXPECT_LE(stand_in::counts().modules - before.modules, 2U);  // the rewritten text and the original
    EXPECT_GT(grown(&stand_in::Counts::waits_across_contexts), 0U);
}

TEST_F(Cuda, BordersFollowTheirHalosBesideTheInterior) {
    const Override always(tuning::launches_to_send_borders, 0);
    const Override seldom_timed(tuning::shortest_sample, 1);
    const Override never_replayed(tuning::short_command, 0);
    const Override always_trusted(tuning::outlier_factor, 1e9);
    const Override in_step(tuning::most_in_flight, 2);
    Options options = on("green 0/2", {{"no-peer-copies", "1"}});
    options.shares = {1, 1};
    options.slice_time = 0;
    run_stencil(Runtime(options), 24);
    EXPECT_GT(grown(&stand_in::Counts::urgent_launches), 0U);
}

TEST_F(Cuda, AnUnrolledLoopRunsInCoarseBlocksAndItsLastGroupsByThemselves) {
    constexpr int count = 50'021;
    const Override least(tuning::least_coarsened_items, 0);
    const Runtime runtime(on("green 0/2"));
    const Kernel kernel = kernel_of(runtime, R"(kernel void k(global int* a, int n) {
        for (int i = get_global_id(0); i < n; i += get_global_size(0)) a[i] += 1; })");
    const Buffer<int> data(runtime, counting<int>(count));
    const auto modules = stand_in::counts().modules;
    EXPECT_EQ(devices_used(kernel(Range(768).local(32), data, count).wait()), 2U);
    EXPECT_GT(stand_in::counts().modules, modules);
    std::vector expected = counting<int>(count);
    for (int& value : expected) ++value;
    EXPECT_EQ(contents(data), expected);
}

TEST_F(Cuda, ACardMapsOnlyThePagesOfItsPart) {
    constexpr std::size_t cells = 1 << 16;
    Options options = on("green");
    options.memory_limit = mebibyte;
    const Runtime runtime(options);
    const Kernel advance = kernel_of(runtime,
                                     "kernel void k(global int* f) {"
                                     " for (int plane = 0; plane < 6; ++plane) f[plane * get_global_size(0) "
                                     "+ get_global_id(0)] += plane; }");
    const Buffer<int> lattice(runtime, std::vector(6 * cells, 1));
    stand_in::set_habits({});  // the probes of the links are over
    for (int step = 0; step < 3; ++step) advance(Range(cells).local(64), lattice);
    for (std::size_t plane = 0; plane < 6; ++plane)
        EXPECT_THAT(lattice.read().subspan(plane * cells, cells), Each(1 + 3 * plane));
    EXPECT_GE(grown(&stand_in::Counts::mapped), lattice.size() * sizeof(int));
    EXPECT_LE(stand_in::counts().most_on_a_card, mebibyte);
}

TEST_F(Cuda, CardsShareTheHostsMemoryWhereTheyHaveNoRoom) {
    Options options = on("green");
    options.memory_limit = 64 * kibibyte;
    std::vector table = counting<int>(mebibyte / 4);
    {
        const Runtime runtime(options);
        const Kernel follow = kernel_of(runtime,
                                        "kernel void k(global int* at, global const int* next) {"
                                        " at[get_global_id(0)] = next[at[get_global_id(0)]] + 1; }");
        const Buffer<int> at(runtime, std::vector(4096, 200'000));
        const auto next = Buffer<const int>::wrap(runtime, table);
        EXPECT_EQ(devices_used(follow(Range(4096).local(64), at, next).wait()), 2U);
        EXPECT_THAT(contents(at), Each(200'001));
        EXPECT_THAT(grown(&stand_in::Counts::registered),
                    AllOf(testing::Ge(mebibyte), testing::Le(mebibyte + host_page_size())));
    }
    EXPECT_EQ(grown(&stand_in::Counts::registered), 0U);
}

TEST_F(Cuda, WorksBesideAnOpenclDevice) {
    EXPECT_EQ(devices_used(run_stencil(Runtime(on("green 0/2,red 0")), 6)), 3U);
    EXPECT_GE(grown(&stand_in::Counts::launches), 12U);
}

TEST_F(Cuda, CopiesDirectlyOnlyWhereThatIsAllowedAndRight) {
    const auto direct_rate = [](const Options& options) {
        std::vector<std::unique_ptr<Device>> devices;
        for (const PhysicalDevice& device : enumerate_devices(options))
            devices.push_back(device.open()->make_device(device.traits, false));
        return devices[0]->peer_rate(*devices[1]);
    };
    EXPECT_GT(direct_rate(on("green")), 0);
    EXPECT_EQ(direct_rate(on("green", {{"no-peer-copies", "1"}})), 0);
    EXPECT_EQ(direct_rate(on("green 0,red 0")), 0);
    stand_in::set_habits({.has_peers = false});
    EXPECT_EQ(direct_rate(on("green")), 0);
    stand_in::set_habits({.corrupts_peer_copies = true});
    EXPECT_EQ(direct_rate(on("green")), 0);
    run_stencil(Runtime(on("green")), 4);
    stand_in::set_habits({});
    run_stencil(Runtime(on("green")), 4);
}

/// Each device needs more than the relay holds, so the senders must wait for its room.
TEST_F(Cuda, DevicesThatAreNoPeersRelayWhatTheyExchange) {
    const Override segment(tuning::staging_segment, 16 * kibibyte);
    const Override piece(tuning::smallest_staged_copy, 4 * kibibyte);
    const Override ring(tuning::relay_segments, 2);
    constexpr std::size_t side = 256;
    const Runtime runtime(on("green 0/2,green 1", {{"no-peer-copies", "1"}}));
    const Kernel transpose = kernel_of(runtime, R"(kernel void k(global const int* from, global int* to) {
        const int x = get_global_id(0), y = get_global_id(1);
        to[y * 256 + x] = from[x * 256 + y] + from[(255 - y) * 256 + x];
    })");
    std::vector expected = counting<int>(side * side);
    std::array memory{expected, expected};
    std::array grids{Buffer<int>::wrap(runtime, memory[0]), Buffer<int>::wrap(runtime, memory[1])};
    for (int step = 0; step < 8; ++step, std::swap(grids[0], grids[1])) {
        transpose(Range(side, side).local(8, 8), grids[0], grids[1]);
        const std::vector before = expected;
        for (std::size_t index = 0; index < side * side; ++index)
            expected[index] = before[index % side * side + index / side] +
                              before[(side - 1 - index / side) * side + index % side];
    }
    runtime.wait();
    EXPECT_EQ(memory[0], counting<int>(side * side));  // nothing has landed in the host's copy
    EXPECT_EQ(contents(grids[0]), expected);
    EXPECT_EQ(grown(&stand_in::Counts::peer_bytes), 0U);
}

TEST_F(Cuda, ARelayThatGetsNoPinnedMemoryIsOnlySlower) {
    const Runtime runtime(on("green", {{"no-peer-copies", "1"}}));
    run_stencil(runtime, 1);
    stand_in::set_habits({.refuses_to_pin = true});
    EXPECT_EQ(devices_used(run_stencil(runtime, 6)), 2U);
}

TEST_F(Cuda, MemoryThatKeepsTravellingIsPinnedInPlaceUntilItIsGivenBack) {
    const auto add_on_host_and_card = [](int rounds) {
        // Each staged copy counts towards pinning, so their number must not follow the link's measured speed.
        const Runtime runtime(on("green 0", {{"piece-size", "1M"}}));
        const Kernel kernel =
            kernel_of(runtime, "kernel void k(global int* x) { x[get_global_id(0)] += 1; }");
        std::vector<int> memory(1 << 16);
        Buffer<int> values = Buffer<int>::wrap(runtime, memory);
        for (int round = 0; round < rounds; ++round) {
            for (int& value : values.edit()) value += 2;
            kernel(memory.size(), values);
        }
        EXPECT_THAT(contents(values), Each(3 * rounds));
        return stand_in::counts().registered;
    };
    EXPECT_EQ(add_on_host_and_card(1), 0U);
    EXPECT_GT(add_on_host_and_card(20), 0U);
    EXPECT_GT(grown(&stand_in::Counts::bytes_in_place), 0U);
    EXPECT_EQ(stand_in::counts().registered, 0U);
    stand_in::set_habits({.refuses_to_register = true});
    EXPECT_EQ(add_on_host_and_card(20), 0U);
}

TEST_F(Cuda, PassesEveryKindOfArgument) {
    struct Pair {
        std::int32_t first;
        std::int32_t second;
    };
    const Runtime runtime(on("green 0/2"));
    const Kernel kernel = kernel_of(runtime, R"(
typedef struct { int first, second; } Pair;
kernel void k(global int* out, char tag, constant int* table, local char* small, Pair pair, local int* large) {
    const int own = get_local_id(0);
    small[own] = tag + own;
    large[own] = table[own % 3];
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_global_id(0) - 10] = small[4 - own] + 100 * large[4 - own] + pair.second * get_group_id(0);
})");
    const Buffer<int> out(runtime, 40);
    const Buffer<int> table(runtime, std::vector{7, 8, 9});
    kernel(Range(40).local(5).offset(10), out, char{3}, table, local<char>(5), Pair{1, 1000}, local<int>(5));
    const std::vector<int> found = contents(out);
    for (int i = 0; i < 40; ++i)
        EXPECT_EQ(found[static_cast<std::size_t>(i)],
                  7 - i % 5 + 100 * (7 + (4 - i % 5) % 3) + 1000 * (i / 5))
            << i;
}

TEST_F(Cuda, CutsGridsThatAreTooTallForIt) {
    const Runtime runtime(on("green 0", {{"split", "never"}}));
    const Buffer<int> out(runtime, 70'000);
    kernel_of(runtime, "kernel void k(global int* x) { x[get_global_id(1)] = get_group_id(1); }")(
        Range(1, 70'000).local(1, 1), out);
    EXPECT_EQ(contents(out), counting<int>(70'000));
}

TEST_F(Cuda, FillsWithWidePatterns) {
    const Runtime runtime(on("green 0"));
    Buffer<double> values(runtime, 100'001);
    values.fill(0.1);
    kernel_of(runtime, "kernel void k(global double* x) { x[get_global_id(0)] *= 2; }")(values.size(),
                                                                                        values);
    EXPECT_THAT(contents(values), Each(0.2));
}

TEST_F(Cuda, AKernelThatItCannotTakeRunsThroughOpenclWithAReason) {
    const Runtime runtime(on("green 0/2"));
    const Program program = runtime.build(R"(
kernel void plain(global int* x) { x[get_global_id(0)] += get_global_id(0); }
kernel void exotic(global int* x) { x[2 * get_global_id(0)] *= 3; })");
    const Buffer<int> values(runtime, 1024);
    EXPECT_THAT(program.kernel("plain")(1024, values).wait().notes, Not(Contains(HasSubstr("OpenCL"))));
    const LaunchReport report = program.kernel("exotic")(Range(512).local(64), values).wait();
    EXPECT_THAT(report.notes, Contains(AllOf(HasSubstr("runs through OpenCL"), HasSubstr("%envreg31"))));
    EXPECT_EQ(devices_used(report), 2U);
    program.kernel("plain")(1024, values);
    const std::vector<int> found = contents(values);
    for (int i = 0; i < 1024; ++i) ASSERT_EQ(found[static_cast<std::size_t>(i)], i % 2 == 0 ? 4 * i : 2 * i);
}

TEST_F(Cuda, ARefusedModuleLeavesItsKernelsToOpencl) {
    run_stencil(Runtime(on("green 0")), 1);
    stand_in::set_habits({.refuses_modules = true});
    EXPECT_THAT(run_stencil(Runtime(on("green 0/2")), 3).notes,
                Contains(HasSubstr("(line 1: no such instruction)")));
}

TEST_F(Cuda, AFailedSelfTestIsRememberedAndNoResultIsWrong) {
    stand_in::set_habits({.loses_offsets = true});
    const Options options = with_own_cache(on("green 0"));
    EXPECT_THAT(run_stencil(Runtime(options), 2).notes,
                Contains(HasSubstr("failed the self-test of arguments")));
    EXPECT_EQ(enumerate_devices(options).front().provider, "OpenCL");
    EXPECT_ERROR(Runtime(with_own_cache(on("green 0/2"))), "differs from OpenCL's");
}

TEST_F(Cuda, AWarmStartOpensNoOpenclContext) {
    const Options options = with_own_cache(on("green 0/2"));
    const unsigned at_first = makers::counts_of("Green 0").contexts;
    run_stencil(Runtime(options), 1);
    EXPECT_EQ(makers::counts_of("Green 0").contexts, at_first + 1);
    run_stencil(Runtime(options), 1);
    EXPECT_EQ(makers::counts_of("Green 0").contexts, at_first + 1);
}

TEST_F(Cuda, ABuildAsWrittenWithNoHeadersIsWarmInAnyWorkingFolder) {
    const TemporaryFolder cache;
    const auto entries_after_a_build_in = [&](const char* folder) {
        const std::filesystem::path before = std::filesystem::current_path();
        std::filesystem::current_path(folder);
        enumerate_devices(on("green 0"))
            .front()
            .open()
            ->build_as_written(make_source(stencil_source, "k.cl", {"-I."}), "it is a test",
                               DiskCache(cache.path()), {});
        std::filesystem::current_path(before);
        return std::distance(std::filesystem::directory_iterator(cache.path()), {});
    };
    const auto cold = entries_after_a_build_in("/");
    EXPECT_GT(cold, 0);
    EXPECT_EQ(entries_after_a_build_in("/usr"), cold);
}

TEST_F(Cuda, AKernelIsRebuiltForLargeGroups) {
    const Runtime runtime(on("green 0"));
    const Buffer<int> out(runtime, 1024);
    const std::string source =
        fmt::format("kernel void k(global int* {0}) {{ {0}[get_global_id(0)] = get_local_size(0); }}",
                    makers::greedy_word);
    kernel_of(runtime, source)(Range(1024).local(512), out);
    EXPECT_THAT(contents(out), Each(512));
}

TEST_F(Cuda, ACardThatFailsLeavesItsWorkToTheOther) {
    for (const stand_in::Habits habits :
         {stand_in::Habits{.failing_launch = 3}, stand_in::Habits{.failing_allocation = 1}}) {
        const Runtime runtime(on("green", {{"keep-host-copy", "1"}}));
        run_stencil(runtime, 1, 1024);
        stand_in::set_habits(habits);
        const LaunchReport report = run_stencil(runtime, 6);
        EXPECT_THAT(report.notes, Contains(AllOf(HasSubstr("Green 1 failed"), HasSubstr("CUDA_ERROR_"))));
        EXPECT_EQ(devices_used(report), 1U);
    }
}

TEST_F(Cuda, HalosFromAFailedCardAreNeverTakenForResults) {
    for (const bool has_peers : {true, false}) {
        stand_in::set_habits({.has_peers = has_peers});
        const Runtime runtime(on("green"));
        run_stencil(runtime, 1);
        stand_in::set_habits({.failing_launch = 3});
        // If no launch has finished by then, the host still has the input, and all run again to the right
        // result.
        try {
            run_stencil(runtime, 8);
        } catch (const Error& error) {
            EXPECT_THAT(error.what(), HasSubstr("Green 1 failed"));
        }
        EXPECT_EQ(devices_used(run_stencil(runtime, 2)), 1U);
    }
}

}  // namespace
}  // namespace chorus::test
