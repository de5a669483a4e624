#pragma once

#include "sched/partition.hpp"

#include <span>
#include <vector>

namespace chorus {

/// The ranks' shares of every launch. Each rank has one and feeds it the same numbers, so all decide alike.
///
/// There is one set of shares for all kernels, so that data stays where it is from one to the next.
class RankBalancer {
public:
    /// What a rank has measured since the last review.
    struct Timing {
        Seconds busy = 0;
        Seconds alone = 0;  ///< How long it would have needed for those launches by itself.
        Bytes spread =
            0;  ///< What a move concerns. Ranks may differ in this, since they drop buffers when they like.
    };

    RankBalancer(std::vector<double> nominal_speeds, bool fixed)
        : weights_(std::move(nominal_speeds)), fixed_(fixed) {}

    /// No rank goes without while there are enough, since one that does nothing cannot be measured.
    Partition divide(std::uint64_t count) const;
    /// Counts the changes of what `divide` answers.
    std::uint64_t moves() const { return moves_; }

    /// Whether a launch of so many slices is shared finely enough to tell the ranks' speeds.
    bool is_worth_timing(std::uint64_t slices) const { return slices >= 2 * weights_.size(); }

    /// A review makes all ranks wait for each other, so reviews are spaced by what launches have taken.
    std::uint64_t launches_until_review() const { return interval_; }
    void review(std::span<const Timing> timings);

private:
    std::vector<double> weights_;
    bool fixed_;
    std::vector<Seconds> alone_ = std::vector<Seconds>(weights_.size());  ///< Sums that slowly forget.
    Seconds regret_ = 0;
    std::uint64_t interval_ = 1;
    std::uint64_t moves_ = 0;
};

}  // namespace chorus
