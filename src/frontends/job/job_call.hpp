#pragma once

#include "frontends/job/runner.hpp"
#include "runtime/kernel_state.hpp"

#include <chorus/long_job.hpp>

namespace chorus::detail {

/// A job's kernel and arguments, ready to be called for any batch.
class JobCall {
public:
    JobCall(KernelState& kernel, const std::optional<Tally>& tally, std::span<const Argument> arguments,
            bool is_saved);

    Work work(Ids ids, std::uint64_t local_size) const;

    /// Checkpoints hold it, so it must stay the same on every device and in every release.
    std::string identity(std::uint64_t local_size) const;

    // On a cluster, where all ranks call them together.
    /// Notes the call, and gives every rank all of the buffers unless the job runs `in_lockstep`.
    void announce(Ids ids, bool in_lockstep) const;
    bool writes_buffers(Ids ids, std::uint64_t group) const;
    /// Waits for the batch, and gives its tally.
    const std::byte* run_on_all_ranks(Ids ids, std::uint64_t group) const;

private:
    LaunchRequest request(const Range& range) const;
    std::uint64_t choose_group(std::uint64_t begin, std::uint64_t local_size) const;

    KernelState& kernel_;
    const std::optional<Tally>& tally_;
    const bool is_saved_;
    std::optional<Declared> declared_;
    std::vector<Argument> arguments_;
    Operands operands_;
};

}  // namespace chorus::detail
