/// The same blur without Chorus: a thread for each queue, each with an equal strip and its halo.
#pragma once

#include "sycl/gaussian.hpp"

#include <future>

namespace example {

class BlurByThreads {
public:
    /// A CPU works on the host's memory if it can and may.
    BlurByThreads(const std::vector<sycl::queue>& queues, const Gaussian& blur, bool zero_copy)
        : blur_(blur) {
        for (const sycl::queue& queue : queues) {
            const auto edge = [&](std::size_t index) { return blur.range()[0] * index / queues.size(); };
            Strip& strip = strips_.emplace_back(Strip{queue, edge(strips_.size()), edge(strips_.size() + 1)});
            if (zero_copy && queue.get_device().is_cpu() &&
                queue.get_device().has(sycl::aspect::usm_system_allocations))
                continue;
            for (auto* memory : {&strip.in, &strip.out})
                memory->reset(sycl::malloc_device<Pixel>(blur.range().size(), queue),
                              [queue](Pixel* start) { sycl::free(start, queue); });
        }
    }

    void operator()(const Pixel* in, Pixel* out) {
        std::vector<std::future<void>> others;
        for (Strip& strip : std::span(strips_).subspan(1))
            others.push_back(std::async(std::launch::async, [&] { run(strip, in, out); }));
        run(strips_.front(), in, out);
        for (std::future<void>& other : others) other.get();
    }

private:
    struct Strip {
        sycl::queue queue;
        std::size_t first;
        std::size_t end;
        std::shared_ptr<Pixel> in{};  ///< These two are null where it works in place.
        std::shared_ptr<Pixel> out{};
    };

    void run(Strip& strip, const Pixel* in, Pixel* out) const {
        const std::size_t width = blur_.range()[1];
        const auto copy_rows = [&](const Pixel* from, Pixel* to, std::size_t first, std::size_t end) {
            strip.queue.copy(from + first * width, to + first * width, (end - first) * width);
        };
        constexpr std::size_t halo = blur_radius;
        if (strip.in)
            copy_rows(in, strip.in.get(), std::max(strip.first, halo) - halo,
                      std::min(strip.end + halo, blur_.range()[0]));
        strip.queue.parallel_for(sycl::range<2>(strip.end - strip.first, width),
                                 [blur = blur_, first = strip.first, from = strip.in ? strip.in.get() : in,
                                  to = strip.out ? strip.out.get() : out](sycl::id<2> at) {
                                     blur({first + at[0], at[1]}, from, to);
                                 });
        if (strip.out) copy_rows(strip.out.get(), out, strip.first, strip.end);
        strip.queue.wait_and_throw();
    }

    Gaussian blur_;
    std::vector<Strip> strips_;
};

}  // namespace example
