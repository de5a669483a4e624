#include "base/threads.hpp"
#include "core/tuning.hpp"
#include "support/drivers.hpp"

#include <random>

namespace chorus::test {
namespace {

constexpr const char* smoothing = R"(
    kernel void k(global const uint* in, global uint* out, uint last) {
        const uint i = get_global_id(0);
        out[i] = in[i > 0 ? i - 1 : 0] * 3 + in[min(i + 1, last)] + 1;
    })";

/// Launches, host edits, fills, copies and partial reads in a random order, against plain arrays.
void play(const Runtime& runtime, const Kernel& smooth, unsigned seed) {
    constexpr std::size_t size = 12'288;
    std::mt19937 random(seed);
    std::vector<Buffer<std::uint32_t>> buffers;
    std::vector arrays(3, counting<std::uint32_t>(size));
    buffers.reserve(arrays.size());
    for (const auto& array : arrays) buffers.emplace_back(runtime, array);

    for (int move = 0; move < 150; ++move) {
        const std::size_t a = random() % 3;
        const std::size_t b = (a + 1 + random() % 2) % 3;
        const std::size_t first = random() % size;
        const std::size_t count = random() % (size - first) + 1;
        const std::span<std::uint32_t> part = std::span(arrays[a]).subspan(first, count);
        switch (random() % 7) {
            case 0:
                ASSERT_TRUE(std::ranges::equal(buffers[a].read(first, count), part))
                    << "seed " << seed << ", move " << move;
                break;
            case 1:
                buffers[a].edit(first, count).back() += 9;
                part.back() += 9;
                break;
            case 2:
                std::ranges::fill(part, static_cast<std::uint32_t>(random()));
                buffers[a].fill(part[0], first, count);
                break;
            case 3:
                buffers[b].copy_from(buffers[a], first, size - count, count);
                std::ranges::copy(part, &arrays[b][size - count]);
                break;
            default:
                smooth(Range(size).local(64), reads(buffers[a], each().halo(1)),
                       overwrites(buffers[b], each()), std::uint32_t{size - 1});
                for (std::size_t i = 0; i < size; ++i)
                    arrays[b][i] =
                        arrays[a][i > 0 ? i - 1 : 0] * 3 + arrays[a][std::min(i + 1, size - 1)] + 1;
        }
    }
    for (std::size_t index = 0; index < 3; ++index)
        EXPECT_TRUE(contents(buffers[index]) == arrays[index]) << "seed " << seed;
}

void play_from_three_threads(const Runtime& runtime) {
    const Kernel smooth = kernel_of(runtime, smoothing);
    in_parallel(3, [&](std::size_t thread) { play(runtime, smooth, static_cast<unsigned>(thread)); });
}

TEST(Coherence, HoldsAcrossSeparateContexts) {
    play_from_three_threads(clones());
}

TEST(Coherence, HoldsInPlace) {
    play_from_three_threads(in_place());
}

TEST(Coherence, HoldsOnEightDevicesWithTightMemory) {
    play_from_three_threads(Runtime({.devices = "cpu/8",
                                     .zero_copy = false,
                                     .split = Split::always,
                                     .memory_limit = 16'000,
                                     .cache = false}));
}

TEST(Coherence, HoldsWhenTheDataIsFarLargerThanAllDevices) {
    Options options = apart(2);
    options.memory_limit = 8000;
    play_from_three_threads(Runtime(options));
}

/// A deadline keeps kernels off the host's memory.
Options with_little_memory(double deadline = 0) {
    return {
        .devices = "cpu", .zero_copy = false, .memory_limit = mebibyte, .cache = false, .deadline = deadline};
}

TEST(Memory, WhatCannotFitIsRefusedWithTheBufferAndTheSizesIfItCannotStayOnTheHost) {
    const Runtime runtime(with_little_memory(100));
    const Kernel smooth = kernel_of(runtime, smoothing);
    const Buffer<std::uint32_t> in(runtime, mebibyte);
    const Buffer<std::uint32_t> out(runtime, 1024);
    EXPECT_THAT(
        error_of([&] { smooth(1024, reads(in, all()), overwrites(out, each()), 1023); }),
        AllOf(HasSubstr("4 MiB of that for argument 1 (const global uint* in)"), HasSubstr("may use 1 MiB")));
    EXPECT_ERROR(Buffer<double>(runtime, SIZE_MAX / 2), "over the limit");
}

TEST(Memory, ALaunchWhoseLastSlicesDoNotFitIsRefusedAtOnce) {
    const Runtime runtime(with_little_memory(100));
    const Kernel sum =
        kernel_of(runtime,
                  "kernel void k(global int* to, global int* from) {"
                  " to[get_global_id(0)] = get_global_id(0) < 1 << 18 ? 0 : from[to[get_global_id(0)]]; }");
    const Buffer<int> from(runtime, mebibyte / 2);
    EXPECT_ERROR(sum(Range(from.size()).local(64), Buffer<int>(runtime, from.size()), from),
                 "even the smallest chunk needs");
}

TEST(Memory, ALaunchThatCannotBeCutToFitUsesTheHostsMemory) {
    const Runtime runtime(with_little_memory());
    const Kernel follow = kernel_of(runtime,
                                    "kernel void k(global int* at, global const int* next) {"
                                    " at[get_global_id(0)] = next[at[get_global_id(0)]] + 1; }");
    const Buffer<int> next(runtime, counting<int>(mebibyte));
    const Buffer<int> at(runtime, std::vector{7, 1 << 19, 1'000'000});
    const LaunchReport report = follow(3, at, next).wait();
    EXPECT_THAT(contents(at), ElementsAre(8, (1 << 19) + 1, 1'000'001));
    EXPECT_THAT(report.notes,
                Contains(AllOf(HasSubstr("argument 2 (const global int* next) in the host's memory"),
                               HasSubstr("up to 4 MiB"), HasSubstr("may use 1 MiB"))));
    EXPECT_EQ(bytes_moved(report), 12U);
    EXPECT_THAT(runtime.report(), AllOf(HasSubstr(R"("launches": 1)"), HasSubstr(R"("at": 12)"),
                                        HasSubstr("in the host's memory")));
}

TEST(Memory, TheAdviceOnAStridedLaunchCountsWholePages) {
    const Runtime runtime(with_little_memory());
    const Kernel transpose = kernel_of(runtime, R"(kernel void k(global int* to, global const int* from) {
        to[get_global_id(1) * 1024 + get_global_id(0)] = from[get_global_id(0) * 1024 + get_global_id(1)]; })");
    const Buffer<int> to(runtime, mebibyte);
    transpose({1024, 1024}, to, Buffer<int>(runtime, counting<int>(mebibyte))).wait();
    EXPECT_EQ(to.read()[1], 1024);
    EXPECT_THAT(runtime.report(), testing::ContainsRegex("if that held 4[.0-9]* MiB"));
}

TEST(Memory, PlanesPoolOverDevicesThatHoldOnlyTheirPages) {
    constexpr std::size_t cells = 1 << 17;
    Options options = apart(4);
    options.devices = "cpu";  // a card's pages are larger than this limit
    options.shares.assign(4, 1);
    options.memory_limit = mebibyte;
    const Runtime runtime(options);
    const Kernel advance = kernel_of(runtime,
                                     "kernel void k(global int* f) {"
                                     " for (int plane = 0; plane < 6; ++plane) f[plane * get_global_size(0) "
                                     "+ get_global_id(0)] += plane; }");
    const Buffer<int> lattice(runtime, 6 * cells);
    advance(Range(cells).local(64), lattice);
    const LaunchReport second = advance(Range(cells).local(64), lattice).wait();
    EXPECT_EQ(devices_used(second), 4U);
    EXPECT_EQ(bytes_moved(second), 0U);
    EXPECT_THAT(second.notes, IsEmpty());
    for (std::size_t plane = 0; plane < 6; ++plane)
        EXPECT_THAT(lattice.read().subspan(plane * cells, cells), Each(2 * plane));
}

TEST(Memory, AChainOfLaunchesStreamsThroughTileByTile) {
    const Override patience(tuning::tiling_patience, 1e9);
    constexpr int count = 1 << 18;
    Options options = apart(1);
    options.devices = "cpu";
    options.zero_copy = false;
    options.memory_limit = 2 * std::size_t{count};
    const Runtime runtime(options);
    const Program program = runtime.build(R"(
        kernel void smooth(global const int* in, global int* out, int n) {
            const int i = get_global_id(0);
            out[i] = (in[max(i - 1, 0)] + in[min(i + 1, n - 1)] + get_num_groups(0) + get_group_id(0)) & 1023; }
        kernel void triple(global int* v, int n) {
            for (int i = get_global_id(0); i < n; i += get_global_size(0)) v[i] *= 3; })");
    std::vector expected = counting<int>(count);
    std::optional<Buffer<int>> last(std::in_place, runtime, expected);
    std::vector<Launch> launches;
    for (int stage = 0; stage < 4; ++stage) {
        Buffer<int> next(runtime, count);
        launches.push_back(program.kernel("smooth")(Range(count).local(64), *last, next, count));
        launches.push_back(program.kernel("triple")(Range(8192).local(64), next, count));
        last.emplace(std::move(next));
        const std::vector before = expected;
        for (std::size_t i = 0; i < count; ++i)
            expected[i] = 3 * ((before[std::max<std::size_t>(i, 1) - 1] +
                                before[std::min<std::size_t>(i + 1, count - 1)] + count / 64 +
                                static_cast<int>(i / 64)) &
                               1023);
    }
    EXPECT_EQ(contents(*last), expected);
    std::uint64_t moved = 0;
    for (const Launch& launch : launches) moved += bytes_moved(launch.wait());
    EXPECT_THAT(launches.back().wait().notes, Contains(HasSubstr("tile by tile")));
    EXPECT_LT(moved, 4 * sizeof(int) * count);  // one by one, the launches would move four times as much
}

TEST(Memory, IndicesPast32BitsAreRight) {
    constexpr std::size_t plane = (std::size_t{1} << 31U) - 500;
    Options options = apart(2);
    options.memory_limit = 64 * mebibyte;
    const Runtime runtime(options);
    const Kernel mark = kernel_of(runtime,
                                  "kernel void k(global uchar* v, long plane) {"
                                  " for (int p = 0; p < 3; ++p) v[p * plane + get_global_id(0)] += p + 1; }");
    const Buffer<std::uint8_t> bytes(runtime, 2 * plane + 8192);
    EXPECT_EQ(devices_used(mark(Range(4096).local(64), bytes, std::int64_t{plane}).wait()), 2U);
    for (std::size_t p = 0; p < 3; ++p) {
        EXPECT_THAT(bytes.read(p * plane, 4096), Each(p + 1));
        EXPECT_THAT(bytes.read(p * plane + 4096, 64), Each(0));
    }
}

TEST(Memory, AGridStrideMapStreamsThroughASmallDevice) {
    const Runtime runtime(
        {.devices = "cpu", .zero_copy = false, .memory_limit = 64 * kibibyte, .cache = false});
    const Kernel twice =
        kernel_of(runtime,
                  "kernel void k(global int* v, int n) {"
                  " for (int i = get_global_id(0); i < n; i += get_global_size(0)) v[i] *= 2; }");
    const Buffer<int> values(runtime, std::vector(100'001, 21));
    twice(Range(1024).local(32), values, 100'001);
    EXPECT_THAT(contents(values), testing::Each(42));
}

TEST(Memory, AMergeWithNoRoomToCompareOnTheDevicesGoesThroughTheHost) {
    constexpr std::size_t size = 100'003;
    Options options = apart();
    options.memory_limit = 2 * size * sizeof(int) + 8 * kibibyte;
    const Runtime runtime(options);
    const Buffer<int> values(runtime, size);
    const Kernel scatter =
        kernel_of(runtime,
                  "kernel void k(global int* v, global int* stride) {"
                  " v[get_global_id(0) * *stride % 100003] = 1; if (*stride < 0) *stride = 0; }");
    EXPECT_GE(
        devices_used(scatter(Range(size).local(64), values, Buffer<int>(runtime, std::vector{7})).wait()),
        2U);
    EXPECT_THAT(contents(values), testing::Each(1));
}

TEST(Buffers, WrappedMemoryHoldsTheResultWhenTheBufferIsGone) {
    for (const Runtime* runtime : {&clones(), &in_place()}) {
        const std::vector<float> in = counting<float>(40'001);
        std::vector<float> out(in.size());
        {
            // One float in, so neither is aligned as float4 needs.
            const auto source = Buffer<const float>::wrap(*runtime, std::span(in).subspan(1));
            const auto target = Buffer<float>::wrap(*runtime, std::span(out).subspan(1));
            EXPECT_ERROR(Buffer<float>::wrap(*runtime, out), "wrapped by another buffer");
            kernel_of(*runtime,
                      "kernel void k(global const float4* in, global float4* out) { out[get_global_id(0)] = "
                      "in[get_global_id(0)]; }")(10'000, source, overwrites(target, each(4)));
        }
        EXPECT_TRUE(out == in);
    }
}

TEST(Buffers, HandlesMayGoBeforeTheirLaunchHasEnded) {
    const Buffer<std::uint32_t> out = [] {
        const Runtime runtime(apart(2));
        Buffer<std::uint32_t> result(runtime, 4096);
        kernel_of(runtime, smoothing)(Range(4096).local(64),
                                      reads(Buffer<std::uint32_t>(runtime, 4096), each().halo(1)),
                                      overwrites(result, each()), 4095);
        return result;
    }();
    EXPECT_THAT(contents(out), Each(1U));
}

TEST(Buffers, OneThatAChunkDoesNotTouchIsStillNotNull) {
    const Runtime runtime({.devices = "cpu/2",
                           .zero_copy = false,
                           .split = Split::always,
                           .memory_limit = 20'000,
                           .cache = false});
    const Buffer<int> few(runtime, 100);
    const Buffer<int> out(runtime, 4096);
    kernel_of(runtime,
              "kernel void k(global int* p, global int* out) { out[get_global_id(0)] = p ? 1 : 2; }")(
        4096, reads(few, each()), overwrites(out, each()));
    EXPECT_THAT(contents(out), Each(1));
}

TEST(Buffers, ThousandsOfScatteredFillsAndEditsAllArrive) {
    std::vector<std::uint32_t> expected(8192);
    Buffer<std::uint32_t> in(clones(), expected.size());
    const Buffer<std::uint32_t> out(clones(), expected.size());
    const Kernel copy = kernel_of(clones(),
                                  "kernel void k(global uint* in, global uint* out) { out[get_global_id(0)] "
                                  "= in[get_global_id(0)]++; }");
    copy(in.size(), updates(in, each()), overwrites(out, each()));
    for (std::uint32_t index = 0; index < expected.size(); ++index) {
        expected[index] = index % 2 == 0 ? index : 1;
        if (index % 4 == 0) in.fill(index, index, 1);
        if (index % 4 == 2) in.overwrite(index, 1)[0] = index;
    }
    copy(in.size(), updates(in, each()), overwrites(out, each()));
    EXPECT_TRUE(contents(out) == expected);
}

TEST(Runtimes, OneInAStaticFinishesItsWorkBeforeTheProgramEnds) {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    const auto launch_and_exit = [] {
        static const Runtime runtime({.devices = "cpu", .cache = false});
        static const Buffer<int> values(runtime, 4096);
        // A text that no driver has cached, so that it is still compiling at the exit.
        kernel_of(runtime, "kernel void k(global int* v) { v[get_global_id(0)] = N; }",
                  {"-DN=" + std::to_string(::getpid())})(4096, values);
        std::exit(0);
    };
    EXPECT_EXIT(launch_and_exit(), testing::ExitedWithCode(0), "");
}

TEST(Buffers, PositionsOutsideAreRefused) {
    Buffer<int> buffer(clones(), 10);
    EXPECT_ERROR(buffer.read(4, 7), "cannot read 7 elements from element 4 of a buffer of 10");
    EXPECT_ERROR(buffer.fill(1, 11), "cannot fill from element 11");
    EXPECT_ERROR(buffer.copy_from(buffer, 0, 2, 5), "overlapping");
    EXPECT_THAT(contents(buffer), Each(0));
}

}  // namespace
}  // namespace chorus::test
