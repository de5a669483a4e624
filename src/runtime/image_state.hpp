#pragma once

#include "chorus/image.hpp"
#include "core/image.hpp"

namespace chorus {

struct detail::ImageState {
    detail::RawBuffer pixels;
    ImageLayout layout;
};

/// Throws if its fields contradict each other.
SamplerState state_of(const Sampler& sampler);

}  // namespace chorus
