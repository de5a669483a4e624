/// The C++ API on drivers with each maker's habits.
#include "maker_fixture.hpp"
#include "providers/provider.hpp"

namespace chorus::test {
namespace {

using Habits = WithMakers;

TEST_F(Habits, EachCardIsListedOnceAndUnderItsProductsName) {
    std::vector<std::string> names;
    for (const PhysicalDevice& device : enumerate_devices({.cache = false}))
        names.push_back(device.info.name);
    EXPECT_THAT(names, testing::UnorderedElementsAre("Green 0", "Green 1", "Red 0 (gfx1100)",
                                                     "Red 1 (gfx1100)", "Blue 0", "Blue 1", "Integrated",
                                                     "Rust 0", "Rust 1", "Processor"));
}

TEST_F(Habits, SpeedsAreGuessedByTheMakersLanes) {
    for (const auto& [name, lanes] : {std::pair("green 0", 128), {"red 0", 128}, {"blue 0", 8}}) {
        const PhysicalDevice device = enumerate_devices({.devices = name}).front();
        EXPECT_EQ(device.traits.nominal_speed / device.info.compute_units, lanes) << name;
    }
    std::vector<bool> leads;
    for (const PhysicalDevice& device :
         enumerate_devices({.devices = "blue,integrated,processor", .cache = false}))
        leads.push_back(device.is_lead);
    EXPECT_THAT(leads, ElementsAre(true, true, false, false));
}

TEST_F(Habits, AStencilIsRightOnEveryMakersCardsAndNeverUsesAnothersPinnedMemory) {
    constexpr unsigned words = 1 << 19;
    std::vector<unsigned> expected = counting<unsigned>(words);
    for (int step = 0; step < 4; ++step) {
        const std::vector<unsigned> in = expected;
        for (unsigned id = 0; id < words; ++id)
            expected[id] = in[std::max(id, 1U) - 1] * 3 + in[std::min(id + 1, words - 1)];
    }
    for (const char* devices :
         {"green", "red", "blue", "rust", "blue 0,integrated", "integrated,processor"}) {
        const Runtime runtime({.devices = devices, .split = Split::always, .cache = false});
        const Kernel smooth =
            kernel_of(runtime, R"(kernel void k(global const uint* in, global uint* out, uint last) {
            const uint id = get_global_id(0);
            out[id] = in[max(id, 1u) - 1] * 3 + in[min(id + 1, last)];
        })",
                      {"-cl-std=CL3.0"});
        Buffer<unsigned> in(runtime, counting<unsigned>(words));
        Buffer<unsigned> out(runtime, words);
        for (int step = 0; step < 4; ++step, std::swap(in, out))
            EXPECT_EQ(devices_used(smooth(Range(words).local(8), in, out, words - 1).wait()), 2U) << devices;
        EXPECT_EQ(contents(in), expected) << devices;
    }
    for (const char* name : {"Red 0", "Red 1", "Blue 0", "Blue 1", "Integrated"})
        EXPECT_EQ(makers::counts_of(name).slow_copies, 0U) << name;
}

/// Each device gets a band of every row, and the buffers end before their last row does.
TEST_F(Habits, ARectangleMayEndInItsBuffersLastPitch) {
    constexpr std::size_t pitch = 3200;
    constexpr std::size_t count = 8 * pitch - 600;
    const Runtime runtime(
        {.devices = "green", .shares = {1, 1}, .cache = false, .named = {{"provider", "opencl"}}});
    const Kernel twice = kernel_of(runtime, R"(kernel void k(global const int* in, global int* out) {
        for (int row = 0; row < 8; ++row)
            out[row * 3200 + get_global_id(0)] = 2 * in[row * 3200 + get_global_id(0)];
    })");
    const Buffer<int> in(runtime, counting<int>(count));
    const Buffer<int> out(runtime, count);
    EXPECT_EQ(devices_used(twice(Range(2560).local(64), in, out).wait()), 2U);
    const std::vector<int> doubled = contents(out);
    for (std::size_t index = 0; index < count; ++index)
        ASSERT_EQ(doubled[index], index % pitch < 2560 ? 2 * index : 0) << index;
}

TEST_F(Habits, AnIntegratedGpuWorksInPlaceOnWholeCacheLines) {
    const Runtime runtime({.devices = "integrated", .cache = false});
    const Kernel add = kernel_of(runtime, "kernel void k(global int* v) { v[get_global_id(0)] += 1; }");
    for (const std::size_t count : {4096U, 4099U}) {
        const Buffer<int> values(runtime, std::vector(count, 6));
        EXPECT_EQ(add(count, values).wait().devices.at(0).bytes_in > 0, count == 4099);
        EXPECT_THAT(contents(values), Each(7));
    }
}

TEST_F(Habits, ImagesAreWrittenInPartsOnRusticlAndOnAnIntegratedGpu) {
    for (const char* devices : {"rust", "integrated,processor"}) {
        const Runtime runtime({.devices = devices, .split = Split::always, .cache = false});
        const Kernel copy =
            kernel_of(runtime, R"(kernel void k(read_only image2d_t from, write_only image2d_t to) {
            const int2 at = (int2)(get_global_id(0), get_global_id(1));
            write_imageui(to, at, read_imageui(from, at));
        })");
        Buffer<unsigned> from(runtime, 64 * 64);
        const Buffer<unsigned> to(runtime, 64 * 64);
        for (const unsigned first : {0U, 5U}) {
            std::vector<unsigned> pixels(from.size());
            std::iota(pixels.begin(), pixels.end(), first);
            std::ranges::copy(pixels, from.edit().begin());
            const auto image = [](const Buffer<unsigned>& buffer) {
                return Image(buffer, 64, 64, Channel::uint8);
            };
            EXPECT_EQ(devices_used(copy(Range(64, 64).local(8, 8), image(from), image(to)).wait()), 2U);
            EXPECT_EQ(contents(to), pixels) << devices;
        }
    }
}

TEST_F(Habits, AKernelIsBuiltAgainForLargeGroupsOnlyIfTheDriverRefusesThem) {
    const Runtime runtime({.devices = "green 0", .cache = false});
    for (const std::string_view name : {"amount", makers::greedy_word}) {
        const Kernel add = kernel_of(
            runtime,
            fmt::format("kernel void k(global int* v, int {0}) {{ v[get_global_id(0)] += {0}; }}", name));
        const unsigned before = makers::counts_of("Green 0").compilations;
        const Buffer<int> values(runtime, 4096);
        for (int launch = 0; launch < 2; ++launch) add(Range(4096).local(1024), values, 3);
        EXPECT_THAT(contents(values), Each(6));
        EXPECT_EQ(makers::counts_of("Green 0").compilations - before, name == "amount" ? 0U : 1U);
    }
}

TEST_F(Habits, AMacroOfTheDeviceIsAskedForWithoutVariadicMacros) {
    const Runtime runtime({.devices = "green", .split = Split::always, .cache = false});
    const Kernel kernel = kernel_of(
        runtime,
        "#ifdef __NV_CL_C_VERSION\nkernel void k(global int* v) { v[get_global_id(0)] = 4; }\n#endif",
        {"-cl-std=CL1.1"});
    const Buffer<int> values(runtime, 1024);
    EXPECT_EQ(devices_used(kernel(Range(1024).local(16), values).wait()), 2U);
    EXPECT_THAT(contents(values), Each(4));
}

TEST_F(Habits, ADeviceWithOtherMacrosIsLeftOutOnlyOfTheKernelsThatDiffer) {
    const Runtime runtime({.devices = "green,processor", .split = Split::always, .cache = false});
    const Program program = runtime.build(R"(
        #ifdef __NV_CL_C_VERSION
        int value(void) { return 1; }
        #else
        int value(void) { return 2; }
        #endif
        kernel void differs(global int* v) { v[get_global_id(0)] = value(); }
        kernel void same(global int* v) { v[get_global_id(0)] = 1; })",
                                          {"-cl-nv-verbose"});
    for (const auto& [name, devices] : {std::pair("differs", 2U), {"same", 3U}}) {
        const Buffer<int> values(runtime, 4096);
        EXPECT_EQ(devices_used(program.kernel(name)(Range(4096).local(16), values).wait()), devices) << name;
        EXPECT_THAT(contents(values), Each(1));
    }
}

}  // namespace
}  // namespace chorus::test
