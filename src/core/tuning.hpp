/// The numbers of tuning.def, as variables. Only tests change them, and only while no engine exists.
#pragma once

#include "base/units.hpp"

#include <cstddef>
#include <cstdint>

namespace chorus::tuning {

using std::size_t;
using std::uint64_t;

#define TUNABLE(Type, name, value) inline constinit Type name = value;  // NOLINT(bugprone-macro-parentheses)
#include "core/tuning.def"
#undef TUNABLE

}  // namespace chorus::tuning
