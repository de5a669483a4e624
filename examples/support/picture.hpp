#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

namespace example {

/// Red, green, blue and alpha: OpenCL's uchar4.
using Pixel = std::array<std::uint8_t, 4>;

/// Sixteen 8K pictures, and a number that an `int` in a kernel can hold.
inline constexpr std::uint64_t most_pixels = std::uint64_t{1} << 29U;

struct Picture {
    int width = 0;
    int height = 0;
    std::vector<Pixel> pixels;
};

/// Reads any kind of PNG as 8-bit RGBA. Throws, naming the file and the cause.
Picture load_png(const std::filesystem::path& file);

/// An older file of that name stays as it was unless the new one is complete.
void save_png(const std::filesystem::path& file, int width, int height, std::span<const Pixel> pixels);

/// Colour ramps under sharp stripes and squares, on which a blur and any seam in it are easy to see.
Picture test_card(int width, int height);

}  // namespace example
