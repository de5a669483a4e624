/// Blocking launches whose result is checked before anything uses it: under `verify`, or if a
/// merge may blend.
#pragma once

#include "engine/launch_task.hpp"
#include "runtime/buffer_state.hpp"
#include "runtime/program_state.hpp"

namespace chorus::detail {

/// A split run differed from a whole run. The buffers hold the whole run's results.
class VerificationError : public Error {
public:
    VerificationError(const std::string& message, std::vector<DeviceWork> done)
        : Error(message), work(std::move(done)) {}

    std::vector<DeviceWork> work;  ///< Of the split run.
};

/// True under `verify`, and where stores of several sizes are merged, since two racing stores could blend.
bool needs_checking(const Options& options, const LaunchSpec& spec);

/// If the merge is ambiguous, the launch runs again, whole. If verifying finds a difference, this throws, and
/// leaves the whole run's result in the buffers.
std::shared_ptr<LaunchTask> launch_checked(ProgramState& program, const KernelSummary& kernel,
                                           const LaunchRequest& request);

}  // namespace chorus::detail
