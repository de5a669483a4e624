/// A program that is compiled with the first release's `Options`, and linked against today's shared library.
#include <chorus/chorus.hpp>
#include <chorus/long_job.hpp>
#include <chorus/stream.hpp>

#include "support/lazy_backend.hpp"

#include <dlfcn.h>
#include <gmock/gmock.h>
#include <fstream>

namespace chorus::test {
namespace {

TEST(FirstRelease, EachOfItsFunctionsIsStillExported) {
    std::ifstream symbols(CHORUS_SOURCE_DIR "/tests/compatibility/first_release/symbols.txt");
    int count = 0;
    for (std::string name; symbols >> name; ++count)
        EXPECT_NE(::dlsym(RTLD_DEFAULT, name.c_str()), nullptr) << name;
    EXPECT_GT(count, 40);
}

TEST(FirstRelease, ItsStructsKeepTheirSizes) {
    EXPECT_EQ(sizeof(DeviceInfo), 288U);
    EXPECT_EQ(sizeof(DeviceWork), 32U);
    EXPECT_EQ(sizeof(LaunchReport), 64U);
    EXPECT_EQ(sizeof(StreamOptions), 16U);
    EXPECT_EQ(sizeof(JobOptions), 96U);
    EXPECT_EQ(sizeof(LongJob), 128U);
    EXPECT_EQ(sizeof(Range), 80U);
    EXPECT_EQ(sizeof(Footprint), 64U);
    EXPECT_EQ(sizeof(detail::Argument), 64U);
    EXPECT_EQ(sizeof(detail::Declared), 104U);
    EXPECT_EQ(sizeof(detail::BackendKernel), 64U);
}

TEST(FirstRelease, ItsOptionsGoOutAndComeBack) {
    std::array<std::string, 5> words{"program", "--devices=cpu", "--clone=3", "--shares=1:0:1", "--no-cache"};
    std::array<char*, 6> argv{};
    std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });
    int argc = 5;
    const Options options = Options::from_command_line(argc, argv.data());
    EXPECT_EQ(options.clone, 3U);
    EXPECT_EQ(options.communicator, std::nullopt);
    EXPECT_THAT(Options::help(), testing::HasSubstr("--clone N"));
    EXPECT_EQ(Options::from_environment().slice_time, Options().slice_time);

    const Runtime runtime(options);
    const Buffer<int> numbers(runtime, 4096);
    const Kernel kernel =
        runtime.build("kernel void k(global int* a) { a[get_global_id(0)] = 7; }").kernel("k");
    const LaunchReport report = kernel(4096, numbers).wait();
    EXPECT_THAT(numbers.read(), testing::Each(7));
    EXPECT_EQ(report.devices.at(1).work_items, 0U);
    EXPECT_EQ(report.devices.at(2).work_items, 2048U);
}

TEST(FirstRelease, ItsOptionsReachARuntimeOnBackends) {
    const Smoother runtime(0);
    Buffer<unsigned> from(runtime, Smoother::count);
    const Buffer<unsigned> to(runtime, Smoother::count);
    from.fill(1);
    const LaunchReport report = runtime.step(from, to).wait();
    EXPECT_THAT(to.read(), testing::Each(4U));
    for (const DeviceWork& share : report.devices) EXPECT_GT(share.work_items, Smoother::count / 3);
}

}  // namespace
}  // namespace chorus::test
