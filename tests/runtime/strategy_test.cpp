/// Undeclared launches under each strategy, and `verify`, on real drivers.
#include "providers/provider.hpp"
#include "runtime/comparison.hpp"
#include "support/analysis.hpp"
#include "support/drivers.hpp"

#include <cmath>
#include <random>

namespace chorus::test {
namespace {

std::uint64_t bytes_in(const LaunchReport& report) {
    return std::accumulate(report.devices.begin(), report.devices.end(), std::uint64_t{0},
                           [](std::uint64_t sum, const DeviceWork& work) { return sum + work.bytes_in; });
}

std::vector<int> permutation(std::size_t count) {
    std::vector<int> values = counting<int>(count);
    std::ranges::shuffle(values, std::mt19937(1));  // NOLINT(cert-msc32-c,cert-msc51-cpp)
    return values;
}

TEST(Strategies, ColumnsTravelAsRectanglesAndTheRestStays) {
    const Kernel kernel = kernel_of(clones(), R"(kernel void k(global int* cells, int width, int height) {
        for (int y = 0; y < height; ++y) if (get_global_id(0) < 500) cells[y * width + get_global_id(0)] *= -1; })");
    std::vector<int> expected = counting<int>(700UL * 40);
    const Buffer<int> cells(clones(), expected);
    const LaunchReport report = kernel(Range(512).local(32), cells, 700, 40).wait();
    EXPECT_GE(devices_used(report), 3U);
    EXPECT_EQ(bytes_in(report), sizeof(int) * 500 * 40);
    for (int& value : expected) value *= value % 700 < 500 ? -1 : 1;
    EXPECT_EQ(contents(cells), expected);
}

TEST(Strategies, ANewValueGivesANewFootprint) {
    const Kernel kernel =
        kernel_of(clones(), "kernel void k(global int* v, int first) { v[first + get_global_id(0)] += 1; }");
    const Buffer<int> values(clones(), 2048);
    for (const int first : {0, 1024, 512, 1536, 0}) kernel(Range(512).local(32), values, first);
    EXPECT_THAT(std::vector(values.read().begin(), values.read().begin() + 512), Each(2));
    EXPECT_THAT(std::vector(values.read().begin() + 512, values.read().end()), Each(1));
}

TEST(Strategies, ScatteredWritesAreMergedAndTheRestIsKept) {
    for (const Runtime* runtime : {&clones(), &in_place()}) {
        const Kernel kernel = kernel_of(*runtime,
                                        "kernel void k(global int* to, global short* out) { "
                                        "out[to[get_global_id(0)]] += get_global_id(0); }");
        const std::vector<int> targets = permutation(5000);
        std::vector<std::int16_t> expected = counting<std::int16_t>(5000);
        const Buffer<std::int16_t> out(*runtime, expected);
        const LaunchReport report =
            kernel(Range(4096).local(64), Buffer<const int>::wrap(*runtime, targets), out).wait();
        EXPECT_GE(devices_used(report), 2U);
        EXPECT_THAT(report.notes, Contains(HasSubstr("an index that is read from memory")));
        for (std::size_t item = 0; item < 4096; ++item) {
            std::int16_t& sum = expected[static_cast<std::size_t>(targets[item])];
            sum = static_cast<std::int16_t>(sum + static_cast<int>(item));
        }
        EXPECT_EQ(contents(out), expected);
    }
}

TEST(Strategies, RacingStoresNeverBlendEvenBesideNarrowerOnes) {
    const Kernel kernel = kernel_of(clones(), R"(kernel void k(global int* flags) {
        if (get_global_id(0) == 0) *flags = 1;
        if (get_global_id(0) == 1023) *flags = 256;
        if (get_global_id(0) == 500) ((global char*)flags)[5] = 1; })");
    const Buffer<int> flags(clones(), 2);
    kernel(Range(1024).local(32), flags);
    EXPECT_THAT(contents(flags), ElementsAre(testing::AnyOf(1, 256), 256));
}

TEST(Strategies, EachFamilyOfAtomicsIsReducedOntoTheOldValues) {
    for (const Runtime* runtime : {&clones(), &in_place()}) {
        const Kernel kernel = kernel_of(*runtime, R"(kernel void k(global int* v) {
            const int i = get_global_id(0);
            atomic_add(v, i); atomic_dec(v);
            atomic_min(v + 1, 5 - i); atomic_max(v + 2, -1 - i);
            atomic_min((global uint*)v + 3, (uint)(500 - i) | 4); atomic_max((global uint*)v + 4, 500 - i);
            atomic_and(v + 5, ~(1 << i / 64)); atomic_or(v + 6, 1 << i / 64); atomic_xor(v + 7, i == 3 || i == 1000 ? i : 0); })");
        const Buffer<int> values(*runtime, std::vector{7, 0, -50, 99, 1, -1, 1 << 20, 1, 42});
        EXPECT_GE(devices_used(kernel(Range(1024).local(32), values).wait()), 2U);
        EXPECT_THAT(contents(values), ElementsAre(7 + 1023 * 512 - 1024, -1018, -1, 4, -1, ~0xFFFF, 0x10FFFF,
                                                  1 ^ 3 ^ 1000, 42));
    }
}

constexpr const char* float_atomics = R"(
    #define ATOMIC(name, result) void name(volatile global float* to, float v) { float old; \
        do { old = *to; } while (atomic_cmpxchg((volatile global int*)to, as_int(old), as_int(result)) != as_int(old)); }
    ATOMIC(add, old + v) ATOMIC(least, fmin(old, v)) ATOMIC(most, fmax(old, v))
    kernel void k(global float* v) { const float i = get_global_id(0); add(v, 0.5f); least(v + 1, 7 - i); most(v + 2, -i); }
    kernel void deposit(global float* bins, uint count) { add(bins + (uint)get_global_id(0) * 2654435761u % count, 1); }
    kernel void twice(global float* bins) { bins[get_global_id(0)] *= 2; })";

TEST(Strategies, FloatsAreReducedOntoTheOldValues) {
    const Buffer<float> values(clones(), std::vector{1.0F, 0.0F, -5000.0F, -0.0F});
    EXPECT_GE(devices_used(kernel_of(clones(), float_atomics)(Range(1024).local(32), values).wait()), 2U);
    EXPECT_THAT(contents(values), ElementsAre(513, -1016, 0, 0));
    EXPECT_TRUE(std::signbit(values.read()[3]));
}

TEST(Strategies, MinimaAndMaximaTreatNansAsTheirKernelsDo) {
    const Kernel kernel = kernel_of(equal_clones(), R"(
        kernel void k(global float* a, global float* b, global float* c) {
            volatile global int *by_bits = (global int*)a, *by_test = (global int*)b, *by_fmin = (global int*)c;
            const float i = get_global_id(0), missing = i < 512 ? i : NAN;
            if (missing >= 0) atomic_max(by_bits, as_int(missing));
            else atomic_min((volatile global uint*)by_bits, as_uint(missing));
            for (int seen = *by_test, old; i < as_float(seen); ) {
                old = seen;
                seen = atomic_cmpxchg(by_test, old, as_int(i));
                if (seen == old) break;
            }
            int old;
            do { old = *by_fmin; } while (atomic_cmpxchg(by_fmin, old, as_int(fmin(as_float(old), INFINITY))) != old);
        })");
    const Buffer<float> by_bits(equal_clones(), std::vector{0.0F});
    const Buffer<float> by_test(equal_clones(), std::vector{NAN});
    const Buffer<float> by_fmin(equal_clones(), std::vector{NAN});
    EXPECT_GE(devices_used(kernel(Range(3072).local(32), by_bits, by_test, by_fmin).wait()), 2U);
    EXPECT_THAT(contents(by_bits), ElementsAre(511));
    EXPECT_THAT(contents(by_test), ElementsAre(testing::IsNan()));
    EXPECT_THAT(contents(by_fmin), ElementsAre(INFINITY));
}

TEST(Strategies, LargeAccumulatorsStayApartUntilSomethingReadsThem) {
    constexpr std::uint32_t count = 1 << 19;
    const Program program = equal_clones().build(float_atomics);
    const Buffer<float> bins(equal_clones(), std::vector(count, 1.0F));
    const auto deposit = [&] {
        return program.kernel("deposit")(Range(count).local(64), bins, count).wait();
    };
    deposit();
    for (int round = 0; round < 2; ++round) EXPECT_EQ(bytes_moved(deposit()), 0U);
    program.kernel("twice")(Range(count).local(64), bins);
    deposit();
    EXPECT_THAT(contents(bins), Each(9));
    deposit();
    EXPECT_THAT(contents(bins), Each(10));
}

TEST(Strategies, OnlyTheChangedElementsOfAMergeTravel) {
    constexpr std::size_t items = 192;
    const Kernel kernel =
        kernel_of(equal_clones(), R"(kernel void k(global uint* walkers, global ushort* visits) {
        const uint i = get_global_id(0);
        walkers[i] = walkers[i] * 1664525u + 1013904223u;
        ++visits[(walkers[i] >> 22) * get_global_size(0) + i]; })");
    std::vector<unsigned> places = counting<unsigned>(items);
    std::vector<std::uint16_t> expected(1024 * items, 3);
    const Buffer<unsigned> walkers(equal_clones(), places);
    const Buffer<std::uint16_t> visits(equal_clones(), expected);
    for (int round = 0; round < 5; ++round) {
        const LaunchReport report = kernel(Range(items).local(16), walkers, visits).wait();
        if (round > 0) {
            EXPECT_LT(bytes_moved(report), 40 * items);
        }
        for (std::size_t item = 0; item < items; ++item) {
            places[item] = places[item] * 1664525U + 1013904223U;
            ++expected[(places[item] >> 22U) * items + item];
        }
    }
    EXPECT_EQ(contents(visits), expected);
}

/// Each column moves down by its own random distance, so no two stores meet, but those near a cut might.
TEST(Strategies, OfAMergeOnlyTheBytesThatSeveralDevicesMayWriteTravel) {
    constexpr std::uint32_t width = 256;
    constexpr std::uint32_t rows = 768;
    const bool is_cuda = enumerate_devices(apart()).front().provider == "CUDA";
    const Program program = equal_clones().build(R"(
        kernel void drop(global uint* states, global uint* cells, uint reach, uint rarity) {
            const uint i = get_global_id(0), state = states[i] = states[i] * 1664525u + 1013904223u;
            if ((state >> 8) % rarity == 0) cells[i + (state >> 16) % reach * 256] = state + i; }
        kernel void age(global uint* cells) { ++cells[get_global_id(0)]; })");
    for (const auto& [reach, rarity] : {std::pair{2U, 1U}, {96U, 1U}, {96U, 64U}}) {
        std::vector<std::uint32_t> states = counting<std::uint32_t>(std::size_t{width} * rows);
        for (std::uint32_t& state : states) state %= width;
        std::vector<std::uint32_t> expected = counting<std::uint32_t>(std::size_t{width} * (rows + reach));
        const Buffer<std::uint32_t> on_devices(equal_clones(), states);
        const Buffer<std::uint32_t> cells(equal_clones(), expected);
        const Range range = Range(states.size()).local(width);
        for (int round = 0; round < 3; ++round) {
            const std::uint64_t moved =
                bytes_moved(program.kernel("drop")(range, on_devices, cells, reach, rarity).wait()) +
                bytes_moved(program.kernel("age")(range, cells).wait());
            // The contested rows of two cuts leave two devices, and return to those. CUDA relays them past
            // the host, whose merge then fetches the old ones once more. Lists of changes add a little.
            const std::uint64_t contested = std::uint64_t{2} * (reach - 1) * width * sizeof(std::uint32_t);
            const std::uint64_t most = (rarity == 1 ? 6 : 3) * contested + (is_cuda ? contested / 4 : 0);
            EXPECT_THAT(moved, testing::Le(round == 0 ? UINT64_MAX : most)) << reach << ' ' << rarity;
            for (std::uint32_t i = 0; i < states.size(); ++i) {
                const std::uint32_t state = states[i] = states[i] * 1664525U + 1013904223U;
                if ((state >> 8U) % rarity == 0) expected[i + (state >> 16U) % reach * width] = state + i;
            }
            for (std::uint32_t& cell : std::span(expected).first(states.size())) ++cell;
        }
        EXPECT_EQ(contents(cells), expected) << reach << ' ' << rarity;
    }
}

TEST(Strategies, ABufferThatIsConstMustNotBeWritten) {
    const std::vector<int> values(64);
    const Kernel kernel = kernel_of(clones(), "kernel void k(global int* v) { v[get_global_id(0)] = 1; }");
    EXPECT_ERROR(kernel(64, Buffer<const int>::wrap(clones(), values)), "is not const, but its buffer is");
}

/// One device working in place hides every wrong declaration from the real run.
TEST(Verify, NamesAWrongDeclarationWhateverTheSchedule) {
    const Runtime runtime({.devices = "cpu", .verify = true});
    const Kernel kernel =
        kernel_of(runtime, R"(kernel void k(global const float* in, global float* out, int ahead, int shift) {
        const int i = get_global_id(0);
        if (in[i] != 700 || ahead != 0) out[i + shift] = in[i + ahead] + 1; })");
    const Buffer<float> in(runtime, counting<float>(2048));
    Buffer<float> out(runtime, 2048);
    const auto launch = [&](const Footprint& read, int ahead, int shift) {
        out.fill(5);
        kernel(Range(1024).local(16), reads(in, read), overwrites(out, each()), ahead, shift);
    };
    launch(each().halo(1), 1, 0);
    EXPECT_EQ(out.read()[1023], 1025);

    EXPECT_ERROR(launch(each(), 1, 0),
                 "verifying k failed: element 15 of argument 2 (global float* out) is 1 when");
    EXPECT_EQ(out.read()[15], 17);
    EXPECT_ERROR(launch(each(), 512, 0),
                 "The kernel reads more than is declared of argument 1 (const global float* in)");
    EXPECT_ERROR(launch(all(), 1, 1),
                 "element 1024 of argument 2 (global float* out) changes from 5 to 1025");
    EXPECT_THAT(
        error_of([&] { launch(all(), 0, 0); }),
        AllOf(HasSubstr("element 700 of argument 2 (global float* out) is 0 when"),
              HasSubstr("leaves out some of what overwrites() promises"), Not(HasSubstr("argument 1"))));
}

TEST(Verify, AllowsRoundingAndIgnoresPadding) {
    struct Body {
        std::int16_t tag;
        std::int16_t padding;
        float mass;
    };
    const Parameter parameter =
        summaries_of("typedef struct { short tag; float mass; } Body; kernel void k(global Body* b) {}")
            .at(0)
            .parameters.at(0);
    const std::array expected{Body{1, 0, 100}, Body{2, 0, 0}, Body{3, 0, NAN}};
    const auto compare = [&](std::array<Body, 3> found) {
        const auto difference =
            first_difference(parameter, std::as_bytes(std::span(found)), std::as_bytes(std::span(expected)),
                             ByteRange{0, sizeof found});
        return difference ? difference->element + " is " + difference->found : "same";
    };
    EXPECT_EQ(compare({{{1, 9, 100.001F}, {2, 9, 1e-4F}, {3, 9, -NAN}}}), "same");
    EXPECT_EQ(compare({{{1, 0, 100}, {2, 0, 0.5F}, {4, 0, NAN}}}), "1.mass is 0.5");
    EXPECT_EQ(compare({{{-1, 0, 100}, {2, 0, 0}, {3, 0, NAN}}}), "0.tag is -1");
    EXPECT_EQ(compare({{{1, 0, NAN}, {2, 0, 0}, {3, 0, NAN}}}), "0.mass is nan");
}

}  // namespace
}  // namespace chorus::test
