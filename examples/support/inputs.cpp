#include "support/inputs.hpp"

#include <cmath>
#include <random>

namespace example {

View mandelbrot_view(int width) {
    return {-2.2F, -1.0F, 3.2F / static_cast<float>(width)};
}

std::vector<Sample> curve_samples() {
    constexpr int count = 128;
    std::vector<Sample> samples;
    for (int index = 0; index < count; ++index) {
        const double x = 2.0 * index / (count - 1) - 1;
        samples.push_back({x, 1 / (1 + 4 * x * x)});
    }
    return samples;
}

std::vector<Float4> star_cluster(int bodies) {
    std::minstd_rand random(1);  // NOLINT(cert-msc*): every run is to start alike
    const auto coordinate = [&] { return static_cast<float>(random() % 20001) / 10000 - 1; };
    std::vector<Float4> positions(static_cast<std::size_t>(bodies));
    for (Float4& body : positions)
        body = {coordinate(), coordinate(), coordinate(), 1 / static_cast<float>(bodies)};
    return positions;
}

std::vector<float> hot_plate(int width, int height) {
    std::vector<float> plate;
    plate.reserve(static_cast<std::size_t>(width) * static_cast<std::size_t>(height));
    for (int y = 0; y < height; ++y) {
        for (int x = 0; x < width; ++x) plate.push_back(x % 37 < 9 && y % 29 < 7 ? 100 : 20);
    }
    return plate;
}

std::vector<std::uint8_t> dice_throws(std::size_t count) {
    std::minstd_rand random;  // NOLINT(cert-msc32-c,cert-msc51-cpp): every run is to count the same values
    std::vector<std::uint8_t> values(count);
    for (std::uint8_t& value : values) {
        const auto bits = random();
        value = static_cast<std::uint8_t>(bits % 128 + (bits >> 8U) % 129);
    }
    return values;
}

std::vector<std::uint32_t> count_on_host(std::span<const std::uint8_t> values) {
    std::vector<std::uint32_t> bins(bin_count);
    for (const std::uint8_t value : values) ++bins[value];
    return bins;
}

}  // namespace example
