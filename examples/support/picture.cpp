#include "support/picture.hpp"

#include <fmt/core.h>
#include <png.h>
#include <unistd.h>

#include <stdexcept>

namespace example {
namespace {

struct PngImage : png_image {
    PngImage() : png_image{} { version = PNG_IMAGE_VERSION; }
    PngImage(const PngImage&) = delete;
    PngImage& operator=(const PngImage&) = delete;
    ~PngImage() { png_image_free(this); }
};

}  // namespace

Picture load_png(const std::filesystem::path& file) {
    const auto failure = [&](std::string_view cause) {
        if (cause == "Read Error")
            cause = std::filesystem::is_directory(file) ? "it is a folder" : "it is cut off";
        return std::runtime_error(fmt::format("cannot read {} as a PNG: {}", file.string(), cause));
    };
    PngImage image;
    if (png_image_begin_read_from_file(&image, file.c_str()) == 0) throw failure(image.message);
    const std::uint64_t count = std::uint64_t{image.width} * image.height;
    if (count > most_pixels) {
        throw failure(
            fmt::format("{}x{} is over the limit of {} pixels", image.width, image.height, most_pixels));
    }
    image.format = PNG_FORMAT_RGBA;
    image.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;  // as viewers assume; libpng would take such a file as linear

    Picture picture{static_cast<int>(image.width), static_cast<int>(image.height), std::vector<Pixel>(count)};
    if (png_image_finish_read(&image, nullptr, picture.pixels.data(), 0, nullptr) == 0)
        throw failure(image.message);
    return picture;
}

void save_png(const std::filesystem::path& file, int width, int height, std::span<const Pixel> pixels) {
    namespace fs = std::filesystem;
    const auto failure = [&](std::string_view cause) {
        return std::runtime_error(fmt::format("cannot write {}: {}", file.string(), cause));
    };
    std::error_code error;
    const fs::path target = fs::is_symlink(file, error) ? fs::weakly_canonical(file) : file;
    // Renaming over a device or a pipe would replace it.
    if (fs::exists(target, error) && !fs::is_regular_file(target, error))
        throw failure("it is not a regular file");

    PngImage image;
    image.width = static_cast<png_uint_32>(width);
    image.height = static_cast<png_uint_32>(height);
    image.format = PNG_FORMAT_RGBA;
    image.flags = PNG_IMAGE_FLAG_FAST;
    const std::string draft = fmt::format("{}.{}.part", target.string(), ::getpid());
    if (png_image_write_to_file(&image, draft.c_str(), 0, pixels.data(), 0, nullptr) == 0)
        throw failure(image.message);
    fs::rename(draft, target, error);
    if (!error) return;
    const std::string cause = error.message();
    fs::remove(draft, error);
    throw failure(cause);
}

Picture test_card(int width, int height) {
    Picture picture{width, height, {}};
    picture.pixels.reserve(static_cast<std::size_t>(width) * static_cast<std::size_t>(height));
    const auto byte = [](std::int64_t value) { return static_cast<std::uint8_t>(value); };
    for (std::int64_t y = 0; y < height; ++y) {
        for (std::int64_t x = 0; x < width; ++x) {
            const bool stripe = (x + y) % 23 < 3;
            const bool square = (x / 64 + y / 64) % 2 == 0;
            picture.pixels.push_back(
                stripe ? Pixel{255, 255, 255, 255}
                       : Pixel{byte(255 * x / width), byte(255 * y / height), byte(square ? 220 : 30), 255});
        }
    }
    return picture;
}

}  // namespace example
