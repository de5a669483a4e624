#pragma once

#include <span>

namespace chorus::command_line {

/// `chorus run`, given the words after `chorus` but for `run` itself. Returns the program's exit status, or
/// dies of the signal that ended it.
int run_program(std::span<char* const> words);

}  // namespace chorus::command_line
