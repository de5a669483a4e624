#include "support/checks.hpp"
#include "support/drivers.hpp"

namespace chorus::test {
namespace {

constexpr const char* halving =
    R"(kernel void k(read_only image2d_t from, sampler_t sampler, write_only image2d_t to) {
    const int2 at = (int2)(get_global_id(0), get_global_id(1));
    write_imagef(to, at, read_imagef(from, sampler, convert_float2(2 * at + 1)));
})";

TEST(Images, AreWrittenByRowsAndSampledAnywhere) {
    for (const Runtime* runtime : {&clones(), &in_place()}) {
        const Buffer<float> large(*runtime, counting<float>(128UL * 96));
        const Buffer<float> small(*runtime, 64UL * 48);
        const LaunchReport report =
            kernel_of(*runtime, halving)(Range(64, 48).local(16, 4), Image(large, 128, 96, Channel::float32),
                                         Sampler{.linear = true}, Image(small, 64, 48, Channel::float32))
                .wait();
        EXPECT_GE(devices_used(report), 2U);
        const std::vector<float> found = contents(small);
        for (std::size_t index = 0; index < found.size(); ++index) {
            const std::size_t corner = index / 64 * 256 + index % 64 * 2;
            ASSERT_EQ(found[index], static_cast<float>(corner) + 64.5F) << index;
        }
    }
}

TEST(Images, ScatteredWritesStayWhole) {
    const Kernel kernel =
        kernel_of(clones(), R"(kernel void k(write_only image2d_t to, global const int* rows) {
        write_imageui(to, (int2)(get_global_id(0), rows[get_global_id(0)]), (uint4)(1, 2, 3, 4)); })");
    const Buffer<std::uint32_t> pixels(clones(), 64UL * 64);
    const Buffer<int> rows(clones(), counting<int>(64));
    EXPECT_EQ(devices_used(kernel(Range(64).local(8), Image(pixels, 64, 64, Channel::uint8), rows).wait()),
              1U);
    const std::vector<std::uint32_t> found = contents(pixels);
    for (std::size_t index = 0; index < found.size(); ++index)
        ASSERT_EQ(found[index], index % 65 == 0 ? 0x04030201U : 0) << index;
}

TEST(Images, MistakesAreNamed) {
    const Buffer<float> pixels(clones(), 64);
    const Image image(pixels, 8, 8, Channel::float32);
    const Kernel kernel = kernel_of(clones(), halving);
    EXPECT_ERROR(Image(pixels, 8, 9, Channel::float32), "8x9 pixels");
    EXPECT_ERROR(Image(Buffer<char>(clones(), 64), 8, 8, Channel::float32), "one, two or four");
    EXPECT_ERROR(kernel(Range(4, 4), pixels, Sampler{}, image), "needs a chorus::Image");
    EXPECT_ERROR(kernel(Range(4, 4), image, 0, image), "needs a chorus::Sampler");
    EXPECT_ERROR(kernel(Range(4, 4), image, Sampler{Sampler::Outside::repeat}, image), "normalized");
}

}  // namespace
}  // namespace chorus::test
