/// Chorus against plain SYCL, in turns within one run, with the results checked.
#include "sycl/threads.hpp"

#include <chorus/sycl.hpp>

#include <fmt/core.h>

#include <chrono>

namespace {

using example::Pixel;

struct Times {
    double chorus;
    double plain;
};

double seconds_now() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// Medians over turns of at least 30 ms, after a second of warming up.
Times contest(const std::function<void()>& on_chorus, const std::function<void()>& plain) {
    std::array<std::vector<double>, 2> times;
    for (const double budget : {1, 3}) {
        times = {};
        for (const double end = seconds_now() + budget; seconds_now() < end || times[0].size() < 3;) {
            for (std::size_t side = 0; side < 2; ++side) {
                for (const double turn_end = seconds_now() + 0.03; seconds_now() < turn_end;) {
                    const double start = seconds_now();
                    (side == 0 ? on_chorus : plain)();
                    times.at(side).push_back(seconds_now() - start);
                }
            }
        }
    }
    for (std::vector<double>& list : times) std::ranges::sort(list);
    return {times[0][times[0].size() / 2], times[1][times[1].size() / 2]};
}

/// A picture on a runtime.
struct Blur {
    Blur(const std::vector<sycl::queue>& queues, const chorus::Options& options, int width, int height)
        : picture(example::test_card(width, height)), kernel(width, height), runtime(queues, options) {}

    void launch() const {
        const chorus::Footprint row = chorus::rows(kernel.range()[1]);
        runtime.parallel_for("blur", kernel.range(), reads(in, row.halo(example::blur_radius)),
                             overwrites(out, row), kernel);
    }

    void check(std::span<const Pixel> plain) const {
        const std::vector<Pixel> expected = example::blur_on_host(picture);
        for (const std::span<const Pixel> result : {out.read(), plain})
            example::check_blur(result, expected, picture.width);
    }

    example::Picture picture;
    example::Gaussian kernel;
    chorus::SyclRuntime runtime;
    chorus::Buffer<Pixel> in{runtime, picture.pixels};
    chorus::Buffer<Pixel> out{runtime, in.size()};
};

/// On data that stays on the device.
void one_queue(sycl::queue queue, const chorus::Options& options, int height) {
    const Blur blur({queue}, options, 512, height);
    auto* const in = sycl::malloc_device<Pixel>(blur.in.size(), queue);
    auto* const out = sycl::malloc_device<Pixel>(blur.in.size(), queue);
    queue.copy(blur.picture.pixels.data(), in, blur.in.size());
    for (const int launches : {20, 1}) {
        const Times times = contest(
            [&] {
                for (int launch = 0; launch < launches; ++launch) blur.launch();
                blur.runtime.wait();
            },
            [&] {
                for (int launch = 0; launch < launches; ++launch)
                    queue.parallel_for(blur.kernel.range(),
                                       [=, kernel = blur.kernel](sycl::id<2> at) { kernel(at, in, out); });
                queue.wait_and_throw();
            });
        fmt::print("one queue, kernels of {:.2f} ms, a wait after {}: {:.3f}x the time of plain SYCL\n",
                   1e3 * times.plain / launches, launches == 1 ? "each" : "twenty",
                   times.chorus / times.plain);
    }
    std::vector<Pixel> result(blur.in.size());
    queue.copy(out, result.data(), result.size()).wait();
    for (Pixel* const memory : {in, out}) sycl::free(memory, queue);
    blur.check(result);
}

/// From host memory to host memory.
void against_threads(const std::vector<sycl::queue>& queues, const chorus::Options& options) {
    Blur blur(queues, options, 1920, 1080);
    example::BlurByThreads by_threads(queues, blur.kernel, options.zero_copy);
    std::vector<Pixel> result(blur.in.size());
    const Times times = contest(
        [&] {
            blur.in.edit();
            blur.launch();
            blur.out.read();
        },
        [&] { by_threads(blur.picture.pixels.data(), result.data()); });
    blur.check(result);
    fmt::print("two queues, {}, {:.1f} ms: {:.3f}x the time of two threads\n",
               options.zero_copy ? "a CPU in place" : "memories of their own", 1e3 * times.plain,
               times.chorus / times.plain);
}

void tiny_launches(std::vector<sycl::queue> queues, chorus::Options options) {
    constexpr int launches = 1000;
    constexpr std::size_t count = 128;
    options.shares = {1, 1};
    const chorus::SyclRuntime runtime(queues, options);
    const chorus::Buffer<int> counts(runtime, count);
    const std::array halves{sycl::malloc_device<int>(count / 2, queues[0]),
                            sycl::malloc_device<int>(count / 2, queues[1])};
    for (std::size_t side = 0; side < 2; ++side) queues[side].fill(halves.at(side), 0, count / 2);
    std::array<int, 2> made{};
    const Times times = contest(
        [&] {
            for (int launch = 0; launch < launches; ++launch, ++made[0])
                runtime.parallel_for("count", sycl::range<1>(count), updates(counts, chorus::each()),
                                     [](std::size_t index, int* values) { ++values[index]; });
            runtime.wait();
        },
        [&] {
            for (int launch = 0; launch < launches; ++launch, ++made[1]) {
                for (std::size_t side = 0; side < 2; ++side)
                    queues[side].parallel_for(
                        sycl::range<1>(count / 2),
                        [values = halves.at(side)](sycl::id<1> index) { ++values[index]; });
            }
            for (sycl::queue& queue : queues) queue.wait_and_throw();
        });
    int plain_count = 0;
    queues[1].copy(halves[1], &plain_count, 1).wait();
    for (std::size_t side = 0; side < 2; ++side) sycl::free(halves.at(side), queues[side]);
    if (std::ranges::count(counts.read(), made[0]) != count || plain_count != made[1] ||
        runtime.work()[1].work_items == 0)
        throw std::runtime_error("a count is wrong");
    fmt::print("two queues, tiny launches: {:.1f} us added to the {:.1f} us of plain SYCL on both\n",
               1e6 * (times.chorus - times.plain) / launches, 1e6 * times.plain / launches);
}

}  // namespace

int main(int argc, char** argv) {
    try {
        chorus::Options options = chorus::Options::from_command_line(argc, argv);
        const std::vector<sycl::queue> queues = example::two_queues();
        for (const int height : {64, 512}) one_queue(queues.front(), options, height);
        tiny_launches(queues, options);
        against_threads(queues, options);
        options.zero_copy = false;
        against_threads(queues, options);
    } catch (const std::exception& error) {
        fmt::print(stderr, "chorus-sycl-bench: {}\n", error.what());
        return 1;
    }
}
