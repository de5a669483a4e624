#pragma once

#include <chorus/options.hpp>

namespace chorus::command_line {

/// `chorus doctor`. False if it found a problem.
bool doctor(Options options, bool json);

}  // namespace chorus::command_line
