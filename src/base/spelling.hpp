#pragma once

#include <span>
#include <string>
#include <string_view>

namespace chorus {

/// Such as ". Did you mean devices?", if `typed` is a slip away from a known word. Else empty.
std::string suggestion(std::string_view typed, std::span<const std::string> known);

}  // namespace chorus
