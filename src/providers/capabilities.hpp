/// What a device can do, as plain data. Providers fill it in, the runtime checks launches against it, and the
/// OpenCL driver answers its queries from it. A number that a provider does not know is 0.
#pragma once

#include "core/image.hpp"
#include "core/shape.hpp"

#include <map>
#include <set>
#include <string>

namespace chorus {

struct Capabilities {
#define CHORUS_CAPABILITY(field, query, Type, rule) std::uint64_t field = 0;
#include "providers/capabilities.def"
#undef CHORUS_CAPABILITY
    Sizes largest_group_sizes{1, 1, 1};
    std::set<std::string, std::less<>> extensions;
    std::set<std::string, std::less<>> features;  ///< The optional parts of OpenCL C 3.0, by their macros.

    /// The bytes of a driver's answers, by OpenCL query.
    using Answers = std::map<std::uint32_t, std::string>;
    /// The answers to the queries that come with an extension or a feature, by its name.
    std::map<std::string, Answers, std::less<>> answers;

    /// How the maker's own driver names itself and the device.
    struct Names {
        std::string platform_vendor;
        std::string platform_version;
        std::string device;
        std::string device_version;
    } names;
    std::uint32_t vendor_id = 0;
    bool runs_opencl_c = false;

    Sizes largest_image(ImageLayout::Kind kind) const {
        using enum ImageLayout::Kind;
        if (kind == volume) return {volume_width, volume_height, volume_depth};
        return {kind == line_buffer ? buffer_image_width : plane_width,
                kind == line_array ? image_layers : plane_height, image_layers};
    }
};

}  // namespace chorus
