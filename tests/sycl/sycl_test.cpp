#include <chorus/sycl.hpp>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <complex>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <sstream>

namespace chorus::test {
namespace {

using testing::Each;
using testing::HasSubstr;
using testing::ThrowsMessage;

/// Three contexts on the default device.
const std::vector<sycl::queue>& queues() {
    static const std::vector<sycl::queue> made = [] {
        std::vector<sycl::queue> list;
        while (list.size() < 3) list.emplace_back(sycl::context(sycl::device()), sycl::device());
        return list;
    }();
    return made;
}

Options apart() {
    return {.zero_copy = false, .split = Split::always, .shares = {1, 2, 1}, .cache = false};
}

/// With memories of their own, in place with shares that adapt, and with too little memory for whole buffers.
class Sycl : public testing::TestWithParam<int> {
protected:
    static Options options() {
        Options chosen = apart();
        if (GetParam() == 1) chosen = {.split = Split::always, .cache = false};
        if (GetParam() == 2) chosen.memory_limit = 40'000;
        return chosen;
    }

    const SyclRuntime runtime{queues(), options()};
};

INSTANTIATE_TEST_SUITE_P(On, Sycl, testing::Range(0, 3));

TEST_P(Sycl, ALambdaSeesTheWholeLaunchsIndices) {
    const Buffer<std::size_t> out(runtime, 37 * 11 * 13);
    const LaunchReport report =
        runtime
            .parallel_for("ids", sycl::range<3>(37, 11, 13), overwrites(out, each()),
                          [](Item<3> item, std::size_t* to) {
                              to[item.get_linear_id()] =
                                  item.get_range(0) * 1'000'000 + (item[0] * 11 + item[1]) * 13 + item[2];
                          })
            .wait();
    for (std::size_t index = 0; index < out.size(); ++index) ASSERT_EQ(out.read()[index], 37'000'000 + index);
    EXPECT_GT(
        std::ranges::count_if(report.devices, [](const DeviceWork& work) { return work.work_items > 0; }), 1);
}

TEST_P(Sycl, GroupsKeepTheirIdsAndShareLocalMemory) {
    const Buffer<int> out(runtime, 96 * 32);
    runtime.parallel_for(
        "groups", sycl::nd_range<2>({96, 32}, {4, 8}), overwrites(out, rows(32)), local<int>(32),
        [](NdItem<2> item, int* to, int* shared) {
            shared[item.get_local_linear_id()] = static_cast<int>(item.get_local_linear_id());
            sycl::group_barrier(item.local_group());
            to[item.get_global_linear_id()] =
                static_cast<int>(item.get_group_linear_id() * 1000 + item.get_group_range(0)) +
                shared[31 - item.get_local_linear_id()];
        });
    for (int y = 0; y < 96; ++y) {
        for (int x = 0; x < 32; ++x)
            ASSERT_EQ(out.read()[static_cast<std::size_t>(y * 32 + x)],
                      (y / 4 * 4 + x / 8) * 1000 + 24 + 31 - (y % 4 * 8 + x % 8));
    }
}

TEST_P(Sycl, AStencilLoopGivesWhatTheHostGives) {
    constexpr std::size_t count = 30'011;
    const auto step = [](std::size_t at, const unsigned* from, unsigned* to) {
        to[at] = 3 * from[at < 2 ? 0 : at - 2] + from[at + 1 < count ? at + 1 : at];
    };
    std::vector<unsigned> expected(count);
    std::iota(expected.begin(), expected.end(), 0);
    Buffer<unsigned> now(runtime, expected);
    Buffer<unsigned> next(runtime, count);
    for (int round = 0; round < 30; ++round) {
        if (round == 10) {
            now.fill(0x01020304, 100, 20'000);
            std::fill_n(expected.begin() + 100, 20'000, 0x01020304);
        }
        runtime.parallel_for("step", sycl::range<1>(count), reads(now, each().halo(2)),
                             overwrites(next, each()), step);
        std::swap(now, next);
        const std::vector<unsigned> before = expected;
        for (std::size_t at = 0; at < count; ++at) step(at, before.data(), expected.data());
    }
    EXPECT_TRUE(std::ranges::equal(now.read(), expected));
}

TEST_P(Sycl, ReductionsAndAtomicsWork) {
    std::vector<int> values(100'000);
    std::iota(values.begin(), values.end(), -50'000);
    const Buffer<int> numbers(runtime, values);
    EXPECT_EQ(runtime.reduce(numbers, Op::sum), -50'000);
    EXPECT_EQ(runtime.reduce(numbers, Op::max), 49'999);
    EXPECT_EQ(runtime.reduce(numbers, 0, [](int a, int b) { return a != 0 ? a : b; }), -50'000);

    const Buffer<int> bins(runtime, std::vector(10, 1));
    runtime.parallel_for("count", sycl::range<1>(values.size()), reads(numbers, each()),
                         accumulates(bins, Op::sum), [](std::size_t at, const int* from, int* to) {
                             ++sycl::atomic_ref<int, sycl::memory_order::relaxed, sycl::memory_scope::device>(
                                 to[(from[at] + 50'000) % 10]);
                         });
    EXPECT_THAT(std::vector(bins.read().begin(), bins.read().end()), Each(10'001));
}

TEST(SyclRuntimes, OnlyTheHalosTravelInALoop) {
    const SyclRuntime runtime(queues(), apart());
    Buffer<float> now(runtime, 256 * 256);
    Buffer<float> next(runtime, now.size());
    LaunchReport report;
    for (int round = 0; round < 4; ++round, std::swap(now, next)) {
        report = runtime
                     .parallel_for("shift", sycl::range<2>(256, 256), reads(now, rows(256).halo(1)),
                                   overwrites(next, rows(256)),
                                   [](sycl::id<2> at, const float* from, float* to) {
                                       to[at[0] * 256 + at[1]] =
                                           from[(at[0] > 0 ? at[0] - 1 : 0) * 256 + at[1]] + 1;
                                   })
                     .wait();
    }
    EXPECT_EQ(report.devices[1].bytes_in, 2 * 256 * sizeof(float));
    EXPECT_EQ(now.read().back(), 4);
}

TEST(SyclRuntimes, VerifyingFindsAFootprintThatIsTooSmall) {
    Options options = apart();
    options.verify = true;
    options.zero_copy = true;  // so that the wrong read stays within memory
    const SyclRuntime runtime(queues(), options);
    const Buffer<float> in(runtime, std::vector(4096, 2.0F));
    const Buffer<float> out(runtime, in.size());
    const auto launch = [&](std::uint64_t halo) {
        runtime.parallel_for(
            "pairs", sycl::range<1>(4095), reads(in, each().halo(halo)), overwrites(out, each()),
            [](std::size_t at, const float* from, float* to) { to[at] = from[at] + from[at + 1]; });
    };
    launch(1);
    EXPECT_EQ(out.read()[4094], 4);
    EXPECT_THAT([&] { launch(0); }, ThrowsMessage<Error>(HasSubstr("reads more than is declared")));
}

TEST(SyclRuntimes, TheNumbersInAnElementAreKnown) {
    const auto lanes = [](detail::BackendKernel::Pointee pointee) {
        EXPECT_EQ(pointee.lane.kind, detail::Type::Kind::floating);
        return std::pair(pointee.lanes, pointee.lane.size);
    };
    using Lanes = std::pair<std::size_t, std::size_t>;
    EXPECT_EQ(lanes(detail::pointee_of<sycl::float3>()), Lanes(3, 4));
    EXPECT_EQ(lanes(detail::pointee_of<const sycl::half>()), Lanes(1, 2));
    EXPECT_EQ(lanes(detail::pointee_of<std::complex<double>>()), Lanes(2, 8));
    EXPECT_EQ(lanes(detail::pointee_of<std::array<float, 5>>()), Lanes(5, 4));
}

TEST(SyclRuntimes, VerifyingPassesOverPadding) {
    struct Padded {
        char tag;
        int value;
    };
    Options options = apart();
    options.verify = true;
    const SyclRuntime runtime(queues(), options);
    const Buffer<sycl::float3> points(runtime, 4096);
    const Buffer<Padded> records(runtime, 4096);
    const Buffer<float> numbers(runtime, 4 * 4096);
    runtime.parallel_for("pad", 4096, overwrites(points, each()), overwrites(records, each()),
                         overwrites(numbers, each(4)),
                         [](std::size_t at, sycl::float3* point, Padded* record, sycl::float4* four) {
                             point[at].x() = point[at].y() = point[at].z() = 2;
                             record[at].tag = 'a';
                             record[at].value = 3;
                             four[at] = sycl::float4(4);
                         });
    EXPECT_EQ(
        points.read().back().z() + static_cast<float>(records.read().back().value) + numbers.read().back(),
        9);
}

TEST(SyclRuntimes, SubGroupsHaveTheSizeAskedForOrTheLaunchAloneIsRefused) {
    const SyclRuntime runtime(queues(), apart());
    const Buffer<int> sizes(runtime, 1024);
    const sycl::nd_range<1> range(1024, 64);
    runtime.parallel_for("count", range, overwrites(sizes, each()), [](NdItem<1, 32> item, int* to) {
        to[item.get_global_id(0)] = sycl::reduce_over_group(item.get_sub_group(), 1, sycl::plus<>());
    });
    EXPECT_THAT([&] { runtime.parallel_for("odd", range, sizes, [](NdItem<1, 3>, int*) {}); },
                ThrowsMessage<BuildError>(HasSubstr("no device can run odd")));
    EXPECT_EQ(runtime.reduce(sizes, Op::sum), 32 * 1024);
}

TEST(SyclRuntimes, ARangeMayHaveMoreItemsThanAnIntCounts) {
    const SyclRuntime runtime({queues().front()}, {.cache = false, .slice_time = 0});
    const Buffer<std::uint64_t> last(runtime, 1);
    constexpr std::size_t count = (std::size_t{1} << 31U) + 64;
    runtime.parallel_for("far", count, last, [](std::size_t at, std::uint64_t* to) {
        if (at == count - 1) *to = at;
    });
    EXPECT_EQ(last.read().front(), count - 1);
}

TEST(SyclRuntimes, ATraceHasTheKernelsAndCopies) {
    Options options = apart();
    options.trace = testing::TempDir() + "chorus-sycl-" + std::to_string(::getpid()) + ".json";
    {
        const SyclRuntime runtime(queues(), options);
        const Buffer<int> values(runtime, std::vector(4096, 1));
        runtime.parallel_for("twice", sycl::range<1>(4096), updates(values, each()),
                             [](std::size_t at, int* to) { to[at] *= 2; });
        EXPECT_EQ(values.read().back(), 2);
    }
    std::stringstream text;
    text << std::ifstream(options.trace).rdbuf();
    std::filesystem::remove(options.trace);
    EXPECT_THAT(text.str(), testing::AllOf(HasSubstr(R"("cat":"compute","name":"twice")"),
                                           HasSubstr(R"("cat":"download")"), HasSubstr("(queue 3)"),
                                           Not(HasSubstr("estimated"))));
}

TEST(SyclRuntimes, MistakesAreNamed) {
    const SyclRuntime runtime(queues(), apart());
    const Buffer<int> values(runtime, 64);
    const sycl::range<1> range(64);
    const auto throws = [](const char* text) { return ThrowsMessage<Error>(HasSubstr(text)); };
    const auto floats = [](std::size_t, float*) {};
    const auto writes = [](std::size_t at, int* to) { to[63 - at] = 7; };
    const auto in_groups = [](NdItem<1>) {};
    EXPECT_THAT([&] { runtime.parallel_for("k", range, values, floats); },
                throws("was given a buffer of int"));
    EXPECT_THAT([&] { runtime.parallel_for("k", range, reads(values, each()), writes); },
                throws("pointer to const"));
    EXPECT_THAT([&] { runtime.parallel_for("k", sycl::nd_range<1>(64, 7), in_groups); },
                throws("must divide"));
    EXPECT_THAT([&] { runtime.parallel_for("k", sycl::nd_range<1>(1 << 20, 1 << 20), in_groups); },
                throws("is beyond the device's"));
    EXPECT_THAT([&] { reduce(values, Op::sum); }, throws("Use its own parallel_for and reduce"));
    EXPECT_THAT([] { SyclRuntime({}, Options()); }, throws("at least one queue"));

    EXPECT_THAT(runtime.parallel_for("k", range, values, writes).wait().notes,
                Contains(HasSubstr("it stays whole")));
    EXPECT_EQ(values.read().front(), 7);
}

}  // namespace
}  // namespace chorus::test
