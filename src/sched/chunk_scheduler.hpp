#pragma once

#include "base/small_vector.hpp"
#include "core/shape.hpp"
#include "core/traits.hpp"

#include <optional>
#include <span>

namespace chorus {

/// Hands out one launch's slices, piece by piece, as devices ask for them.
///
/// Each device works upwards through its own run. Where the deal is adaptive, pieces shrink towards the end,
/// and a device that runs out takes over the top of the run that would finish last. That one rule covers
/// speeds not yet known, uneven work, and a device that another process has slowed.
class Dealer {
public:
    struct Hand {
        DeviceIndex twin = 0;
        SliceRange own;
        std::uint64_t most = UINT64_MAX;  ///< Slices per piece, as pipelining or memory dictate.
        std::uint64_t efficient = 1;      ///< Smaller pieces waste the device.
        std::uint64_t affordable = 1;     ///< Uneven work is cut no finer.
        std::uint64_t busy = 1;           ///< Smaller pieces take no less time.
        std::uint64_t lower_border = 0;   ///< Slices at the ends of `own` that go first.
        std::uint64_t upper_border = 0;
        bool tapers = false;
        unsigned depth = 2;  ///< Pieces in flight.

        Seconds overhead = 0;  ///< Per piece.
        Seconds compute = 0;   ///< Per slice, like those below. 0 if unknown.
        Seconds transfer = 0;
        Seconds theft = 0;  ///< For data that must come along with a slice, and go back later.
        bool overlaps = false;
        Seconds longest = 0;  ///< A piece's kernel is to take no longer. 0: no bound.
    };

    Dealer(std::span<const Hand> hands, bool adaptive, bool even);

    /// The slices that `hand` should take now. Follow with `deal` for them or for their first few.
    std::optional<SliceRange> offer(std::size_t hand, Seconds now);
    void deal(std::size_t hand, SliceRange slices, Seconds now);
    /// Drops the first slices of an offer, which need not run.
    void skip(std::size_t hand, SliceRange slices);
    void finished(std::size_t hand, SliceRange slices, std::optional<Seconds> compute, Seconds now);

    bool open() const { return undealt_ > 0; }

    /// Whether the slices cost about the same. None if too few pieces were timed to say.
    std::optional<bool> seemed_even() const;

private:
    struct Seat : Hand {
        unsigned in_flight = 0;
        std::uint64_t slices_in_flight = 0;
        Seconds since = 0;                 ///< When it started on its oldest piece in flight.
        std::uint64_t dealt_from_run = 0;  ///< Since `own` was last replaced.
        bool has_dealt = false;
        bool measured_before = compute > 0;

        unsigned timed_pieces = 0;
        double timed_slices = 0;
        Seconds timed_seconds = 0;
        double cost_squares = 0;  ///< Summed over the timed slices.
    };

    static Seconds per_slice(const Seat& seat, Seconds compute);
    static Seconds duration(const Seat& seat, std::uint64_t slices, Seconds per_slice);
    static Seconds free_in(const Seat& seat, Seconds now);
    static Seconds done_in(const Seat& seat, Seconds now);
    double speed(const Seat& seat) const;
    Seconds per_slice_of(const Seat& thief, const Seat& victim) const;

    bool take_over(Seat& thief, Seconds now);
    bool better_left_to_another(const Seat& seat, std::uint64_t slices, Seconds now) const;
    static std::uint64_t bounded_size(const Seat& seat);
    std::uint64_t adaptive_size(const Seat& seat, Seconds now) const;

    SmallVector<Seat, 2> seats_;
    bool adaptive_;
    bool even_;
    std::uint64_t total_ = 0;
    std::uint64_t undealt_ = 0;
    unsigned in_flight_ = 0;
};

}  // namespace chorus
