/// The driver's program binaries. A binary holds source and no device code, so it loads on any machine and
/// its kernels can still be split. The disk cache makes loading quick.
#pragma once

#include "frontends/icd/entry.hpp"
#include "providers/source.hpp"

#include <optional>

namespace chorus::icd {

struct Contents {
    cl_program_binary_type type = CL_PROGRAM_BINARY_TYPE_NONE;
    std::vector<Source> units;  ///< Each with every header that it needs.
};

/// The format is in docs/run.md. Every release must read what every earlier one wrote.
std::string encode_binary(const Contents& contents);
/// None if the bytes are damaged, or come from another driver or a later release.
std::optional<Contents> decode_binary(std::string_view bytes);

}  // namespace chorus::icd
