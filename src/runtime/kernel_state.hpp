#pragma once

#include "runtime/launch_operation.hpp"
#include "runtime/program_state.hpp"

#include <chorus/kernel.hpp>

#include <deque>
#include <memory>
#include <mutex>
#include <span>

namespace chorus::detail {

/// Turns calls of one kernel into requests to the engine. A call that differs from a recent one only in its
/// values and in which buffers it names reuses that one's checks and decisions.
class KernelState {
public:
    KernelState(ProgramState& program, std::string name) : program_(program), name_(std::move(name)) {}

    RuntimeState& runtime() const { return program_.runtime; }

    /// Null for an empty range.
    std::shared_ptr<LaunchOperation> launch(const Range& range, std::span<const Argument> arguments);

private:
    using Signature = std::vector<std::uint64_t>;

    LaunchRequest pack(std::span<const Argument> arguments) const;
    std::shared_ptr<const LaunchSpec> spec_for(const Range& range, std::span<const Argument> arguments,
                                               const LaunchRequest& request);

    ProgramState& program_;
    const std::string name_;

    std::mutex mutex_;
    Signature signature_;
    std::deque<std::pair<Signature, std::shared_ptr<const LaunchSpec>>> recent_;
};

}  // namespace chorus::detail
