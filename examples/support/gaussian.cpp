#include "support/gaussian.hpp"

#include "support/parallel.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>

namespace example {
namespace {

/// Colours times alpha, then alpha.
using Weighted = std::array<double, 4>;

std::size_t clamped(std::size_t centre, std::size_t tap, std::size_t size) {
    return std::clamp<std::size_t>(centre + tap, blur_radius, size - 1 + blur_radius) - blur_radius;
}

Pixel to_pixel(const Weighted& sum) {
    if (sum[3] == 0) return {};
    const auto byte = [](double value) { return static_cast<std::uint8_t>(std::lrint(value)); };
    return {byte(sum[0] / sum[3]), byte(sum[1] / sum[3]), byte(sum[2] / sum[3]), byte(sum[3])};
}

}  // namespace

std::vector<float> gaussian_weights() {
    constexpr float sigma = blur_radius / 2.0F;
    std::vector<float> weights;
    for (int offset = -blur_radius; offset <= blur_radius; ++offset) {
        weights.push_back(std::exp(-static_cast<float>(offset * offset) / (2 * sigma * sigma)));
    }
    const float total = std::accumulate(weights.begin(), weights.end(), 0.0F);
    for (float& weight : weights) weight /= total;
    return weights;
}

std::vector<Pixel> blur_on_host(const Picture& picture) {
    const std::vector<float> weights = gaussian_weights();
    const auto width = static_cast<std::size_t>(picture.width);
    const auto height = static_cast<std::size_t>(picture.height);
    std::vector<Pixel> result(picture.pixels.size());

    on_all_cores(height, [&](std::size_t y) {
        std::vector<Weighted> columns(width);
        for (std::size_t tap = 0; tap < weights.size(); ++tap) {
            const Pixel* const row = &picture.pixels[clamped(y, tap, height) * width];
            for (std::size_t x = 0; x < width; ++x) {
                const double weight = double{weights[tap]} * row[x][3];
                for (std::size_t channel = 0; channel < 3; ++channel)
                    columns[x][channel] += weight * row[x][channel];
                columns[x][3] += weight;
            }
        }
        for (std::size_t x = 0; x < width; ++x) {
            Weighted sum{};
            for (std::size_t tap = 0; tap < weights.size(); ++tap) {
                const Weighted& column = columns[clamped(x, tap, width)];
                for (std::size_t channel = 0; channel < 4; ++channel)
                    sum[channel] += weights[tap] * column[channel];
            }
            result[y * width + x] = to_pixel(sum);
        }
    });
    return result;
}

void check_blur(std::span<const Pixel> blurred, std::span<const Pixel> expected, int width) {
    const auto row = static_cast<std::size_t>(width);
    for (std::size_t index = 0; index < expected.size(); ++index) {
        for (std::size_t channel = 0; channel < 4; ++channel) {
            if (std::abs(blurred[index][channel] - expected[index][channel]) <= 1) continue;
            throw std::runtime_error(fmt::format("channel {} of pixel ({}, {}) is {}, and should be {}",
                                                 channel, index % row, index / row, blurred[index][channel],
                                                 expected[index][channel]));
        }
    }
}

}  // namespace example
