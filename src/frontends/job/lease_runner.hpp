/// Runs a LongJob that writes only its tally on a cluster, in master-worker style. Rank 0 leases ranges of
/// ids to any rank that has room, itself included, so no rank waits for another.
///
/// Until the job ends, only rank 0's state advances. The caller holds the team's turn.
#pragma once

#include "cluster/team.hpp"
#include "frontends/job/batch_runner.hpp"

namespace chorus::detail {

class LeaseRunner final : public Runner {
public:
    LeaseRunner(cluster::Team& team, Engine& engine, const Work& work, JobState start, std::stop_token stop);

    void run_for(Seconds time) override;
    const JobState& state() const override { return state_; }
    bool is_finished() const override { return is_over_ && work_.is_done_at(state_); }
    bool is_stopped() const override { return is_over_ && !is_finished(); }

private:
    /// A message is this header followed by a tally.
    struct Header {
        enum Kind : std::uint64_t { lease, report, stop, end } kind;
        Ids ids{};
        Seconds seconds = 0;
        std::uint64_t job = 0;  ///< Reports can arrive after their job has ended.
    };

    struct Lease {
        Ids ids;
        std::optional<JobState> report{};
    };

    void post(Rank to, Header header, std::span<const std::byte> tally = {});
    void take(Rank from, const Header& header, std::span<const std::byte> tally);
    void report(const JobState& reached);
    void lead();

    cluster::Team& team_;
    const Work work_;
    const std::uint64_t job_;
    const std::stop_token stop_;
    JobState state_;
    bool has_asked_to_stop_ = false;
    bool is_over_ = false;

    BatchRunner own_;
    std::deque<std::pair<std::uint64_t, Seconds>> held_;  ///< Own leases: first id, arrival time.
    Seconds last_report_ = 0;

    // Used by rank 0 only.
    ChunkScheduler scheduler_;
    std::deque<Lease> leases_;  ///< In id order, from `state_.next` on.
    bool must_stop_ = false;
    bool hit_ahead_ = false;
};

}  // namespace chorus::detail
