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

/// A device is asked about these queries of its compiler as if each, with its argument, were a macro.
inline constexpr std::array<std::string_view, 4> compiler_queries{"__has_attribute", "__has_builtin",
                                                                  "__has_extension", "__has_feature"};
inline constexpr std::string_view query_macro_prefix = "__chorus_query";
inline std::string query_macro(std::string_view query, std::string_view argument) {
    return std::string(query_macro_prefix).append(query).append("_").append(argument);
}

/// The line between two preprocessed units that are to be analysed as one.
inline constexpr std::string_view unit_separator = "#pragma chorus next_unit";

struct AnalysisRequest {
    enum class Task : std::uint8_t { analyze, only_preprocess, join_and_analyze };

    std::string source;
    std::string file_name;   ///< For messages, and for finding headers beside it.
    std::string directives;  ///< Lines that come before the source.
    std::vector<std::string> include_folders;
    std::vector<std::string> compiler_options;
    MacroAnswers macros;
    std::map<std::string, std::string> headers;  ///< By absolute path. They hide the files there.
    Task task = Task::analyze;
};

struct Analysis {
    /// Macros that conditionals test and the request did not cover. If there are any, ask again with them.
    std::vector<std::string> questions;

    /// Every path that was looked up, with the digest of its contents or "" where there was nothing.
    std::map<std::string, std::string> files;

    std::string declined;  ///< Why only the device's compiler can read the source. Voids the fields below.

    std::string preprocessor_errors;  ///< If there are any, `original` is empty.
    std::string original;             ///< Preprocessed, with line markers.
    std::string warnings;             ///< Of the #warning lines, which `original` no longer has.

    /// These may be the user's mistakes or a vendor's dialect. Only a build of `original` can tell.
    std::string parser_errors;
    std::string
        rewritten;  ///< Empty, with no summaries, if the errors are not confined to functions' bodies.
    std::size_t base_offset_count = 0;  ///< The length of the chunk parameter's last field.
    std::vector<KernelSummary> kernels;
};

/// A vendor's binary, with what the vendor tells only of a program that it has just compiled.
struct SavedBuild {
    std::string binary;
    std::string log;
    std::vector<KernelSummary> kernels;
    std::string preprocessed;
};

/// The encoding carries a version. Decoding throws on any other version, and on damage.
std::string encode(const AnalysisRequest& request);
std::string encode(const Analysis& analysis);
std::string encode(const SavedBuild& build);
AnalysisRequest decode_request(std::string_view bytes);
Analysis decode_analysis(std::string_view bytes);
SavedBuild decode_saved_build(std::string_view bytes);

}  // namespace chorus
