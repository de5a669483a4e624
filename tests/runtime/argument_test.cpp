#include "support/drivers.hpp"

namespace chorus::test {
namespace {

class ArgumentErrors : public testing::Test {
protected:
    const Kernel scale = kernel_of(clones(),
                                   "kernel void k(global float* values, float factor, uint count, local "
                                   "float* scratch) { values[get_global_id(0)] *= factor; }");
    const Buffer<float> values{clones(), counting<float>(64)};
    const detail::LocalMemory scratch = local<float>(4);

    void TearDown() override { EXPECT_EQ(contents(values), counting<float>(64)); }
};

TEST_F(ArgumentErrors, AWrongCountNamesWhatIsMissing) {
    EXPECT_ERROR(scale(64, values, 2.0F),
                 "cannot launch k: it takes 4 arguments (values, factor, count, scratch), but was given 2: "
                 "argument 3 (uint count) is missing");
    EXPECT_ERROR(scale(64, values, 2.0F, 1, scratch, 5), "argument 5 is one too many");
}

TEST_F(ArgumentErrors, AWrongTypeNamesTheArgument) {
    EXPECT_ERROR(scale(64, values, 2.0, 1, scratch), "argument 2 (float factor) was given double");
    EXPECT_ERROR(scale(64, values, 2, 1, scratch), "argument 2 (float factor) was given int");
    EXPECT_ERROR(scale(64, values, 2.0F, std::size_t{1}, scratch), "argument 3 (uint count) was given ulong");
    EXPECT_ERROR(scale(64, Buffer<int>(clones(), 64), 2.0F, 1, scratch),
                 "argument 1 (global float* values) was given a buffer of int");
    EXPECT_ERROR(scale(64, std::int64_t{0}, 2.0F, 1, scratch), "needs a chorus::Buffer");
    EXPECT_ERROR(scale(64, values, 2.0F, 1, values),
                 "argument 4 (local float* scratch) needs chorus::local<T>(count)");
    EXPECT_ERROR(scale(64, Buffer<float>(in_place(), 64), 2.0F, 1, scratch),
                 "argument 1 is a buffer of another runtime");
}

TEST_F(ArgumentErrors, ASignIsCheckedOnEveryCall) {
    scale(64, values, 1.0F, 1, scratch);
    EXPECT_ERROR(scale(64, values, 2.0F, -1, scratch), "argument 3 (uint count) cannot hold the int");
}

TEST_F(ArgumentErrors, WhatNoDeviceCanRunIsRefusedWithTheSizes) {
    EXPECT_ERROR(scale(Range(1 << 20).local(1 << 20), values, 2.0F, 1, scratch),
                 "the local size 1048576 is beyond the device's");
    EXPECT_ERROR(scale(64, values, 2.0F, 1, local<float>(1U << 28U)), "a group needs 1 GiB of local memory");
    EXPECT_ERROR(scale(64, updates(values, tile()), 2.0F, 1, scratch), "the range needs a local size");
    EXPECT_ERROR(scale({1LL << 40U, 1LL << 40U}, values, 2.0F, 1, scratch), "over the limit of 2^62");
    EXPECT_ERROR(Range(-1), "negative");
}

TEST(Arguments, ABufferThatTakesThePlaceOfOneThatHasGoneIsTheOneUsed) {
    const Kernel add =
        kernel_of(clones(), "kernel void k(global int* v, int n) { v[get_global_id(0)] += n; }");
    for (int round = 0; round < 40; ++round) {
        const Buffer<int> values(clones(), std::vector<int>(std::size_t{256} << (round % 3), round));
        add(256, values, round / 2);
        add(256, values, round / 2);
        EXPECT_THAT(std::vector(values.read().begin(), values.read().begin() + 256),
                    Each(round + round / 2 * 2));
    }
}

TEST(Arguments, VectorsAndConstantsArrive) {
    using Float4 = std::array<float, 4>;
    const Kernel kernel =
        kernel_of(clones(),
                  "kernel void k(global float4* out, float4 shift, constant char* table, short step) {"
                  " out[get_global_id(0)] = shift + table[get_global_id(0) % 2] * step; }");
    const Buffer<Float4> out(clones(), 512);
    const Buffer<std::int8_t> table(clones(), std::vector<std::int8_t>{1, -1});
    EXPECT_GT(devices_used(
                  kernel(512, overwrites(out, each()), Float4{1, 2, 3, 4}, table, std::int16_t{10}).wait()),
              1U);
    EXPECT_EQ(out.read()[0], (Float4{11, 12, 13, 14}));
    EXPECT_EQ(out.read()[511], (Float4{-9, -8, -7, -6}));
}

}  // namespace
}  // namespace chorus::test
