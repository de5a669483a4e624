#pragma once

#include "support/picture.hpp"

#include <span>
#include <vector>

namespace example {

/// RADIUS in blur.cl.
inline constexpr int blur_radius = 4;

/// The weights along one side of the square, which sum to 1.
std::vector<float> gaussian_weights();

/// The same blur by another method: on the host, in doubles, down the columns and then along the rows.
std::vector<Pixel> blur_on_host(const Picture& picture);

/// Throws, naming the first pixel that is off by more than rounding.
void check_blur(std::span<const Pixel> blurred, std::span<const Pixel> expected, int width);

}  // namespace example
