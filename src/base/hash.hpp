#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace chorus {

/// 128 bits in hexadecimal that identify a sequence of texts, their boundaries included.
std::string digest(std::initializer_list<std::string_view> parts);

}  // namespace chorus
