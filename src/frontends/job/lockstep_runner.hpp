/// Runs a LongJob that writes buffers, or must be reproducible, on a cluster. Each batch is an ordinary
/// launch that all ranks share, so every rank knows who wrote which bytes. The caller holds the team's turn.
#pragma once

#include "cluster/team.hpp"
#include "frontends/job/runner.hpp"

#include <stop_token>

namespace chorus::detail {

class LockstepRunner final : public Runner {
public:
    /// Runs the ids on all ranks, waits, and gives their tally.
    using Batch = std::function<const std::byte*(Ids ids)>;

    LockstepRunner(cluster::Team& team, Work work, Batch batch, JobState start, std::stop_token stop)
        : team_(team),
          work_(std::move(work)),
          batch_(std::move(batch)),
          state_(std::move(start)),
          stop_(std::move(stop)) {}

    void run_for(Seconds time) override;
    const JobState& state() const override { return state_; }
    bool is_finished() const override { return work_.is_done_at(state_); }
    bool is_stopped() const override { return is_stopped_; }

private:
    cluster::Team& team_;
    const Work work_;
    const Batch batch_;
    JobState state_;
    const std::stop_token stop_;
    std::uint64_t size_ = work_.fixed_batch > 0 ? work_.fixed_batch : work_.group* team_.ranks();
    Seconds last_batch_ = 0;
    bool is_stopped_ = false;
};

}  // namespace chorus::detail
