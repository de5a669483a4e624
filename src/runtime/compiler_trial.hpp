/// A driver's compiler can abort the process on a valid kernel, as PoCL's does on some. A minor device must
/// cost a program nothing, so its compiler first gets the text in a child process.
#pragma once

#include "runtime/runtime_state.hpp"

#include <stop_token>

namespace chorus::detail {

/// The hidden flag of `chorus doctor` that makes it such a child.
inline constexpr std::string_view try_build_flag = "--try-build";

/// Throws, with the cause, unless the device's compiler survives the text. The compiler's own outcomes are
/// cached.
void try_compiler_apart(const RuntimeState& runtime, const PhysicalDevice& device, const std::string& text,
                        const std::vector<std::string>& options, const std::stop_token& stop);

/// The child's work. It returns the compiler's errors, if there are any.
std::string run_compiler_trial(std::string_view request);

}  // namespace chorus::detail
