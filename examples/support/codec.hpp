/// The chain of video.cl, and the same sums done on the host. The benchmarks use them too.
#pragma once

#include <chorus/chorus.hpp>

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace example {

struct PlaneSize {
    int width;
    int height;

    std::size_t pixels() const { return static_cast<std::size_t>(width) * static_cast<std::size_t>(height); }
    std::size_t block_columns() const { return static_cast<std::size_t>(width + 7) / 8; }
    std::size_t block_rows() const { return static_cast<std::size_t>(height + 7) / 8; }
    std::size_t blocks() const { return block_columns() * block_rows(); }
};

struct Score {
    std::uint64_t squared_error = 0;
    std::uint64_t kept = 0;  ///< Coefficients that are not zero.

    Score operator+(const Score& other) const {
        return {squared_error + other.squared_error, kept + other.kept};
    }
    bool operator==(const Score&) const = default;
};

/// Higher frequencies get coarser steps.
struct Quantiser {
    explicit Quantiser(int step);

    std::array<int, 64> steps{};
    std::array<int, 64> reciprocals{};
};

/// One plane's way through a stream.
struct PlaneChain {
    PlaneChain(const chorus::Runtime& runtime, chorus::Stream& stream, const chorus::Program& program,
               PlaneSize size, const Quantiser& quantiser)
        : pixels(stream.input<std::uint8_t>(size.pixels())),
          shown(stream.output<std::uint8_t>(size.pixels())),
          sums(stream.output<Score>(size.block_columns())) {
        const auto levels = stream.scratch<std::int16_t>(size.blocks() * 64);
        const auto scores = stream.scratch<std::uint32_t>(size.blocks() * 2);
        const chorus::Buffer<int> steps(runtime, quantiser.steps);
        const chorus::Buffer<int> reciprocals(runtime, quantiser.reciprocals);
        const chorus::Range blocks(size.block_columns(), size.block_rows());
        const auto eight_rows = chorus::rows(8 * static_cast<std::uint64_t>(size.width));

        stream.launch(program.kernel("quantise"), blocks, pixels, levels, reciprocals, size.width,
                      size.height);
        // The guards at the edges hide that it writes every pixel. Saying so spares clearing them first.
        stream.launch(program.kernel("reconstruct"), blocks, levels, pixels, overwrites(shown, eight_rows),
                      scores, steps, size.width, size.height);
        stream.launch(program.kernel("tally"), size.block_columns(), scores, sums,
                      static_cast<int>(size.block_rows()));
    }

    chorus::Buffer<std::uint8_t> pixels;
    chorus::Buffer<std::uint8_t> shown;
    chorus::Buffer<Score> sums;
};

Score compress_on_host(std::span<const std::uint8_t> pixels, PlaneSize size, const Quantiser& quantiser,
                       std::span<std::uint8_t> shown);

}  // namespace example
