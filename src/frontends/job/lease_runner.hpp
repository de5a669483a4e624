#pragma once

#include "cluster/team.hpp"
#include "frontends/job/batch_runner.hpp"

namespace chorus::detail {

/// A job on a cluster that writes nothing but its tally. The first rank leases stretches of ids to whichever
/// rank has room, itself included, as a rank deals batches to its devices. No rank ever waits for another.
///
/// Until the end, only the first rank's standing moves. The caller holds the team's turn.
class LeaseRunner final : public Runner {
public:
    LeaseRunner(cluster::Team& team, Engine& engine, const Work& work, JobState start, std::stop_token stop);

    void run_for(Seconds time) override;
    const JobState& state() const override { return state_; }
    bool is_finished() const override { return is_over_ && work_.is_done_at(state_); }
    bool is_stopped() const override { return is_over_ && !is_finished(); }

private:
    /// A message is this, and then a tally.
    struct Heading {
        enum Kind : std::uint64_t { lease, report, stop, end } kind;
        Ids ids{};
        Seconds seconds = 0;
        std::uint64_t job = 0;  ///< Reports can arrive after their job has ended.
    };

    struct Lease {
        Ids ids;
        std::optional<JobState> report{};
    };

    void post(Rank to, Heading heading, std::span<const std::byte> tally = {});
    void take(Rank from, const Heading& heading, std::span<const std::byte> tally);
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
    std::deque<std::pair<std::uint64_t, Seconds>>
        held_;  ///< Where each of this rank's leases begins, and when it came.
    Seconds last_report_ = 0;

    // The first rank's.
    BatchScheduler scheduler_;
    std::deque<Lease> leases_;  ///< From the standing on.
    bool must_stop_ = false;
    bool hit_ahead_ = false;
};

}  // namespace chorus::detail
