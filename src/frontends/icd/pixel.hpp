/// Pixel sizes and encodings of the image formats, so that the host can lay out and fill images.
#pragma once

#include "core/image.hpp"
#include "frontends/icd/entry.hpp"

namespace chorus::icd {

/// Zero for a format that the specification does not define, or that Chorus does not know.
Bytes pixel_size(const cl_image_format& format);

/// Encodes a colour of four floats or four integers as a kernel would store it.
std::vector<std::byte> encode_pixel(const ImageLayout& layout, const void* colour);

}  // namespace chorus::icd
