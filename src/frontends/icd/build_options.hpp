/// Splits the option string of clBuildProgram into words, much as a shell would.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace chorus::icd {

/// Quotes keep a word together and are dropped, as is a backslash before a double quote or a space. Single
/// quotes in a macro's value are kept, since they make a character literal.
std::vector<std::string> split_build_options(std::string_view text);

}  // namespace chorus::icd
