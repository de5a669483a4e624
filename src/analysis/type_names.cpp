#include "analysis/type_names.hpp"

#include "base/text.hpp"

#include <algorithm>

namespace chorus {
namespace {

using enum Parameter::Scalar;

struct NamedScalar {
    std::string_view name;
    Parameter::Scalar scalar;
    Bytes size;
};

constexpr std::array<NamedScalar, 11> named_scalars{{
    {"char", signed_integer, 1},
    {"short", signed_integer, 2},
    {"int", signed_integer, 4},
    {"long", signed_integer, 8},
    {"uchar", unsigned_integer, 1},
    {"ushort", unsigned_integer, 2},
    {"uint", unsigned_integer, 4},
    {"ulong", unsigned_integer, 8},
    {"half", floating, 2},
    {"float", floating, 4},
    {"double", floating, 8},
}};

}  // namespace

Parameter parameter_of_type(const std::string& type_name) {
    Parameter parameter;
    parameter.type_name = type_name;
    const std::string_view element = trim(std::string_view(type_name).substr(0, type_name.find('*')));
    for (const NamedScalar& named : named_scalars) {
        if (!element.starts_with(named.name)) continue;
        const std::string_view suffix = element.substr(named.name.size());
        const auto width = suffix.empty() ? 1 : parse_number<Bytes>(suffix);
        // A name such as "uint32" is a typedef of the program's, and no vector.
        constexpr std::array<Bytes, 5> vector_widths{2, 3, 4, 8, 16};
        if (!width || (!suffix.empty() && std::ranges::count(vector_widths, *width) == 0)) continue;
        parameter.scalar = named.scalar;
        parameter.scalar_size = named.size;
        parameter.size = named.size * (*width == 3 ? 4 : *width);
    }
    return parameter;
}

std::string scalar_name(Parameter::Scalar scalar, Bytes size) {
    for (const NamedScalar& named : named_scalars) {
        if (named.scalar == scalar && named.size == size) return std::string(named.name);
    }
    return {};
}

}  // namespace chorus
