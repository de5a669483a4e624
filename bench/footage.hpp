#pragma once

#include "contest.hpp"
#include "support/codec.hpp"

#include <set>

namespace chorus::bench {

/// The frames of the `frames` job, and what each must come out as.
///
/// No core writes whole frames as fast as a card's link takes them. So, like a capture card's, this source
/// costs the host next to nothing: it paints the picture once into each buffer that it meets, and after that
/// changes one block a frame.
class Footage {
public:
    Footage(example::PlaneSize plane, std::uint64_t frames);

    void stamp(std::uint64_t number, std::span<std::uint8_t> pixels) const;
    bool has_right_score(std::uint64_t number, std::span<const example::Score> sums) const;
    bool has_right_pixels(std::uint64_t number, std::span<const std::uint8_t> shown) const;

    const example::PlaneSize size;
    const std::uint64_t length;
    const example::Quantiser quantiser{12};
    std::vector<std::uint8_t> picture;

private:
    struct Stamp {
        std::array<std::uint8_t, 64> pixels;
        std::array<std::uint8_t, 64> shown;
        example::Score score;  ///< Of the whole frame.
    };

    std::vector<std::uint8_t> shown_;
    std::vector<Stamp> stamps_;
};

/// A way to compress the footage. Its result has a 1 for each frame that came out right and in its turn.
/// Timed runs look at the scores, and the one after `result` was asked for at every pixel too.
class FootageContestant : public Contestant {
public:
    std::span<std::byte> result() final {
        thorough_ = true;
        return verdicts_;
    }

protected:
    explicit FootageContestant(const Footage& footage) : footage_(footage), verdicts_(footage.length) {}

    void produce(std::uint64_t number, std::span<std::uint8_t> pixels);
    void consume(std::span<const std::uint8_t> shown, std::span<const example::Score> sums);

    const Footage& footage_;

private:
    std::set<const std::uint8_t*> painted_;
    std::vector<std::byte> verdicts_;
    std::uint64_t consumed_ = 0;
    bool thorough_ = false;
};

}  // namespace chorus::bench
