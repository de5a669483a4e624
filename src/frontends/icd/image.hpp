/// Image regions and pitches. An image is stored as packed pixels in one of the engine's buffers.
#pragma once

#include "frontends/icd/transfers.hpp"

namespace chorus::icd {

/// A region of an image, in bytes.
struct Pixels {
    Part part;
    ImageLayout layout;
    Sizes position;
    Sizes extent;
};

/// Refuses a region that is not all in the image.
Pixels pixels_of(cl_mem image, const std::size_t* origin, const std::size_t* region);

/// The layers of a 1D image array are rows to Chorus, but slices in the OpenCL API. These two convert.
Pitches pitches_from_api(const ImageLayout& layout, Pitches given, const Sizes& extent, cl_int otherwise);
Pitches pitches_to_api(const ImageLayout& layout, Pitches pitches);

void add_image_commands(cl_icd_dispatch& table);

}  // namespace chorus::icd
