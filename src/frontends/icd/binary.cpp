#include "frontends/icd/binary.hpp"

#include "base/hash.hpp"
#include "base/nesting.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace chorus::icd {
namespace {

constexpr std::string_view format_line = "Chorus program 1\n";

}  // namespace

std::string encode_binary(const Contents& contents) {
    nlohmann::json units = nlohmann::json::array();
    for (const Source& unit : contents.units) {
        units.push_back({{"text", unit.text},
                         {"file_name", unit.file_name},
                         {"directives", unit.directives},
                         {"include_folders", unit.include_folders},
                         {"compiler_options", unit.compiler_options},
                         {"headers", unit.headers}});
    }
    std::string body;
    nlohmann::json::to_cbor({{"type", contents.type}, {"units", units}}, body);
    return fmt::format("{}{}\n{}", format_line, digest({body}), body);
}

std::optional<Contents> decode_binary(std::string_view bytes) {
    if (!bytes.starts_with(format_line)) return std::nullopt;
    bytes.remove_prefix(format_line.size());
    const std::string_view checksum = bytes.substr(0, bytes.find('\n'));
    const std::string_view body = bytes.substr(std::min(bytes.size(), checksum.size() + 1));
    if (checksum != digest({body}) || !is_shallow(body, nlohmann::json::input_format_t::cbor))
        return std::nullopt;
    try {
        const nlohmann::json stored = nlohmann::json::from_cbor(body);
        Contents contents{stored.at("type"), {}};
        for (const nlohmann::json& unit : stored.at("units")) {
            contents.units.push_back({unit.at("text"), unit.at("file_name"), unit.at("directives"),
                                      unit.at("include_folders"), unit.at("compiler_options"),
                                      unit.at("headers")});
        }
        return contents.units.empty() ? std::nullopt : std::optional(std::move(contents));
    } catch (const nlohmann::json::exception&) {
        return std::nullopt;
    }
}

}  // namespace chorus::icd
