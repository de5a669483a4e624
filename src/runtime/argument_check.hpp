/// Checks the C++ types of a launch's arguments against the kernel's parameters.
#pragma once

#include "analysis/summary.hpp"

#include <chorus/kernel.hpp>

#include <span>
#include <string>

namespace chorus::detail {

Parameter::Scalar scalar_of(Type type);

/// Whether an integer argument has its highest bit set, and so would change if its signedness did.
bool has_top_bit(const Argument& argument);

/// Describes the first bad argument. Empty if all are good.
std::string check_arguments(const KernelSummary& kernel, std::span<const Argument> arguments);

}  // namespace chorus::detail
