#pragma once

#include <chorus/options.hpp>

namespace chorus::command_line {

/// `chorus devices`. With the default selection it also lists a second driver for the CPU, which `all` passes
/// over.
void list_devices(const Options& options, bool json);

}  // namespace chorus::command_line
