#pragma once

#include "sched/ab_test.hpp"
#include "core/traits.hpp"

#include <optional>
#include <span>
#include <vector>

namespace chorus {

/// Gives each frame of a stream to the device that would finish it first.
///
/// A frame is tied to a device only when that device has room for it. Until then the waiting frames are dealt
/// on paper, in order, and a slow device takes the one far enough down the line that nobody waits for it.
class FrameDealer {
public:
    struct Hand {
        double nominal_speed = 1;
        Seconds transfer = 0;  ///< The least that a frame keeps its link busy.
        unsigned depth = 2;    ///< Legs that it must have queued never to stand idle.
        double share = 0;      ///< If positive, for all hands, frames are dealt in these proportions.
    };

    struct Deal {
        std::size_t position;  ///< Among the waiting frames, oldest first.
        std::size_t hand;
    };

    /// A leg is work that a device does for a frame without the host's help. `stops` counts the times that a
    /// frame comes back to the host.
    FrameDealer(std::span<const Hand> hands, std::size_t stops);

    /// A frame that should start now. It counts as dealt, and its first leg as begun. With `regardless`
    /// none waits for room, which frames that will never end may be taking.
    std::optional<Deal> deal(std::size_t waiting, Seconds now, bool regardless);
    void frame_given_up(std::size_t hand) { --seats_[hand].frames; }
    void leg_began(std::size_t hand, Seconds now);
    void leg_ended(std::size_t hand, Seconds now);
    void frame_ended(std::size_t hand, Seconds in_kernels, Seconds now);

    /// It gets no more frames, unless all are dropped or the shares are fixed: then the engine reroutes them.
    void drop(std::size_t hand);

    /// Forgets the frames that were dealt, and keeps the speeds.
    void restart(Seconds now);

    /// How many frames must be between source and sink to keep every useful device busy.
    std::size_t frames_wanted() const;

private:
    struct Speed {
        Seconds period = 0;  ///< Busy time per frame.
        Seconds in_kernels = 0;
        unsigned samples = 0;
        bool dropped = false;
        double patience = 0;  ///< Grows with each trial that came to nothing.
    };

    struct Seat : Hand {
        Speed speed{};
        std::size_t frames = 0;
        std::size_t legs = 0;
        std::uint64_t dealt = 0;
        Seconds since = 0;  ///< When it turned to its oldest frame, or ended its last.
        Seconds busy = 0;   ///< Since it last ended a frame.
        Seconds busy_counted_to = 0;
        bool on_trial = false;
        bool minor = false;  ///< It is much slower than the fastest, and all such together add little.
    };

    void believe();
    void find_minor_devices();
    bool is_benched(const Seat& seat) const { return seat.minor && !duel_.with_help(); }
    bool has_room(const Seat& seat) const;
    Seconds free_in(std::size_t hand, Seconds now) const;
    std::optional<Deal> by_shares(bool regardless) const;
    std::optional<Deal> by_finish(std::size_t waiting, Seconds now, bool regardless);
    std::optional<std::size_t> due_for_trial(Seconds now) const;
    static void count_busy_time(Seat& seat, Seconds now);

    std::vector<Seat> seats_;
    std::size_t stops_;
    Duel duel_;
    std::optional<Seconds> last_end_;
    std::vector<Seconds> periods_;   ///< By hand: measured, or else guessed from the others.
    std::vector<Seconds> finishes_;  ///< For `by_finish` alone.
};

}  // namespace chorus
