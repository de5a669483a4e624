#include "frontends/icd/pixel.hpp"

#include <CL/cl_half.h>
#include <bit>
#include <cmath>

namespace chorus::icd {
namespace {

/// Which components of a colour are stored, in order. Empty for an unknown order.
std::string_view stored_components(cl_channel_order order) {
    switch (order) {
        case CL_R:
        case CL_INTENSITY:
        case CL_LUMINANCE:
            return "r";
        case CL_A:
            return "a";
        case CL_RG:
            return "rg";
        case CL_RA:
            return "ra";
        case CL_RGBA:
            return "rgba";
        case CL_BGRA:
            return "bgra";
        case CL_ARGB:
            return "argb";
        case CL_ABGR:
            return "abgr";
        default:
            return {};
    }
}

Bytes channel_size(cl_channel_type type) {
    switch (type) {
        case CL_SNORM_INT8:
        case CL_UNORM_INT8:
        case CL_SIGNED_INT8:
        case CL_UNSIGNED_INT8:
            return 1;
        case CL_SNORM_INT16:
        case CL_UNORM_INT16:
        case CL_SIGNED_INT16:
        case CL_UNSIGNED_INT16:
        case CL_HALF_FLOAT:
            return 2;
        case CL_SIGNED_INT32:
        case CL_UNSIGNED_INT32:
        case CL_FLOAT:
            return 4;
        default:
            return 0;
    }
}

/// The bits of red, green and blue in a type that packs them into one integer. Zeros for any other.
std::array<unsigned, 3> packed_bits(cl_channel_type type) {
    if (type == CL_UNORM_SHORT_565) return {5, 6, 5};
    if (type == CL_UNORM_SHORT_555) return {5, 5, 5};
    if (type == CL_UNORM_INT_101010) return {10, 10, 10};
    return {};
}

std::int64_t normalized(std::uint32_t component, std::int64_t least, std::int64_t most, std::int64_t one) {
    const float scaled = std::bit_cast<float>(component) * static_cast<float>(one);
    if (std::isnan(scaled)) return 0;
    return std::llrint(std::clamp(scaled, static_cast<float>(least), static_cast<float>(most)));
}

std::int64_t encode_channel(cl_channel_type type, std::uint32_t component) {
    const std::int64_t most_unsigned = (std::int64_t{1} << (8 * channel_size(type))) - 1;
    const std::int64_t most_signed = most_unsigned / 2;
    switch (type) {
        case CL_SNORM_INT8:
        case CL_SNORM_INT16:
            return normalized(component, -most_signed - 1, most_signed, most_signed);
        case CL_UNORM_INT8:
        case CL_UNORM_INT16:
            return normalized(component, 0, most_unsigned, most_unsigned);
        case CL_SIGNED_INT8:
        case CL_SIGNED_INT16:
            return std::clamp<std::int64_t>(std::bit_cast<std::int32_t>(component), -most_signed - 1,
                                            most_signed);
        case CL_HALF_FLOAT:
            return cl_half_from_float(std::bit_cast<float>(component), CL_HALF_RTE);
        default:
            return std::min<std::int64_t>(component, most_unsigned);
    }
}

}  // namespace

Bytes pixel_size(const cl_image_format& format) {
    const cl_channel_order order = format.image_channel_order;
    const cl_channel_type type = format.image_channel_data_type;
    if (const unsigned bits = packed_bits(type)[0]; bits != 0) {
        if (order != CL_RGB && order != CL_RGBx) return 0;
        return bits == 5 ? 2 : 4;
    }
    return stored_components(order).size() * channel_size(type);
}

std::vector<std::byte> encode_pixel(const ImageLayout& layout, const void* colour) {
    static_assert(std::endian::native == std::endian::little);
    std::array<std::uint32_t, 4> components{};
    std::memcpy(components.data(), colour, sizeof components);
    std::vector<std::byte> pixel;
    const auto append = [&](std::int64_t value, Bytes size) {
        std::ranges::copy(std::as_bytes(std::span(&value, 1)).first(size), std::back_inserter(pixel));
    };

    if (const auto bits = packed_bits(layout.channel_type); bits[0] != 0) {
        std::int64_t packed = 0;
        for (std::size_t channel = 0; channel < bits.size(); ++channel) {
            const std::int64_t most = (std::int64_t{1} << bits[channel]) - 1;
            packed = packed * (most + 1) + normalized(components[channel], 0, most, most);
        }
        append(packed, layout.pixel_size);
    }
    for (const char name : stored_components(layout.channel_order))
        append(encode_channel(layout.channel_type, components[std::string_view("rgba").find(name)]),
               channel_size(layout.channel_type));
    return pixel;
}

}  // namespace chorus::icd
