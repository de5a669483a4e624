#pragma once

#include <chorus/buffer.hpp>

namespace chorus {

namespace detail {
struct ImageState;
}

/// How one channel of a pixel is stored. Kernels read the `norm` types as floats, from 0 or -1 to 1.
enum class Channel {
    unorm8,
    snorm8,
    uint8,
    int8,
    unorm16,
    snorm16,
    uint16,
    int16,
    float16,
    uint32,
    int32,
    float32
};

/// The argument for an `image2d_t` parameter: a buffer's elements, seen as rows of pixels. It has no bytes of
/// its own, so read and write them through the buffer. Each element has one, two or four channels: R, RG or
/// RGBA.
class CHORUS_API Image {
public:
    template <class Pixel>
    Image(const Buffer<Pixel>& pixels, std::size_t width, std::size_t height, Channel channel)
        : Image(detail::Inside::raw(pixels), width, height, channel) {}

    // Moving copies, so that no handle is ever empty.
    Image(const Image&) = default;
    Image& operator=(const Image&) = default;

private:
    friend struct detail::Inside;
    Image(const detail::RawBuffer& pixels, std::size_t width, std::size_t height, Channel channel);

    std::shared_ptr<const detail::ImageState> state_;
};

/// The argument for a `sampler_t` parameter.
struct Sampler {
    /// What lies outside the image. The last two need normalized coordinates.
    enum class Outside { nearest_pixel, border_colour, repeat, mirror };

    Outside outside = Outside::nearest_pixel;
    bool linear = false;      ///< Blend neighbouring pixels.
    bool normalized = false;  ///< Coordinates run from 0 to 1.
};

}  // namespace chorus
