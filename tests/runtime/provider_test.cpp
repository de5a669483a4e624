/// Devices of several providers in one runtime.
#include "providers/opencl/opencl_provider.hpp"
#include "providers/sycl/backend_provider.hpp"
#include "runtime/runtime_state.hpp"
#include "support/checks.hpp"
#include "support/lazy_backend.hpp"

namespace chorus::test {
namespace {

constexpr const char* adding_source =
    "kernel void add(global uint* a, uint more) { a[get_global_id(0)] += more; }";

TEST(Providers, OpenclAndABackendTakeTurnsOnOneBuffer) {
    const std::vector<std::shared_ptr<Backend>> card{std::make_shared<LazyBackend>("gpu", 0)};
    const Smoother runtime(std::make_shared<detail::RuntimeState>(
        Options{.devices = "cpu/2", .split = Split::always, .cache = false},
        Providers{std::make_shared<BackendProvider>(card), std::make_shared<opencl::OpenclProvider>()}));
    ASSERT_EQ(runtime.devices().size(), 3U);
    const Kernel add = runtime.build(adding_source).kernel("add");
    std::vector<unsigned> expected(Smoother::count);
    std::iota(expected.begin(), expected.end(), 0);
    Buffer<unsigned> now(runtime, expected);
    Buffer<unsigned> next(runtime, now.size());

    for (unsigned round = 0; round < 4; ++round, std::swap(now, next)) {
        runtime.step(now, next);
        add(Smoother::count, next, round);
        const std::vector<unsigned> before = expected;
        for (std::size_t at = 0; at < before.size(); ++at)
            expected[at] = Smoother::smoothed(before.data(), at) + round;
    }
    EXPECT_TRUE(std::ranges::equal(now.read(), expected));
    const std::vector<DeviceWork> work = runtime.work();
    EXPECT_EQ(work[0].work_items, 4 * Smoother::count);
    EXPECT_EQ(work[1].work_items + work[2].work_items, 4 * Smoother::count);
    EXPECT_THAT(add(Smoother::count, next, 0U).wait().notes, Contains(HasSubstr("it runs no OpenCL C")));
    EXPECT_THAT(runtime.step(now, next).wait().notes, Contains(HasSubstr("it runs no C++ functions")));
}

TEST(Providers, OneLaunchSpansTwoOfThem) {
    const auto provider = [] { return std::make_shared<opencl::OpenclProvider>(); };
    const auto state = std::make_shared<detail::RuntimeState>(
        Options{.devices = "cpu", .zero_copy = false, .shares = {1, 1}, .cache = false},
        Providers{provider(), provider()});
    EXPECT_NE(state->devices()[0].traits.memory.pinning_domain,
              state->devices()[1].traits.memory.pinning_domain);
    const Smoother runtime(state);
    const Buffer<unsigned> numbers(runtime, 4096);
    const LaunchReport report = runtime.build(adding_source).kernel("add")(4096, numbers, 7U).wait();
    EXPECT_THAT(numbers.read(), Each(7U));
    for (const DeviceWork& share : report.devices) EXPECT_EQ(share.work_items, 2048U);
}

}  // namespace
}  // namespace chorus::test
