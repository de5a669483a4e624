#include "runtime/image_state.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "providers/cl_headers.hpp"
#include "runtime/buffer_state.hpp"

namespace chorus {

Image::Image(const detail::RawBuffer& pixels, std::size_t width, std::size_t height, Channel channel) {
    constexpr std::array<cl_channel_type, 12> types{CL_UNORM_INT8,     CL_SNORM_INT8,   CL_UNSIGNED_INT8,
                                                    CL_SIGNED_INT8,    CL_UNORM_INT16,  CL_SNORM_INT16,
                                                    CL_UNSIGNED_INT16, CL_SIGNED_INT16, CL_HALF_FLOAT,
                                                    CL_UNSIGNED_INT32, CL_SIGNED_INT32, CL_FLOAT};
    const Bytes each = channel < Channel::unorm16 ? 1 : channel < Channel::uint32 ? 2 : 4;
    const Bytes pixel_size = pixels.state().type.size;
    if (pixel_size != each && pixel_size != 2 * each && pixel_size != 4 * each)
        fail("a pixel of {} is not one, two or four channels of {}", format_bytes(pixel_size),
             format_bytes(each));
    if (width == 0 || height == 0 || saturating_multiply(width, height) != pixels.size())
        fail("an image of {}x{} pixels cannot be made of a buffer of {}", width, height, pixels.size());
    const cl_channel_order order = pixel_size == each ? CL_R : pixel_size == 2 * each ? CL_RG : CL_RGBA;
    state_ = std::make_shared<const detail::ImageState>(
        detail::ImageState{pixels,
                           {ImageLayout::Kind::plane,
                            order,
                            types.at(static_cast<std::size_t>(channel)),
                            pixel_size,
                            {width, height, 1}}});
}

SamplerState state_of(const Sampler& sampler) {
    constexpr std::array<cl_addressing_mode, 4> modes{CL_ADDRESS_CLAMP_TO_EDGE, CL_ADDRESS_CLAMP,
                                                      CL_ADDRESS_REPEAT, CL_ADDRESS_MIRRORED_REPEAT};
    if (sampler.outside >= Sampler::Outside::repeat && !sampler.normalized)
        fail("a sampler that repeats needs normalized coordinates");
    const cl_filter_mode filter = sampler.linear ? CL_FILTER_LINEAR : CL_FILTER_NEAREST;
    return {static_cast<cl_bool>(sampler.normalized), modes.at(static_cast<std::size_t>(sampler.outside)),
            filter};
}

}  // namespace chorus
