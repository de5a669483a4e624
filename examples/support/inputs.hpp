/// The data that the examples start from. The benchmarks use the same.
#pragma once

#include <chorus/launch.hpp>

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace example {

/// OpenCL's float4.
using Float4 = std::array<float, 4>;

/// `View` in mandelbrot.cl: the top left corner, and the size of a pixel.
struct View {
    float left;
    float top;
    float step;
};

/// All of the set and some room below, so that the rows differ widely in cost.
View mandelbrot_view(int width);

/// `Sample` in genetic.cl.
struct Sample {
    double x;
    double y;
};

/// GENES in genetic.cl: a polynomial's coefficients, the highest power first.
using Genome = std::array<double, 8>;

/// Points on the curve that the population is to fit.
std::vector<Sample> curve_samples();

/// Positions, with the mass in the fourth place. The masses sum to 1.
std::vector<Float4> star_cluster(int bodies);

/// A cold plate with a grid of hot spots.
std::vector<float> hot_plate(int width, int height);

/// BINS in histogram.cl, and its argument `per_item`.
inline constexpr std::size_t bin_count = 256;
inline constexpr int values_per_item = 256;

/// Sums of two large dice, so that some bins fill faster than others.
std::vector<std::uint8_t> dice_throws(std::size_t count);
std::vector<std::uint32_t> count_on_host(std::span<const std::uint8_t> values);

/// Enough whole groups for so many values.
inline chorus::Range histogram_range(std::size_t count) {
    constexpr std::size_t group = 256;
    constexpr std::size_t per_group = group * values_per_item;
    return chorus::Range((count + per_group - 1) / per_group * group).local(group);
}

}  // namespace example
