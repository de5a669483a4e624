#include "support/drivers.hpp"

namespace chorus::test {
namespace {

constexpr std::string_view stream_kernels = R"(
    kernel void change(global const int* now, global const int* before, global int* out, constant int* gain) {
        const int id = get_global_id(0);
        out[id] = (now[id] - before[id]) * gain[0];
    }
    kernel void keep_positive(global const int* in, global int* kept, global uint* count) {
        if (in[get_global_id(0)] > 0) kept[atomic_inc(count)] = in[get_global_id(0)];
    }
    kernel void mirror(read_only image2d_t in, write_only image2d_t out) {
        const int2 at = (int2)(get_global_id(0), get_global_id(1));
        write_imagei(out, at, read_imagei(in, (int2)(get_image_width(in) - 1 - at.x, at.y)));
    })";

DeviceWork total_work(const Runtime& runtime) {
    DeviceWork total;
    for (const DeviceWork& work : runtime.work()) {
        total.bytes_in += work.bytes_in;
        total.bytes_out += work.bytes_out;
    }
    return total;
}

/// In frame n, the first n words rise by 1.
void expect_a_chain_to_work(const Runtime& runtime, const StreamOptions& options) {
    constexpr std::size_t words = 1024;
    const Program program = runtime.build(stream_kernels);
    Stream stream(runtime, options);
    const auto in = stream.input<int>(words);
    const auto change = stream.scratch<int>(words);
    const auto count = stream.output<unsigned>(1);
    const auto kept = stream.output<int>(words, count);
    stream.launch(program.kernel("change"), words, in, stream.previous(in), change,
                  Buffer<int>(runtime, std::array{7}));
    stream.on_host([&](Frame& frame) { frame.edit(change).back() = 7; }, change);
    stream.launch(program.kernel("keep_positive"), words, change, kept, count);

    std::vector<int> level(words);
    std::vector<std::vector<int>> received;
    const StreamReport report = stream.run(
        [&](Frame& frame) {
            for (std::size_t index = 0; index < frame.number(); ++index) ++level[index];
            std::ranges::copy(level, frame.overwrite(in).begin());
            return frame.number() < 20;
        },
        [&](const Frame& frame) { received.emplace_back(frame.read(kept).begin(), frame.read(kept).end()); });
    ASSERT_EQ(report.frames, 20U);
    for (std::size_t number = 0; number < 20; ++number)
        EXPECT_EQ(received[number], std::vector(number + 1, 7));
}

TEST(Stream, AChainSeesThePreviousFrameConstantsAndItsHostStage) {
    for (const Runtime* runtime : {&clones(), &in_place()}) {
        expect_a_chain_to_work(*runtime, {});
        expect_a_chain_to_work(*runtime, {.low_latency = true});
    }
    Options verifying = apart(2);
    verifying.verify = true;
    expect_a_chain_to_work(Runtime(verifying), {});
}

TEST(Stream, OnlyTheInputGoesUpAndOnlyTheUsedBytesComeBack) {
    const Runtime& runtime = clones();
    Stream stream(runtime);
    const auto in = stream.input<int>(1024);
    const auto count = stream.scratch<unsigned>(1);
    const auto kept = stream.output<int>(1024, count);
    stream.launch(runtime.build(stream_kernels).kernel("keep_positive"), 1024, in, kept, count);
    const DeviceWork before = total_work(runtime);
    stream.run(
        [&](Frame& frame) {
            std::ranges::fill(frame.edit(in).first(3), 1);
            return frame.number() < 50;
        },
        [&](const Frame& frame) { EXPECT_THAT(frame.read(kept), ElementsAre(1, 1, 1)); });
    EXPECT_EQ(total_work(runtime).bytes_in - before.bytes_in, 50 * 1024 * sizeof(int));
    EXPECT_EQ(total_work(runtime).bytes_out - before.bytes_out, 50 * 4 * sizeof(int));
}

TEST(Stream, FramesCanBeImages) {
    Stream stream(clones());
    const auto in = stream.input<int>(6);
    const auto out = stream.output<int>(6);
    stream.launch(clones().build(stream_kernels).kernel("mirror"), {3, 2}, Image(in, 3, 2, Channel::int32),
                  Image(out, 3, 2, Channel::int32));
    const StreamReport report = stream.run(
        [&](Frame& frame) {
            std::iota(frame.overwrite(in).begin(), frame.overwrite(in).end(), frame.number());
            return frame.number() < 30;
        },
        [&](const Frame& frame) {
            const auto n = static_cast<int>(frame.number());
            EXPECT_THAT(frame.read(out), ElementsAre(n + 2, n + 1, n, n + 5, n + 4, n + 3));
        });
    EXPECT_EQ(report.frames, 30U);
}

TEST(Stream, AnErrorCarriesItsFrameAndItsCause) {
    Stream stream(clones());
    const auto count = stream.input<int>(1);
    stream.output<float>(4, count);
    const auto source = [&](Frame& frame) {
        frame.edit(count)[0] = static_cast<int>(frame.number());
        return true;
    };
    EXPECT_ERROR(stream.run(source, [](Frame&) {}),
                 "frame 5: an output has room for 4 elements, but its counter says 5");

    stream.on_host([](const Frame& frame) {
        if (frame.number() >= 2) throw std::domain_error("too dark");
    });
    try {
        stream.run(source, [](Frame&) {});
        ADD_FAILURE();
    } catch (const FrameError& error) {
        EXPECT_EQ(error.frame(), 2U);
        EXPECT_THROW(std::rethrow_if_nested(error), std::domain_error);
    }
}

TEST(Stream, WhatWouldTieFramesTogetherIsRefused) {
    const Runtime& runtime = clones();
    const Kernel change = runtime.build(stream_kernels).kernel("change");
    Stream stream(runtime);
    const auto in = stream.input<int>(64);
    const auto before = stream.previous(in);
    const auto out = stream.output<int>(64);
    const Buffer<int> shared(runtime, 64);
    EXPECT_ERROR(stream.launch(change, 64, in, before, shared, shared), "all frames share it");
    EXPECT_ERROR(stream.launch(change, 64, out, before, in, shared), "the next frame reads it");
    EXPECT_ERROR(Stream(runtime).launch(change, 64, in, in, out, shared), "belongs to another stream");
    EXPECT_ERROR(stream.previous(out), "takes one of the stream's inputs");
    EXPECT_ERROR(change(64, in, in, shared, shared), "only Stream::launch takes");
    EXPECT_ERROR(out.read(), "go through a Frame");

    const auto endless = [](Frame&) { return true; };
    EXPECT_ERROR(stream.run(endless, [&](Frame& frame) { frame.edit(in); }), "only the source may change");
    EXPECT_ERROR(stream.run(endless, [&](Frame& frame) { frame.read(shared); }),
                 "not one that the stream has made");
    EXPECT_ERROR(stream.run(endless, [&](Frame&) { stream.input<int>(1); }), "while it runs");
}

}  // namespace
}  // namespace chorus::test
