/// Turns calls of one kernel into requests to the engine. A call reuses a recent call's LaunchSpec if the two
/// differ only in which buffers they name, and in values that leave every term of an address the same.
#pragma once

#include "analysis/invariant_terms.hpp"
#include "engine/launch_task.hpp"
#include "runtime/buffer_state.hpp"
#include "runtime/inspection_cache.hpp"
#include "runtime/program_state.hpp"
#include "runtime/spec_builder.hpp"

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <span>

namespace chorus::detail {

/// Hashes the arguments other than buffers and structs, to check that all ranks make the same call.
std::uint64_t hash_of_numbers(std::span<const Argument> arguments);

class KernelState {
public:
    KernelState(ProgramState& program, const KernelSummary& summary);

    ProgramState& program() const { return program_; }
    RuntimeState& runtime() const { return program_.runtime; }

    /// From the first device that has the kernel, with the lead devices first.
    const KernelSummary& summary() const { return summary_; }

    /// Why a range cannot be run in batches, each a launch at its own offset. Empty if it can.
    std::string why_not_in_batches() const;
    std::string source_digest() const { return program_.source_digest(); }

    Operands operands_of(std::span<const Argument> arguments) const;
    void refuse_placeholders(std::span<const Operand> operands) const;

    /// Checks the call, and settles how it may run. The request has no spec if the range is empty.
    LaunchRequest prepare(const Invocation& call, Operands operands);

    /// The spec that a prepared call should be launched with now, which an inspection may have tightened.
    /// Call it when all earlier commands have been submitted. It may wait for those that write the index
    /// buffers.
    std::shared_ptr<const LaunchSpec> inspected_spec(const Invocation& call, const LaunchRequest& request);

    /// Both return null for an empty range. The second spans any cluster, and is null on a
    /// rank without slices.
    std::shared_ptr<LaunchTask> launch(LaunchRequest request);
    std::shared_ptr<LaunchTask> launch(const Range& range, std::span<const Argument> arguments);

private:
    using Signature = std::vector<std::uint64_t>;

    struct Recent {
        Signature by_values;
        Signature by_terms;
        std::shared_ptr<const LaunchSpec> spec;
    };

    void assign_slots(LaunchRequest& request) const;
    bool make_signature(const Invocation& call, std::span<const Operand> operands, bool with_values);
    Signature signature_by_terms(const Invocation& call, std::span<const Operand> operands);
    void dump_if_largest(const Invocation& call, std::span<const Operand> operands, const LaunchSpec& spec);
    Seconds time_spent(const LaunchSpec& spec) const;
    std::shared_ptr<const LaunchSpec> spec_for(const Invocation& call, const LaunchRequest& request);

    ProgramState& program_;
    const KernelSummary& summary_;
    std::vector<bool> affects_footprint_;  ///< By parameter.

    std::optional<NegotiatedLimits> negotiated_;  ///< Guarded by `RuntimeState::serve`.

    std::atomic<bool> has_warned_ = false;

    std::mutex mutex_;
    std::uint64_t dumped_items_ = 0;
    Signature signature_;
    std::deque<Recent> recent_;
    std::vector<InvariantTerms> terms_;  ///< Of each distinct analysis. Made on first use.
    InspectionCache inspections_;
};

}  // namespace chorus::detail
