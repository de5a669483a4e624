/// A broken driver can abort or hang the process that loads it, so the doctor first tries each in a child.
#pragma once

#include "installation.hpp"

namespace chorus::command_line {

/// The hidden flag of `chorus doctor` that makes it such a child.
inline constexpr std::string_view try_driver_flag = "--try-driver";

/// Gives a finding for each driver that does not survive, and adds an exclusion of it to the options'
/// devices.
std::vector<Finding> exclude_crashing_drivers(Options& options);

/// The child's work: loads this driver alone, and runs an empty kernel on each of its devices.
void try_driver(const std::string& library);

}  // namespace chorus::command_line
