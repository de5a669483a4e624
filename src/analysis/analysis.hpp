/// The request that the runtime sends to the `chorus-analyze` process, and the reply that it gets.
#pragma once

#include "analysis/summary.hpp"

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace chorus {

inline constexpr Bytes largest_source = 16 * mebibyte;

/// A device's definition of each macro that it was asked about; no value where it has none.
using MacroAnswers = std::map<std::string, std::optional<std::string>>;

struct AnalysisRequest {
    std::string source;
    std::string file_name;   ///< For messages, and for finding headers beside it.
    std::string directives;  ///< Lines that come before the source.
    std::vector<std::string> include_folders;
    std::vector<std::string> compiler_options;
    MacroAnswers macros;
    std::map<std::string, std::string> headers;  ///< By absolute path. They hide the files there.
};

struct Analysis {
    /// Macros that conditionals test and the request did not cover. If there are any, ask again with them.
    std::vector<std::string> questions;

    /// Every path that was looked up, with the digest of its contents or "" where there was nothing.
    std::map<std::string, std::string> files;

    std::string declined;  ///< Why only the device's compiler can read the source. Voids the fields below.

    std::string preprocessor_errors;  ///< If there are any, `original` is empty.
    std::string original;             ///< Preprocessed, with line markers.

    std::string parser_errors;  ///< If there are any, there is no rewritten text and no summary.
    std::string rewritten;
    std::size_t base_offset_count = 0;  ///< The length of the chunk parameter's last field.
    std::vector<KernelSummary> kernels;
};

/// The encoding carries a version. Decoding throws on any other version, and on damage.
std::string encode(const AnalysisRequest& request);
std::string encode(const Analysis& analysis);
AnalysisRequest decode_request(std::string_view bytes);
Analysis decode_analysis(std::string_view bytes);

}  // namespace chorus
