/// The state behind an `Image`, and the translation of a `Sampler` to OpenCL's constants.
#pragma once

#include "chorus/image.hpp"
#include "core/image.hpp"

namespace chorus {

struct detail::ImageState {
    detail::RawBuffer pixels;
    ImageLayout layout;
};

/// Throws if the sampler's fields contradict each other.
SamplerState state_of(const Sampler& sampler);

}  // namespace chorus
