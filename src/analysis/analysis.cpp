#include "analysis/analysis.hpp"

#include "base/error.hpp"
#include "base/nesting.hpp"

#include <nlohmann/json.hpp>

template <>
struct nlohmann::adl_serializer<std::optional<std::string>> {
    static void to_json(json& out, const std::optional<std::string>& text) {
        out = text ? json(*text) : json();
    }
    static void from_json(const json& in, std::optional<std::string>& text) {
        if (!in.is_null()) text = in.get<std::string>();
    }
};

namespace chorus {

// A message holds thousands of these structs, so they are encoded as arrays, without field names.
#define CHORUS_AS_ARRAY(Type, ...)                                                                   \
    void to_json(nlohmann::json& out, const Type& value) {                                           \
        const auto& [__VA_ARGS__] = value;                                                           \
        out = std::tie(__VA_ARGS__);                                                                 \
    }                                                                                                \
    void from_json(const nlohmann::json& in, Type& value) { /* NOLINT(bugprone-macro-parentheses) */ \
        auto& [__VA_ARGS__] = value;                                                                 \
        read_array(in, __VA_ARGS__);                                                                 \
    }

namespace {

template <class... Members>
void read_array(const nlohmann::json& in, Members&... members) {
    std::size_t index = 0;
    (in.at(index++).get_to(members), ...);
}

}  // namespace

CHORUS_AS_ARRAY(Node, op, bits, guard, a, b, number, when_a, when_b)
CHORUS_AS_ARRAY(Guard, kind, parent, condition, again)
CHORUS_AS_ARRAY(MemoryAccess, kind, reduction, parameter, offset, size, element, scalar, guard, certain,
                place, may_wait)
CHORUS_AS_ARRAY(Print, guard, place)
CHORUS_AS_ARRAY(Parameter::Field, name, offset, size, count, scalar)
#undef CHORUS_AS_ARRAY

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Inspector, code, sites, index_buffers, inputs, uses_doubles)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(AccessProgram, complete, nodes, guards, accesses, prints, inspector,
                                   places, dimensions, is_grid_stride_map)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Parameter, name, type_name, kind, scalar, size, scalar_size, is_const,
                                   image_type, fields)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KernelSummary, name, parameters, required_local, observes_groups,
                                   asks_of_launch, uses_fp64, uses_sub_groups, prints, uses_program_variables,
                                   alignment, whole_reason, accesses, unread_reason, shares_in_groups,
                                   may_rely_on_warps, is_rewritten, code_digest)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(AnalysisRequest, source, file_name, directives, include_folders,
                                   compiler_options, macros, headers, task)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Analysis, questions, files, declined, preprocessor_errors, original,
                                   warnings, parser_errors, rewritten, base_offset_count, kernels)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SavedBuild, binary, log, kernels, preprocessed)

namespace {

constexpr int protocol_version = 11;

// MessagePack rather than JSON text, because sources and paths need not be UTF-8.
std::string pack(nlohmann::json message) {
    message["version"] = protocol_version;
    std::string bytes;
    nlohmann::json::to_msgpack(message, bytes);
    return bytes;
}

template <class Message>
Message unpack(std::string_view bytes) {
    try {
        if (!is_shallow(bytes, nlohmann::json::input_format_t::msgpack))
            fail("a message between Chorus and chorus-analyze is damaged");
        const auto message = nlohmann::json::from_msgpack(bytes);
        if (message.at("version") != protocol_version) fail("chorus-analyze is of another version of Chorus");
        return message.get<Message>();
    } catch (const nlohmann::json::exception& error) {
        fail("a message between Chorus and chorus-analyze is damaged: {}", error.what());
    }
}

}  // namespace

std::string encode(const AnalysisRequest& request) {
    return pack(request);
}

std::string encode(const Analysis& analysis) {
    return pack(analysis);
}

std::string encode(const SavedBuild& build) {
    return pack(build);
}

SavedBuild decode_saved_build(std::string_view bytes) {
    return unpack<SavedBuild>(bytes);
}

AnalysisRequest decode_request(std::string_view bytes) {
    return unpack<AnalysisRequest>(bytes);
}

Analysis decode_analysis(std::string_view bytes) {
    auto analysis = unpack<Analysis>(bytes);
    for (const KernelSummary& kernel : analysis.kernels) {
        if (!kernel.accesses.is_well_formed(kernel.parameters.size()))
            fail("chorus-analyze's summary of {} is damaged", kernel.name);
    }
    return analysis;
}

}  // namespace chorus
