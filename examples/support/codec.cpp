#include "support/codec.hpp"

#include "support/parallel.hpp"

#include <cmath>
#include <numbers>
#include <numeric>

namespace example {
namespace {

using Block = std::array<int, 64>;

Block cosine_waves() {
    Block waves{};
    for (unsigned frequency = 0; frequency < 8; ++frequency) {
        for (unsigned x = 0; x < 8; ++x) {
            const double wave = std::cos((2 * x + 1) * frequency * std::numbers::pi / 16);
            waves[frequency * 8 + x] =
                static_cast<int>(std::lround(4096 * wave / std::sqrt(frequency == 0 ? 8 : 4)));
        }
    }
    return waves;
}

/// Transforms each row, and makes a column of it.
Block transform_rows(const Block& block, bool inverse, int shift) {
    static const Block waves = cosine_waves();
    Block result{};
    for (unsigned index = 0; index < 64; ++index) {
        const unsigned to = index / 8;
        int sum = 1 << (shift - 1);
        for (unsigned from = 0; from < 8; ++from)
            sum += block[index % 8 * 8 + from] * waves[inverse ? from * 8 + to : to * 8 + from];
        result[index] = sum >> shift;
    }
    return result;
}

Score compress_block(std::span<const std::uint8_t> pixels, PlaneSize size, const Quantiser& quantiser,
                     std::span<std::uint8_t> shown, std::size_t left, std::size_t top) {
    const auto width = static_cast<std::size_t>(size.width);
    const auto height = static_cast<std::size_t>(size.height);
    const auto place = [&](std::size_t index) {
        return std::min(top + index / 8, height - 1) * width + std::min(left + index % 8, width - 1);
    };
    Score score;
    Block block{};
    for (std::size_t index = 0; index < 64; ++index) block[index] = pixels[place(index)] - 128;
    block = transform_rows(transform_rows(block, false, 9), false, 12);
    for (std::size_t index = 0; index < 64; ++index) {
        const int level = (std::abs(block[index]) * quantiser.reciprocals[index] + (1 << 19)) >> 20;
        block[index] = (block[index] < 0 ? -level : level) * quantiser.steps[index];
        score.kept += level == 0 ? 0 : 1;
    }
    block = transform_rows(transform_rows(block, true, 9), true, 15);
    for (std::size_t index = 0; index < 64; ++index) {
        if (left + index % 8 >= width || top + index / 8 >= height) continue;
        shown[place(index)] = static_cast<std::uint8_t>(std::clamp(block[index] + 128, 0, 255));
        const int error = shown[place(index)] - pixels[place(index)];
        score.squared_error += static_cast<std::uint64_t>(error * error);
    }
    return score;
}

}  // namespace

Quantiser::Quantiser(int step) {
    for (unsigned index = 0; index < 64; ++index) {
        steps[index] = step * static_cast<int>(8 + index / 8 + index % 8) / 8;
        reciprocals[index] = (1 << 17) / steps[index];
    }
}

Score compress_on_host(std::span<const std::uint8_t> pixels, PlaneSize size, const Quantiser& quantiser,
                       std::span<std::uint8_t> shown) {
    std::vector<Score> scores(size.block_rows());
    on_all_cores(scores.size(), [&](std::size_t row) {
        for (std::size_t column = 0; column < size.block_columns(); ++column)
            scores[row] = scores[row] + compress_block(pixels, size, quantiser, shown, column * 8, row * 8);
    });
    return std::reduce(scores.begin(), scores.end());
}

}  // namespace example
