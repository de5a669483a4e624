/// An A/B test of whether a stream's minor (much slower) devices help. They can cost more than they give, by
/// taking the memory bus or the cores that feed a card, and only the whole stream's rate shows that. The
/// stream runs in rounds, mostly with the setting that last won, and ever more rarely with the other.
#pragma once

#include "base/units.hpp"
#include "core/tuning.hpp"

#include <algorithm>
#include <array>

namespace chorus {

class AbTest {
public:
    bool with_help() const { return with_help_; }

    /// `gap` is the time since the frame before. The first `in_flight` frames after a change say nothing.
    void frame_ended(Seconds gap, std::size_t in_flight) {
        if (++frames_since_change_ <= in_flight) return;
        seconds_ += gap;
        if (++frames_ < std::max(tuning::ab_round_frames, in_flight)) return;
        period(with_help_) = seconds_ / real(frames_);
        seconds_ = 0;
        frames_ = 0;

        if (with_help_ != help_won_) {
            const bool help_wins = period(true) < period(false);
            patience_ = help_wins == help_won_
                            ? std::min(tuning::ab_patience_growth * patience_, tuning::ab_most_patience)
                            : tuning::ab_first_patience;
            help_won_ = help_wins;
            rounds_ = 0;
        }
        const bool next = ++rounds_ > patience_ ? !help_won_ : help_won_;
        if (next != with_help_) frames_since_change_ = 0;
        with_help_ = next;
    }

private:
    Seconds& period(bool with_help) { return periods_[with_help ? 1 : 0]; }

    bool with_help_ = true;
    bool help_won_ = true;
    unsigned patience_ = tuning::ab_first_patience;  ///< Rounds between two challenges.
    unsigned rounds_ = 0;
    std::size_t frames_since_change_ = 0;
    std::size_t frames_ = 0;
    Seconds seconds_ = 0;
    std::array<Seconds, 2> periods_{};
};

}  // namespace chorus
