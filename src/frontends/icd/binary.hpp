#pragma once

#include "frontends/icd/entry.hpp"
#include "providers/source.hpp"

#include <optional>

namespace chorus::icd {

/// What a program is made of. Its binary holds exactly this, and no device's code: so it loads on any
/// machine, and splits as the source does. The disk cache is what makes loading it quick.
struct Contents {
    cl_program_binary_type type = CL_PROGRAM_BINARY_TYPE_NONE;
    std::vector<Source> units;  ///< Each with every header that it needs.
};

/// The format is in docs/run.md. Every release must read what every earlier one wrote.
std::string encode_binary(const Contents& contents);
/// None for what is damaged, another driver's, or a later release's.
std::optional<Contents> decode_binary(std::string_view bytes);

}  // namespace chorus::icd
