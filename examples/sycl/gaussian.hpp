/// The blur of blur.cl, as a SYCL function of one pixel.
#pragma once

#include "support/gaussian.hpp"

#include <sycl/sycl.hpp>

#include <algorithm>

namespace example {

struct Gaussian {
    Gaussian(int columns, int rows) : width(columns), height(rows) {
        std::ranges::copy(gaussian_weights(), weights.begin());
    }

    sycl::range<2> range() const {
        return {static_cast<std::size_t>(height), static_cast<std::size_t>(width)};
    }

    void operator()(sycl::id<2> at, const Pixel* in, Pixel* out) const {
        const auto x = static_cast<int>(at[1]);
        const auto y = static_cast<int>(at[0]);
        std::array<float, 4> sum{};
        for (int dy = -blur_radius; dy <= blur_radius; ++dy) {
            const Pixel* const row = in + sycl::clamp(y + dy, 0, height - 1) * width;
#pragma unroll
            for (int dx = -blur_radius; dx <= blur_radius; ++dx) {
                const auto word = sycl::bit_cast<std::uint32_t>(row[sycl::clamp(x + dx, 0, width - 1)]);
                const auto channel = [&](unsigned index) {
                    return static_cast<float>(static_cast<int>(word >> 8 * index & 255U));
                };
                const float share = channel(3) * weight(dx) * weight(dy);
                sum = {sum[0] + share * channel(0), sum[1] + share * channel(1), sum[2] + share * channel(2),
                       sum[3] + share};
            }
        }
        const float scale = sum[3] > 0 ? 1 / sum[3] : 0;
        const auto rounded = [](float value) {
            // NOLINTNEXTLINE(bugprone-incorrect-roundings): it is never negative, and blur.cl rounds alike
            return static_cast<std::uint8_t>(sycl::min(static_cast<int>(value + 0.5F), 255));
        };
        out[y * width + x] = {rounded(sum[0] * scale), rounded(sum[1] * scale), rounded(sum[2] * scale),
                              rounded(sum[3])};
    }

    float weight(int distance) const { return *(weights.begin() + blur_radius + distance); }

    int width;
    int height;
    std::array<float, 2 * blur_radius + 1> weights{};
};

/// A queue with a context of its own for the first card and for the CPU. With one device, two for that.
inline std::vector<sycl::queue> two_queues() {
    std::vector<sycl::device> devices;
    for (const auto type : {sycl::info::device_type::gpu, sycl::info::device_type::cpu}) {
        if (const auto found = sycl::device::get_devices(type); !found.empty())
            devices.push_back(found.front());
    }
    if (devices.empty()) throw std::runtime_error("SYCL finds no device");
    const auto queue_for = [](const sycl::device& device) {
        return sycl::queue(sycl::context(device), device, sycl::property::queue::in_order());
    };
    return {queue_for(devices.front()), queue_for(devices.back())};
}

}  // namespace example
