/// Kernels that walk their data in different ways must agree on who holds it, and give one device's results.
#include "base/disk_cache.hpp"
#include "providers/provider.hpp"
#include "runtime/analyzer_client.hpp"
#include "support/drivers.hpp"

#include <fmt/format.h>

namespace chorus::test {
namespace {

constexpr int stepped_elements = 100'003;

TEST(Distributions, GridStrideLoopsGiveOneDevicesResultsWhetherOrNotTheyCanBeUnrolled) {
    const std::vector<std::string> bodies{
        "for (int i = id + 1; i <= n; i += size) a[i] += b[i - 1] * b[i + 1];",
        "for (int i = id; i < n; i += size) a[i] = id;",
        "for (int i = id; i < n; i += size) a[i] = i + size;",
        "for (int i = id, round = 0; i < n; i += size) a[i] = ++round;",
        "for (int i = id; i < n; i += size) a[i + 768] = a[i] + 1;",
        "for (int i = id; i < n; i += size) { if (b[i] % 1001 == 0) break; a[i] = -1; }",
        "for (int i = id; i < n; i += 2 * size) a[i] = -1;",
        "for (uint i = id - 1; i < n; i += size) a[i] = -1;",
        "for (int i = id; i < n - id * 50; i += size) a[i] = -1;",
        "if (id % 3 == 0) for (int i = id; i < n; i += size) a[i] = -1;",
        "int seen[8] = {0}; for (int i = id; i < n; i += size) a[i] = ++seen[b[i] % 8];",
        "for (int i = id; i < n; i += size) a[i] = get_group_id(0);",
        "for (int i = id; a[i] = -1, i < n; i += size) {}",
    };
    std::string source;
    for (std::size_t index = 0; index < bodies.size(); ++index)
        source += fmt::format(
            "kernel void k{}(global int* a, global int* b, int n) {{"
            " const int id = get_global_id(0), size = get_global_size(0); {} }}\n",
            index, bodies[index]);
    Options whole = apart(1);
    whole.split = Split::never;
    const Runtime alone(whole);
    const Program split = equal_clones().build(source);
    const Program reference = alone.build(source);

    for (std::size_t index = 0; index < bodies.size(); ++index) {
        const auto outcome = [&](const Runtime& runtime, const Program& program) {
            const Buffer<int> a(runtime, counting<int>(stepped_elements + 1024));
            const Buffer<int> b(runtime, counting<int>(stepped_elements + 1024));
            std::uint64_t items = 0;
            for (const DeviceWork& work :
                 program.kernel(fmt::format("k{}", index))(Range(768).local(32), a, b, stepped_elements)
                     .wait()
                     .devices)
                items += work.work_items;
            EXPECT_EQ(items, 768U) << bodies[index];
            return contents(a);
        };
        EXPECT_TRUE(outcome(equal_clones(), split) == outcome(alone, reference)) << bodies[index];
    }
}

TEST(Distributions, OnlyAMapsLoopIsKeptRolledAndItsOwnPragmaStands) {
    const auto rewritten = [](std::string_view before, std::string_view body) {
        const Options options = apart(1);
        const Source source =
            make_source(fmt::format("kernel void k(global int* a, int n) {{\n{}\n"
                                    "for (int i = get_global_id(0); i < n; i += get_global_size(0)) {}; }}",
                                    before, body),
                        "k.cl", {});
        return analyze(source, enumerate_devices(options).front(), DiskCache(options)).rewritten;
    };
    EXPECT_THAT(rewritten("", "a[i] = 1"), HasSubstr(R"(_Pragma("unroll 1") for)"));
    EXPECT_THAT(rewritten("", "a[i] = get_group_id(0)"), Not(HasSubstr("unroll 1")));
    EXPECT_THAT(rewritten("#pragma unroll 2", "a[i] = 1"), Not(HasSubstr("unroll 1")));
}

constexpr const char* maps_and_sums = R"(
    kernel void smooth(global int* to, global const int* from, long n) {
        const int lid = get_local_id(0), size = get_global_size(0), first = get_local_size(0) * get_group_id(0);
        for (long i = first + lid; i < n; i += size)
            to[i] = (from[i] + (i > 0 ? from[i - 1] : 0) + (i + 1 < n ? from[i + 1] : 0)) % 1000;
    }
    kernel void block_sums(global int* sums, global const int* from, long n) {
        int sum = 0;
        for (long i = get_global_id(0) * 100; i < min(n, (long)get_global_id(0) * 100 + 100); ++i) sum += from[i];
        sums[get_global_id(0)] = sum;
    }
    kernel void add_one(global int* values) { values[get_global_id(0)] += 1; }
    kernel void strided_sums(global int* sums, global const int* from, long n) {
        int sum = 0;
        for (long i = get_global_id(0); i < n; i += get_global_size(0)) sum += from[i];
        sums[get_global_id(0)] = sum;
    })";

TEST(Distributions, AGridStrideStencilBesideABlockSumExchangesOnlyHalos) {
    constexpr std::int64_t n = 96'000;
    const Program program = equal_clones().build(maps_and_sums);
    std::vector<int> expected = counting<int>(n);
    Buffer<int> from(equal_clones(), expected);
    Buffer<int> to(equal_clones(), n);
    const Buffer<int> sums(equal_clones(), n / 100);
    for (int step = 0; step < 6; ++step) {
        const LaunchReport smoothed = program.kernel("smooth")(Range(768).local(32), to, from, n).wait();
        const LaunchReport summed =
            program.kernel("block_sums")(Range(n / 100).local(32), sums, to, n).wait();
        EXPECT_EQ(devices_used(smoothed), 3U);
        if (step > 0) {
            EXPECT_LE(bytes_moved(smoothed) + bytes_moved(summed), 64U) << step;
        }
        std::swap(from, to);
        const std::vector<int> old = expected;
        for (std::size_t i = 0; i < n; ++i)
            expected[i] = (old[i] + (i > 0 ? old[i - 1] : 0) + (i + 1 < n ? old[i + 1] : 0)) % 1000;
    }
    EXPECT_TRUE(contents(from) == expected);
}

TEST(Distributions, APlainMapIsFoldedToSuitAStridedSum) {
    constexpr std::int64_t n = 100 * 3072 + 640;
    const Program program = equal_clones().build(maps_and_sums);
    const Buffer<int> values(equal_clones(), std::vector(n, 0));
    const Buffer<int> sums(equal_clones(), 3072);
    for (int step = 0; step < 6; ++step) {
        const LaunchReport added = program.kernel("add_one")(Range(n).local(64), values).wait();
        const LaunchReport summed =
            program.kernel("strided_sums")(Range(3072).local(64), sums, values, n).wait();
        EXPECT_EQ(devices_used(added), 3U);
        if (step > 1) {
            EXPECT_EQ(bytes_moved(added) + bytes_moved(summed), 0U) << step;
        }
    }
    EXPECT_THAT(contents(values), testing::Each(6));
    EXPECT_EQ(contents(sums)[639], 606);
    EXPECT_EQ(contents(sums)[640], 600);
}

}  // namespace
}  // namespace chorus::test
