/// A split kernel must not be able to tell.
#include "support/drivers.hpp"

#include <array>

namespace chorus::test {
namespace {

using Answers = std::array<std::uint64_t, 8>;
using Item = std::array<Answers, 4>;  // by dimension, with one that does not exist

constexpr const char* reporter = R"(
    #define ID get_global_id
    size_t relative(uint d) { return ID(d) - get_global_offset(d); }
    size_t linear(void) { return (relative(2) * get_global_size(1) + relative(1)) * get_global_size(0) + relative(0); }
    kernel void k(global ulong* out) {
        for (uint d = 0; d < 4; ++d) {
            global ulong* own = out + 32 * linear() + 8 * d;
            own[0] = get_work_dim();
            own[1] = ID(d);
            if (d >= get_work_dim()) continue;
            own[2] = get_global_size(d);
            own[3] = get_global_offset(d);
            own[4] = get_group_id(d);
            own[5] = get_num_groups(d);
            own[6] = get_local_id(d);
            own[7] = get_local_size(d);
        }
    })";

std::vector<Item> by_the_specification(const Range& range) {
    const Range::Sizes& size = range.global_size();
    std::vector<Item> items(size[0] * size[1] * size[2]);
    for (std::uint64_t linear = 0; linear < items.size(); ++linear) {
        items[linear].fill({range.dimensions()});
        for (std::uint64_t d = 0, rest = linear; d < range.dimensions(); rest /= size[d++]) {
            const std::uint64_t id = rest % size[d];
            const std::uint64_t local = range.local_size()[d];
            const std::uint64_t offset = range.global_offset()[d];
            items[linear][d] = {range.dimensions(),
                                id + offset,
                                size[d],
                                offset,
                                id / local,
                                (size[d] + local - 1) / local,
                                id % local,
                                std::min(local, size[d] - id / local * local)};
        }
    }
    return items;
}

TEST(WorkItems, EveryFunctionAnswersAsInTheWholeLaunch) {
    const Kernel kernel = kernel_of(clones(), reporter);
    for (const Range& range :
         {Range(1009).local(4), Range(8).local(4), Range(1000).local(4).offset(std::uint64_t{1} << 40U),
          Range(7, 23).local(4, 2).offset(0, 5), Range(4, 2, 13).local(2, 2, 1)}) {
        const std::vector<Item> expected = by_the_specification(range);
        const Buffer<Item> out(clones(), expected.size());
        const unsigned last = range.dimensions() - 1;
        const std::uint64_t first = range.global_offset()[last];
        const std::uint64_t row = expected.size() / range.global_size()[last];
        const Footprint own = by_chunk([&](const Chunk& c) {
            return Elements{(c.begin[last] - first) * row, (c.end[last] - first) * row};
        });
        EXPECT_GT(devices_used(kernel(range, updates(out, own)).wait()), 1U);
        EXPECT_TRUE(contents(out) == expected) << expected.size() << " items";
    }
}

TEST(WorkItems, AnySizeRunsEachItemOnce) {
    for (const Runtime* runtime : {&clones(), &in_place()}) {
        const Kernel kernel =
            kernel_of(*runtime, "kernel void k(global int* n) { n[get_global_id(0)] += get_global_id(0); }");
        for (const std::size_t count : {0U, 1U, 67U, 100'003U}) {
            const Buffer<int> values(*runtime, count);
            kernel(count, updates(values, each()));
            EXPECT_TRUE(contents(values) == counting<int>(count)) << count;
        }
    }
}

TEST(WorkItems, LocalMemoryBarriersAndARequiredSizeSurviveSplitting) {
    const Kernel kernel = kernel_of(clones(), R"(
        __attribute__((reqd_work_group_size(16, 1, 1)))
        kernel void k(global const int* const restrict in, global int* sums, local int* given) {
            local int declared[16];
            declared[get_local_id(0)] = given[15 - get_local_id(0)] = in[get_global_id(0)];
            barrier(CLK_LOCAL_MEM_FENCE);
            if (get_local_id(0) != 0) return;
            int sum = 0;
            for (int i = 0; i < 16; ++i) sum += declared[i] + given[i];
            sums[get_group_id(0)] = sum;
        })");
    const Buffer<int> in(clones(), counting<int>(1600));
    const Buffer<int> sums(clones(), 100);
    EXPECT_EQ(devices_used(kernel(1600, reads(in, each()), overwrites(sums, tile()), local<int>(16)).wait()),
              clones().devices().size());
    for (std::size_t group = 0; group < 100; ++group) EXPECT_EQ(sums.read()[group], 2 * (256 * group + 120));
}

TEST(WorkItems, KernelsThatCallKernelsSeeTheirWindows) {
    Options options = apart(2);
    options.memory_limit = 20'000;
    const Runtime runtime(options);
    const Kernel kernel = kernel_of(runtime, R"(
        typedef struct { int scale; char pad; long shift; } Line;
        kernel void inner(global int* values, Line line) { values[get_global_id(0)] = values[get_global_id(0)] * line.scale + line.shift; }
        kernel void k(global int* values, Line line) { inner(values, line); })");
    struct Line {
        int scale;
        char pad;
        std::int64_t shift;
    };
    const Buffer<int> values(runtime, counting<int>(32'000));
    kernel(Range(32'000).local(32), updates(values, each()), Line{3, 0, 7});
    for (std::size_t index = 0; index < values.size(); index += 37)
        ASSERT_EQ(values.read()[index], 3 * index + 7);
}

TEST(WorkItems, AKernelThatIsCalledThroughAPlainPrototypeSeesItsWindow) {
    Options options = apart(2);
    options.memory_limit = 20'000;
    const Runtime runtime(options);
    const Kernel kernel = kernel_of(runtime, R"(
        void inner(global int* values);
        void helper(global int* values) { inner(values); }
        kernel void k(global int* values) { inner(values); helper(values); }
        kernel void inner(global int* values) { values[get_global_id(0)] += get_global_id(0); })");
    std::vector<int> expected = counting<int>(32'000);
    const Buffer<int> values(runtime, expected);
    kernel(Range(values.size()).local(32), values);
    for (int& id : expected) id *= 3;
    EXPECT_EQ(contents(values), expected);
}

TEST(WorkItems, FunctionsThatAskForIdsMixWithOthersAtAnyDepth) {
    const Kernel kernel = kernel_of(clones(), R"(
        int group(void);
        int three(void) { return 3; }
        int complain(void) { return printf("negative\n"); }
        int checked(int x) { return x < 0 ? complain() : x; }
        int scaled(int x) { return checked(x) * three() + group(); }
        int group(void) { return get_group_id(0) < get_num_groups(0) ? get_group_id(0) : complain(); }
        int twice(int x) { return scaled(scaled(x)); }
        kernel void k(global int* values) { values[get_global_id(0)] = twice(values[get_global_id(0)]) + three(); })");
    std::vector<int> expected = counting<int>(1536);
    const Buffer<int> values(clones(), expected);
    EXPECT_EQ(devices_used(kernel(Range(values.size()).local(64), values).wait()), clones().devices().size());
    for (int& id : expected) id = 9 * id + 4 * (id / 64) + 3;
    EXPECT_EQ(contents(values), expected);
}

/// NVIDIA's compiler inlines a function of 4,000 statements late. PoCL compiles that slowly, so it gets 40.
TEST(WorkItems, AVeryLongFunctionGetsTheIdsOfTheWholeLaunch) {
    const std::uint32_t rounds = clones().devices().front().type == "cpu" ? 40 : 4000;
    std::string source = "static uint stir(uint x) { x += get_global_id(0);\n";
    for (std::uint32_t round = 0; round < rounds; ++round)
        source += fmt::format("x = (x ^ x >> 7) * 3u + {}u;\n", round);
    source += R"(return x; }
        kernel void k(global uint* out) { out[get_global_id(0)] = stir(stir(out[get_global_id(0)])); })";
    const auto stir = [&](std::uint32_t x) {
        for (std::uint32_t round = 0; round < rounds; ++round) x = (x ^ x >> 7U) * 3 + round;
        return x;
    };
    std::vector<std::uint32_t> expected = counting<std::uint32_t>(1536);
    const Buffer<std::uint32_t> out(clones(), expected);
    EXPECT_EQ(devices_used(kernel_of(clones(), source)(Range(out.size()).local(64), out).wait()),
              clones().devices().size());
    for (std::uint32_t& id : expected) id = stir(stir(2 * id) + id);
    EXPECT_EQ(contents(out), expected);
}

TEST(Whole, WhatCannotBeShownSafeStaysWholeWithAReason) {
    const Buffer<int> values(clones(), 640);
    const auto notes = [](const Launch& launch) {
        const LaunchReport report = launch.wait();
        EXPECT_EQ(devices_used(report), 1U);
        return report.notes;
    };
    const Kernel mirror = kernel_of(clones(),
                                    "kernel void k(global const int* v) { ((global int*)v)[639 - "
                                    "get_global_id(0)] = get_global_id(0); }");

    EXPECT_THAT(
        notes(mirror(640, updates(values, all()))),
        Contains(HasSubstr("two chunks may write the same element of argument 1 (const global int* v)")));
    EXPECT_EQ(values.read()[0], 639);

    const Kernel talker = kernel_of(
        clones(), "kernel void k(global int* v) {\n if (v[get_global_id(0)] < 0) printf(\"negative\"); }");
    EXPECT_THAT(notes(talker(640, updates(values, each()))),
                Contains(HasSubstr("calls printf at <source>:2")));
}

TEST(Macros, ConditionalsSeeTheDevicesOwnMacros) {
    const Kernel kernel = kernel_of(in_place(), R"(
        #ifdef cl_khr_fp64
        kernel void k(global double* v) { v[get_global_id(0)] = 1.0 / 3; }
        #endif)");
    const Buffer<double> values(in_place(), 4096);
    EXPECT_THAT(kernel(4096, overwrites(values, each())).wait().notes, IsEmpty());
    EXPECT_THAT(contents(values), Each(1.0 / 3));
}

TEST(Macros, TheDevicesOwnArePastedSpelledAndRestored) {
    const Kernel kernel = kernel_of(in_place(), R"(
        #define JOIN_(a, b) a##b
        #define JOIN(a, b) JOIN_(a, b)
        #define TEXT_(a) #a
        #define TEXT(a) TEXT_(a)
        #define IS_1 1
        #pragma push_macro("M_PI_F")
        #undef M_PI_F
        #pragma pop_macro("M_PI_F")
        kernel void k(global int4* v) {
        #if JOIN(IS_, __ENDIAN_LITTLE__)
            v[get_global_id(0)] = (int4)(JOIN(1, CHAR_BIT), sizeof TEXT(__OPENCL_VERSION__), TEXT(M_E_F)[0], (int)M_PI_F);
        #endif
        })");
    const Buffer<std::array<int, 4>> values(in_place(), 64);
    kernel(64, updates(values, each()));
    EXPECT_THAT(values.read()[63], ElementsAre(18, 4, '2', 3));
}

TEST(Macros, TheDevicesOwnComeBackHoweverThePragmaIsSpelled) {
    for (const std::string pop : {"PRAGMA(pop_macro(\"CHAR_BIT\"))", "#pragma pop_\\\nmacro(\"CHAR_BIT\")"}) {
        const Kernel kernel = kernel_of(in_place(), R"(
            #define PRAGMA(text) _Pragma(#text)
            PRAGMA(push_macro("CHAR_BIT"))
            #undef CHAR_BIT
            )" + pop + R"(
            kernel void k(global int* v) {
            #if CHAR_BIT == 8
                v[get_global_id(0)] = CHAR_BIT;
            #endif
            })");
        const Buffer<int> values(in_place(), 64);
        kernel(64, updates(values, each()));
        EXPECT_THAT(contents(values), Each(8)) << pop;
    }
}

TEST(Whole, SoDoesWhatOnlyTheDeviceCanReadOrHold) {
    const Runtime runtime({.devices = "cpu/2", .split = Split::always, .cache = false});
    const Buffer<int> values(runtime, 640);
    const auto notes = [&](const std::string& head, const std::string& value, const std::string& version) {
        const std::string source =
            head + "\nkernel void k(global int* v) { v[get_global_id(0)] = " + value + "; }";
        return kernel_of(runtime, source, {"-cl-std=" + version})(640, overwrites(values, each()))
            .wait()
            .notes;
    };
    EXPECT_THAT(notes("#if __has_warning(\"-Wall\")\n#endif", "1", "CL1.2"),
                Contains(HasSubstr("__has_warning")));
    const std::string version = version_with_variables(runtime.devices().front());
    EXPECT_THAT(notes("global int n; global int* constant p = &n;", "atomic_inc(p)", version),
                Contains(HasSubstr("program-scope variable n")));
    EXPECT_THAT(notes("", "1", "CL1.1"), IsEmpty());
}

// Only a card has further builds: one for large groups, and the original for a kernel that keeps running
// whole.
TEST(Whole, AVariableAtProgramScopeIsTheSameInEveryLaunchOnACard) {
    if (std::ranges::count(clones().devices(), "gpu", &DeviceInfo::type) == 0) GTEST_SKIP() << "no card";
    const Runtime runtime({.devices = "gpu"});
    const Program program = runtime.build(R"(
        global int items;
        kernel void count(void) { atomic_inc(&items); }
        kernel void tell(global int* total) { *total = items; })",
                                          {"-cl-std=CL2.0"});
    const Kernel count = program.kernel("count");
    constexpr int rounds = 20;
    for (int round = 0; round < rounds; ++round) {
        for (const Range& range : {Range(64).local(64), Range(512).local(512), Range(1009).local(64)})
            count(range).wait();
    }
    const Buffer<int> total(runtime, 1);
    program.kernel("tell")(1, total);
    EXPECT_EQ(total.read()[0], rounds * (64 + 512 + 1009));
}

TEST(Groups, TheLargestRunsAKernelThatWantsManyRegisters) {
    const Runtime& runtime = clones();
    const Kernel kernel = kernel_of(runtime, R"(kernel void k(global uint* v, uint rounds) {
        uint x[120];
        #pragma unroll
        for (int i = 0; i < 120; ++i) x[i] = v[get_global_id(0)] + i;
        for (uint round = 0; round < rounds; ++round) {
            #pragma unroll
            for (int i = 0; i < 120; ++i) x[i] = x[i] * x[(i + 1) % 120] + round;
        }
        v[get_global_id(0)] = x[0];
    })");
    const std::size_t group = std::min<std::size_t>(1024, runtime.devices().front().largest_group);
    const Buffer<unsigned> values(runtime, 4 * group);
    kernel(Range(4 * group).local(group), values, 2U);
    EXPECT_THAT(contents(values), Each(1U));
}

TEST(Printing, KernelsThatShareNoBufferPrintInTheirOrder) {
    const Runtime& runtime = clones();
    const Program program = runtime.build(R"(
        kernel void slow(global uint* v) { v[get_global_id(0)] = get_global_id(0); }
        kernel void first(global const uint* v) { printf("first %u\n", v[5]); }
        kernel void second() { printf("second\n"); })");
    const Buffer<unsigned> values(runtime, 1 << 22);
    testing::internal::CaptureStdout();
    program.kernel("slow")(values.size(), values);
    program.kernel("first")(1, values);
    program.kernel("second")(1);
    runtime.wait();
    EXPECT_EQ(testing::internal::GetCapturedStdout(), "first 5\nsecond\n");
}

}  // namespace
}  // namespace chorus::test
