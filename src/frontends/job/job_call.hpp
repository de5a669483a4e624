/// A LongJob's kernel and arguments, from which the launch of any batch can be built.
#pragma once

#include "frontends/job/runner.hpp"
#include "runtime/kernel_state.hpp"

#include <chorus/long_job.hpp>

namespace chorus::detail {

class JobCall {
public:
    JobCall(KernelState& kernel, const std::optional<Tally>& tally, std::span<const Argument> arguments,
            bool is_saved);

    Work work(Ids ids, std::uint64_t local_size) const;

    /// The digest that checkpoints store, so it must be the same on every device and in every release.
    std::string identity(std::uint64_t local_size) const;

    // For clusters. All ranks make these calls together.
    /// Logs the call, and replicates its buffers on every rank unless it runs in lockstep with no checkpoint.
    void announce(Ids ids, bool in_lockstep) const;
    bool writes_buffers(Ids ids, std::uint64_t group) const;
    /// Runs one batch as a launch that all ranks share, waits, and returns its tally.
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
