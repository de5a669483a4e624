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

/// The lines of an array are rows to Chorus, and slices to the program. These two translate.
Pitches pitches_as_meant(const ImageLayout& layout, Pitches given, const Sizes& extent, cl_int otherwise);
Pitches pitches_as_told(const ImageLayout& layout, Pitches pitches);

void add_image_commands(cl_icd_dispatch& table);

}  // namespace chorus::icd
