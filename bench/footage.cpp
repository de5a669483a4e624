#include "footage.hpp"

#include "base/error.hpp"
#include "support/picture.hpp"

#include <algorithm>
#include <numeric>

namespace chorus::bench {

Footage::Footage(example::PlaneSize plane, std::uint64_t frames)
    : size(plane), length(frames), shown_(plane.pixels()) {
    if (size.width < 8 || size.height < 8) fail("a frame needs at least 8x8 pixels");
    for (const example::Pixel& pixel : example::test_card(size.width, size.height).pixels)
        picture.push_back(pixel[1]);

    constexpr unsigned distinct_frames = 127;
    for (unsigned number = 0; number < distinct_frames; ++number) {
        Stamp& made = stamps_.emplace_back();
        for (unsigned index = 0; index < 64; ++index)
            made.pixels[index] = static_cast<std::uint8_t>((number + 1) * (index + 1));
        made.score = example::compress_on_host(made.pixels, {8, 8}, quantiser, made.shown);
    }
    stamp(0, picture);
    const example::Score all = example::compress_on_host(picture, size, quantiser, shown_);
    const example::Score rest{all.squared_error - stamps_[0].score.squared_error,
                              all.kept - stamps_[0].score.kept};
    for (Stamp& made : stamps_) made.score = made.score + rest;
}

void Footage::stamp(std::uint64_t number, std::span<std::uint8_t> pixels) const {
    for (std::size_t row = 0; row < 8; ++row)
        std::copy_n(&stamps_[number % stamps_.size()].pixels[8 * row], 8,
                    &pixels[row * static_cast<std::size_t>(size.width)]);
}

bool Footage::has_right_score(std::uint64_t number, std::span<const example::Score> sums) const {
    return std::reduce(sums.begin(), sums.end()) == stamps_[number % stamps_.size()].score;
}

bool Footage::has_right_pixels(std::uint64_t number, std::span<const std::uint8_t> shown) const {
    const auto width = static_cast<std::size_t>(size.width);
    const std::span<const std::uint8_t> corner = stamps_[number % stamps_.size()].shown;
    for (std::size_t row = 0; row < 8; ++row) {
        const std::size_t rest = row < 7 ? width - 8 : shown.size() - row * width - 8;
        if (!std::ranges::equal(shown.subspan(row * width, 8), corner.subspan(8 * row, 8)) ||
            !std::ranges::equal(shown.subspan(row * width + 8, rest),
                                std::span(shown_).subspan(row * width + 8, rest)))
            return false;
    }
    return true;
}

void FootageContestant::produce(std::uint64_t number, std::span<std::uint8_t> pixels) {
    if (painted_.insert(pixels.data()).second) std::ranges::copy(footage_.picture, pixels.begin());
    footage_.stamp(number, pixels);
}

void FootageContestant::consume(std::span<const std::uint8_t> shown, std::span<const example::Score> sums) {
    const std::uint64_t number = consumed_++ % footage_.length;
    const bool right =
        footage_.has_right_score(number, sums) && (!thorough_ || footage_.has_right_pixels(number, shown));
    verdicts_[number] = right ? std::byte{1} : std::byte{0};
    thorough_ = thorough_ && number + 1 < footage_.length;
}

}  // namespace chorus::bench
