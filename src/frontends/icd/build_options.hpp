#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace chorus::icd {

/// Splits at white space. Quotes keep a word together and are dropped, as is a backslash before a quote or a
/// space. In a macro's value single quotes stay, since they make a character.
std::vector<std::string> split_build_options(std::string_view text);

}  // namespace chorus::icd
