/// Suggests the known word that a typo is near, as in ". Did you mean devices?". Empty if none is near.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace chorus {

std::string suggestion(std::string_view typed, std::span<const std::string> known);

}  // namespace chorus
