/// The data that the examples start from. The benchmarks use the same.
#pragma once

#include <array>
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

}  // namespace example
