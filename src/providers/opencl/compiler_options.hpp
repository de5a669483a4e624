/// A program's build options are written for the device that it sees. This adapts them to one driver's
/// compiler.
#pragma once

#include "providers/opencl/context.hpp"

namespace chorus::opencl {

std::string options_for(const Context& context, const std::string& options);

/// For NVIDIA's compiler: the option that makes every kernel fit groups of `items`.
std::string option_for_groups(const Context& context, std::uint64_t items);

/// Whether a program that is built with these options can have variables at program scope.
bool allows_program_variables(const Context& context, const std::string& options);

}  // namespace chorus::opencl
