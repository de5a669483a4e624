#include "client.hpp"

namespace chorus::client {
namespace {

class Images : public Client {
protected:
    static constexpr std::size_t side = 64;

    static const cl::Program& program() {
        static const cl::Program program = built(R"(
            kernel void shift(read_only image2d_t from, sampler_t sampler, write_only image2d_t to) {
                const int2 at = (int2)(get_global_id(0), get_global_id(1));
                write_imagei(to, at, read_imagei(from, sampler, at + (int2)(0, 1)));
            }
            kernel void mark(write_only image1d_array_t lines) { write_imagei(lines, (int2)(1, get_global_id(0)), -1); }
            kernel void columns(read_only image2d_array_t from, write_only image2d_array_t to) {
                const int x = get_global_id(0), layer = get_global_id(1);
                for (int y = 0, sum = 0; y < get_image_height(from); ++y)
                    write_imagei(to, (int4)(x, y, layer, 0), sum += read_imagei(from, (int4)(x, y, layer, 0)).x);
            }
            kernel void sum(read_only image3d_t volume, read_only image1d_array_t lines,
                            read_only image1d_buffer_t line, global int* sums) {
                const int i = get_global_id(0);
                sums[i] = read_imagei(volume, (int4)(i % 16, i / 16 % 16, i / 256, 0)).x +
                          read_imagei(lines, (int2)(i % 64, i / 64)).x + read_imagei(line, i).x;
            })");
        return program;
    }

    void shift(const cl::Image2D& from, const cl::Image2D& to, std::size_t width = side) const {
        const cl::Sampler edge(context, CL_FALSE, CL_ADDRESS_CLAMP_TO_EDGE, CL_FILTER_NEAREST);
        queue.enqueueNDRangeKernel(kernel(program(), "shift", from, edge, to), cl::NullRange, {width, side},
                                   {8, 4});
    }

    Ints pixels(const cl::Image2D& image) const {
        Ints values(count);
        queue.enqueueReadImage(image, CL_TRUE, Triple{}, Triple{side, side, 1}, 0, 0, values.data());
        return values;
    }

    const cl::ImageFormat format{CL_R, CL_SIGNED_INT32};
};

TEST_F(Images, KernelsPassThemBackAndForth) {
    Ints start = counting(count);
    const std::array images{cl::Image2D(context, CL_MEM_COPY_HOST_PTR, format, side, side, 0, start.data()),
                            cl::Image2D(context, 0, format, side, side)};
    for (std::size_t step = 0; step < 6; ++step) shift(images[step % 2], images[1 - step % 2]);
    const Ints found = pixels(images[0]);
    for (std::size_t index = 0; index < count; ++index)
        ASSERT_EQ(found[index], std::min(index / side + 6, side - 1) * side + index % side) << index;
}

/// Under a memory limit, only an inspection shows that no card can take this launch.
TEST_F(Images, ALargeOneIsReadWhereATableSays) {
    constexpr std::size_t large = 512;
    const cl::Program gather = built(R"(
        kernel void gather(read_only image2d_t from, global const int* rows, global int* found) {
            const int row = rows[get_global_id(0)];
            found[row] = read_imagei(from, (int2)(3, row % 512)).x;
        })");
    Ints values = counting(large * large);
    Ints rows(count);
    Ints expected(count);
    for (std::size_t index = 0; index < count; ++index) {
        rows[index] = static_cast<int>(index * 37 % count);
        expected[index] = static_cast<int>(index % large * large + 3);
    }
    const cl::Image2D image(context, CL_MEM_COPY_HOST_PTR, format, large, large, 0, values.data());
    const cl::Buffer table(context, rows.begin(), rows.end(), true);
    const cl::Buffer results(context, 0, count * sizeof(int));
    queue.enqueueNDRangeKernel(kernel(gather, "gather", image, table, results), cl::NullRange, {count}, {64});
    Ints found(count);
    cl::copy(queue, results, found.begin(), found.end());
    EXPECT_EQ(found, expected);
}

/// Each group spans all rows, so under a memory limit no card can take this launch. Its barrier lets a CPU
/// take it.
TEST_F(Images, ALargeOneIsFlippedByGroupsThatEachHoldAColumn) {
    constexpr std::size_t width = 1024;
    constexpr std::size_t height = 128;
    const cl::Program program = built(R"(
        kernel void flip(read_only image2d_t from, write_only image2d_t to) {
            local int column[128];
            const int2 at = (int2)(get_global_id(0), get_local_id(1));
            column[at.y] = read_imagei(from, at).x;
            barrier(CLK_LOCAL_MEM_FENCE);
            write_imagei(to, at, column[127 - at.y]);
        })");
    Ints values = counting(width * height);
    const cl::Image2D from(context, CL_MEM_COPY_HOST_PTR, format, width, height, 0, values.data());
    const cl::Image2D to(context, 0, format, width, height);
    queue.enqueueNDRangeKernel(kernel(program, "flip", from, to), cl::NullRange, {width, height},
                               {1, height});
    queue.enqueueReadImage(to, CL_TRUE, Triple{}, Triple{width, height, 1}, 0, 0, values.data());
    for (std::size_t index = 0; index < values.size(); ++index)
        ASSERT_EQ(values[index], (height - 1 - index / width) * width + index % width) << index;
}

TEST_F(Images, UnwrittenPixelsAndTheProgramsPaddingStay) {
    constexpr std::size_t pitch = side + 3;
    Ints memory(pitch * side, 7);
    const cl::Image2D lent(context, CL_MEM_USE_HOST_PTR, format, side, side, pitch * sizeof(int),
                           memory.data());
    const cl::Image2D nines(context, 0, format, side, side);
    queue.enqueueFillImage(nines, cl_int4{{9, 0, 0, 0}}, Triple{}, Triple{side, side, 1});
    shift(nines, lent, 8);
    std::size_t row_pitch = 0;
    void* const mapped = queue.enqueueMapImage(lent, CL_TRUE, CL_MAP_WRITE, Triple{}, Triple{side, side, 1},
                                               &row_pitch, nullptr);
    EXPECT_EQ(mapped, memory.data());
    EXPECT_EQ(row_pitch, pitch * sizeof(int));
    for (std::size_t index = 0; index < memory.size(); ++index)
        ASSERT_EQ(memory[index], index % pitch < 8 ? 9 : 7) << index;
    memory[pitch] = 1;
    queue.enqueueUnmapMemObject(lent, mapped);
    shift(lent, nines);
    EXPECT_EQ(pixels(nines)[0], 1);
}

TEST_F(Images, LentMemoryIsFreeOnceTheImageHasGone) {
    Ints memory(count, 7);
    const cl::Image2D copy(context, 0, format, side, side);
    {
        const cl::Image2D lent(context, CL_MEM_USE_HOST_PTR, format, side, side, 0, memory.data());
        shift(copy, lent);
        std::size_t pitch = 0;
        queue.enqueueUnmapMemObject(lent, queue.enqueueMapImage(lent, CL_FALSE, CL_MAP_WRITE, Triple{},
                                                                Triple{side, side, 1}, &pitch, nullptr));
    }
    EXPECT_EQ(memory, Ints(count, 0));
}

TEST_F(Images, AnArrayIsCutAcrossItsRowsOrItsLayers) {
    for (const std::size_t layers : {2U, 16U}) {
        const Triple size{count / layers / 4, 4, layers};
        const cl::Image2DArray from(context, 0, format, layers, size[0], size[1], 0, 0);
        const cl::Image2DArray to(context, 0, format, layers, size[0], size[1], 0, 0);
        Ints values = counting(count);
        queue.enqueueWriteImage(from, CL_TRUE, Triple{}, size, 0, 0, values.data());
        queue.enqueueNDRangeKernel(kernel(program(), "columns", from, to), cl::NullRange, {size[0], layers},
                                   {8, 2});
        Ints found(count);
        queue.enqueueReadImage(to, CL_TRUE, Triple{}, size, 0, 0, found.data());
        for (std::size_t index = 0; index < count; ++index)
            values[index] += index / size[0] % 4 == 0 ? 0 : values[index - size[0]];
        EXPECT_EQ(found, values) << layers;
    }
}

TEST_F(Images, EveryKindIsReadAndOneOnABufferFollowsIt) {
    const cl::Buffer values = buffer_of(counting(count));
    const cl::Image3D volume(context, 0, format, 16, 16, 16);
    const cl::Image1DArray lines(context, 0, format, side, side, 0);
    const cl::Image1DBuffer line(context, 0, format, count, values);
    queue.enqueueCopyBufferToImage(values, volume, 0, Triple{}, Triple{16, 16, 16});
    queue.enqueueCopyBufferToImage(values, lines, 0, Triple{}, Triple{side, side, 1});
    const cl::Buffer sums(context, 0, bytes);
    for (int round = 0; round < 3; ++round) {
        queue.enqueueNDRangeKernel(kernel(program(), "sum", volume, lines, line, sums), cl::NullRange, count,
                                   16);
        const Ints found = contents(sums);
        for (std::size_t index = 0; index < count; ++index)
            ASSERT_EQ(found[index], 3 * static_cast<int>(index) + round) << index;
        add(values, 1);
    }
    queue.enqueueNDRangeKernel(kernel(program(), "mark", lines), cl::NullRange, side);
    queue.enqueueCopyImageToBuffer(lines, sums, Triple{}, Triple{side, side, 1}, 0);
    const Ints marked = contents(sums);
    for (std::size_t index = 0; index < count; ++index)
        ASSERT_EQ(marked[index], index % side == 1 ? -1 : static_cast<int>(index)) << index;
    EXPECT_EQ(status_of([&] { kernel(program(), "sum", line); }), CL_INVALID_ARG_VALUE);
}

TEST_F(Images, AFilterBlendsTheBorderInOnlyAtTheEndsOfALine) {
    const cl::Program filter = built(R"(
        constant sampler_t bordered = CLK_FILTER_LINEAR | CLK_ADDRESS_CLAMP;
        kernel void k(read_only image1d_t line, global int* out) {
            out[get_global_id(0)] = convert_int_rte(read_imagef(line, bordered, (float)get_global_id(0)).x);
        })");
    std::vector pixels(4 * side, 8.0F);
    const cl::Image1D line(context, CL_MEM_COPY_HOST_PTR, {CL_RGBA, CL_FLOAT}, side, pixels.data());
    const cl::Buffer out = buffer_of(Ints(side));
    queue.enqueueNDRangeKernel(kernel(filter, "k", line, out), cl::NullRange, side, 16);
    Ints expected(side, 8);
    expected.front() = 4;
    EXPECT_EQ(contents(out), expected);
}

TEST_F(Images, AFillRoundsAndSaturatesAsAKernelWould) {
    const auto filled = [&](cl_channel_order order, cl_channel_type type, auto colour) {
        const cl::Image2D image(context, 0, {order, type}, 2, 2);
        queue.enqueueFillImage(image, colour, Triple{}, Triple{2, 2, 1});
        std::uint64_t pixel = 0;
        queue.enqueueReadImage(image, CL_TRUE, Triple{1, 1, 0}, Triple{1, 1, 1}, 0, 0, &pixel);
        return pixel;
    };
    EXPECT_EQ(filled(CL_BGRA, CL_UNORM_INT8, cl_float4{{2, 0.5F, -1, 0.25F}}), 0x40FF8000);
    EXPECT_EQ(filled(CL_RGBA, CL_HALF_FLOAT, cl_float4{{1, -2, 0, 0.5F}}), 0x38000000C0003C00);
    EXPECT_EQ(filled(CL_RGBA, CL_SIGNED_INT8, cl_int4{{-300, 300, -1, 5}}), 0x05FF7F80);
}

}  // namespace
}  // namespace chorus::client
