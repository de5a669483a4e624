#pragma once

#include "engine/launch_task.hpp"
#include "runtime/buffer_state.hpp"
#include "runtime/program_state.hpp"
#include "runtime/spec_builder.hpp"

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <span>

namespace chorus::detail {

/// Of all but the buffers and structs among them.
std::uint64_t hash_of_numbers(std::span<const Argument> arguments);

/// Turns calls of one kernel into requests to the engine. A call that differs from a recent one only in which
/// buffers it names, and in values that no footprint depends on, reuses that one's checks and decisions.
class KernelState {
public:
    KernelState(ProgramState& program, const KernelSummary& summary);

    RuntimeState& runtime() const { return program_.runtime; }

    /// As the first device that has the kernel reads it.
    const KernelSummary& summary() const { return summary_; }

    /// Why it cannot run as many launches at offsets of their own. Empty if it can.
    std::string why_not_in_parts() const;
    std::string source_digest() const { return program_.source_digest(); }

    Operands operands_of(std::span<const Argument> arguments) const;
    void refuse_stand_ins(std::span<const Operand> operands) const;

    /// Checks the call, and settles how it may run. The request has no spec if the range is empty.
    LaunchRequest prepare(const Invocation& call, Operands operands);

    /// Null for an empty range. The second spans the cluster, if any, and is null on a rank that has no part.
    std::shared_ptr<LaunchTask> launch(LaunchRequest request);
    std::shared_ptr<LaunchTask> launch(const Range& range, std::span<const Argument> arguments);

private:
    using Signature = std::vector<std::uint64_t>;

    void assign_slots(LaunchRequest& request) const;
    bool sign(const Invocation& call, std::span<const Operand> operands);
    std::shared_ptr<const LaunchSpec> spec_for(const Invocation& call, const LaunchRequest& request);

    ProgramState& program_;
    const KernelSummary& summary_;
    std::vector<bool> shapes_footprint_;  ///< By parameter.

    std::optional<NegotiatedLimits> negotiated_;  ///< Under the team's turn.

    std::atomic<bool> has_warned_ = false;

    std::mutex mutex_;
    Signature signature_;
    std::deque<std::pair<Signature, std::shared_ptr<const LaunchSpec>>> recent_;
};

}  // namespace chorus::detail
