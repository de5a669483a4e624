#include "sched/chunk_scheduler.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace chorus {
namespace {

constexpr Seconds never = std::numeric_limits<Seconds>::infinity();

/// A piece cannot be taken back, so this bounds the harm when a device slows down.
constexpr Seconds longest_piece = 50 * millisecond;

std::uint64_t whole_slices(double slices) {
    return static_cast<std::uint64_t>(std::clamp(slices, 0.0, 1e18));
}

}  // namespace

Dealer::Dealer(std::span<const Hand> hands, bool adaptive, bool even) : adaptive_(adaptive), even_(even) {
    for (const Hand& hand : hands) {
        seats_.push_back({hand});
        total_ += hand.own.size();
    }
    undealt_ = total_;
}

Seconds Dealer::per_slice(const Seat& seat, Seconds compute) {
    return seat.overlaps ? std::max(compute, seat.transfer) : compute + seat.transfer;
}

Seconds Dealer::duration(const Seat& seat, std::uint64_t slices, Seconds per_slice) {
    return slices == 0 ? 0 : seat.overhead + real(std::max(slices, seat.busy)) * per_slice;
}

Seconds Dealer::free_in(const Seat& seat, Seconds now) {
    if (seat.in_flight == 0) return 0;
    // A piece that is overdue is not about to end: the longer it has taken, the longer it is likely to take.
    const Seconds running = now - seat.since;
    return std::max(duration(seat, seat.slices_in_flight, per_slice(seat, seat.compute)) - running,
                    running / 4);
}

Seconds Dealer::done_in(const Seat& seat, Seconds now) {
    if (seat.compute == 0) return never;
    return free_in(seat, now) + duration(seat, seat.own.size(), per_slice(seat, seat.compute));
}

/// Slices per second, pooled over twins: where work is uneven, one that seems faster has merely had luck.
double Dealer::speed(const Seat& seat) const {
    double slices = 0;
    Seconds seconds = 0;
    for (const Seat& other : seats_) {
        if (other.twin != seat.twin || other.compute == 0) continue;
        slices += other.timed_slices + 1;
        seconds += other.timed_seconds + other.compute;
    }
    if (seconds == 0) return 0;
    return 1 / per_slice(seat, even_ && seat.compute > 0 ? seat.compute : seconds / slices);
}

/// The victim knows best what its own slices cost, and the two speeds say how that scales.
Seconds Dealer::per_slice_of(const Seat& thief, const Seat& victim) const {
    const Seconds own = victim.compute == 0
                            ? 1 / speed(thief)
                            : per_slice(victim, victim.compute) * speed(victim) / speed(thief);
    return own + thief.theft + victim.theft;
}

bool Dealer::take_over(Seat& thief, Seconds now) {
    if (thief.compute == 0) return false;
    Seat* victim = nullptr;
    for (Seat& seat : seats_) {
        if (seat.own.empty() || !seat.has_dealt) continue;
        if (victim == nullptr || done_in(seat, now) > done_in(*victim, now)) victim = &seat;
    }
    if (victim == nullptr) return false;

    const std::uint64_t left = victim->own.size();
    std::uint64_t slices = divide_up(left, 2);
    if (victim->compute > 0) {
        const Seconds cost = per_slice_of(thief, *victim);
        const Seconds lead = done_in(*victim, now) - free_in(thief, now);
        const double level = (lead - thief.overhead) / (cost + per_slice(*victim, victim->compute));
        slices = std::min(left, std::max(thief.busy, whole_slices(std::ceil(level))));
        if (duration(thief, slices, cost) >= lead) slices = std::min(left, whole_slices(level));
        if (slices == 0 || duration(thief, slices, cost) >= lead) return false;
    }
    thief.own = {victim->own.end - slices, victim->own.end};
    thief.dealt_from_run = 0;
    victim->own.end -= slices;
    return true;
}

bool Dealer::better_left_to_another(const Seat& seat, std::uint64_t slices, Seconds now) const {
    // With nothing in flight nobody would be asked again, so then the owner must go on.
    if (!seat.has_dealt || in_flight_ == 0) return false;
    const Seconds mine = free_in(seat, now) + duration(seat, slices, per_slice(seat, seat.compute));
    return std::any_of(seats_.begin(), seats_.end(), [&](const Seat& other) {
        return &other != &seat && other.compute > 0 &&
               done_in(other, now) + duration(other, seat.own.size(), per_slice_of(other, seat)) < mine;
    });
}

std::uint64_t Dealer::adaptive_size(const Seat& seat, Seconds now) const {
    const std::uint64_t smallest =
        std::max(seat.busy, std::min(seat.efficient, total_ / (8 * seats_.size())));
    if (seat.compute == 0) return seat.in_flight > 0 ? 0 : seat.longest > 0 ? seat.busy : smallest;

    double total_speed = 0;
    double slices_ahead = real(undealt_);
    for (const Seat& other : seats_) {
        const double its_speed = other.compute == 0 ? speed(seat) : speed(other);
        total_speed += its_speed;
        if (other.compute > 0) slices_ahead += free_in(other, now) * its_speed;
    }
    const double share = speed(seat) / total_speed;
    const Seconds cost = per_slice(seat, seat.compute);
    const Seconds time_left = slices_ahead / total_speed - free_in(seat, now);

    // The more pieces a device can afford, the smaller the part of what is left that it commits to each.
    const double part =
        std::clamp(4 * real(seat.affordable) / (real(total_) * share), 0.2, even_ ? 0.6 : 0.33);
    const Seconds longest = seat.longest > 0 ? std::min(seat.longest, longest_piece) : longest_piece;
    double slices = std::min(time_left * part, longest) / cost;
    double least = (even_ ? 6 : 4) * seat.overhead / cost;
    if (!even_) {
        // The next slices may cost far more than the last, so counts bound a piece as well as times.
        // And the slices left may cost far less than it seems, so that any piece may turn out to be the last.
        const double small_part = std::min(real(total_) * share / 16, real(total_) / total_speed / 48 / cost);
        slices = std::min({slices, small_part, real(undealt_) * share / 4, 2 * real(seat.dealt_from_run)});
        least = std::max(std::min(least, real(total_) / real(32 * seats_.size())), real(seat.affordable));
    }
    std::uint64_t size = std::max(smallest, round_down(whole_slices(std::max(slices, least)), seat.busy));
    if (seat.longest > 0)
        size = std::min(size, std::max(seat.busy, whole_slices(seat.longest / seat.compute)));
    const std::uint64_t wanted = std::min({size, seat.own.size(), seat.most});
    return better_left_to_another(seat, wanted, now) ? 0 : size;
}

/// Work-items may be of any weight, so the first piece is the least that fills the device. A small piece says
/// little about a large one, so sizes grow by steps. 0: wait for a timing.
std::uint64_t Dealer::bounded_size(const Seat& seat) {
    constexpr std::uint64_t fastest_growth = 64;
    if (seat.compute == 0) return seat.in_flight > 0 ? 0 : seat.busy;
    const std::uint64_t by_steps =
        std::max(seat.efficient, saturating_multiply(seat.dealt_from_run, fastest_growth));
    const std::uint64_t by_time =
        std::max(seat.busy, round_down(whole_slices(seat.longest / seat.compute), seat.busy));
    if (seat.timed_pieces != 1 || seat.measured_before) return by_time;
    return seat.in_flight > 1 ? 0 : std::min(by_steps, by_time);
}

std::optional<SliceRange> Dealer::offer(std::size_t hand, Seconds now) {
    Seat& seat = seats_[hand];
    if (seat.in_flight >= seat.depth) return std::nullopt;
    if (seat.own.empty() && !(adaptive_ && take_over(seat, now))) return std::nullopt;

    const SliceRange own = seat.own;
    if (const std::uint64_t border = std::exchange(seat.lower_border, 0))
        return SliceRange{own.begin, own.begin + border};
    if (const std::uint64_t border = std::exchange(seat.upper_border, 0))
        return SliceRange{own.end - border, own.end};

    std::uint64_t size = adaptive_          ? adaptive_size(seat, now)
                         : seat.longest > 0 ? bounded_size(seat)
                                            : own.size();
    if (size == 0) return std::nullopt;
    if (own.size() < size + std::min(seat.efficient / 2, seat.longest > 0 ? size / 4 + 1 : UINT64_MAX))
        size = own.size();  // leave no crumb behind
    // The first piece's data and the last one's results have nothing to hide behind, so those pieces are
    // small.
    if (seat.tapers && own.size() < 2 * seat.most && own.size() > std::max(2 * seat.efficient, seat.most / 3))
        size = std::min(size, divide_up(own.size(), 2));
    if (seat.tapers) size = std::min(size, seat.dealt_from_run + std::max(seat.efficient, seat.most / 4));
    return SliceRange{own.begin, own.begin + std::min({size, own.size(), seat.most})};
}

void Dealer::deal(std::size_t hand, SliceRange slices, Seconds now) {
    Seat& seat = seats_[hand];
    if (slices.begin == seat.own.begin) {
        seat.own.begin = slices.end;
    } else {
        seat.own.end = slices.begin;
    }
    if (seat.in_flight++ == 0) seat.since = now;
    seat.slices_in_flight += slices.size();
    seat.dealt_from_run += slices.size();
    seat.has_dealt = true;
    undealt_ -= slices.size();
    ++in_flight_;
}

void Dealer::skip(std::size_t hand, SliceRange slices) {
    seats_[hand].own.begin = slices.end;
    undealt_ -= slices.size();
}

void Dealer::finished(std::size_t hand, SliceRange slices, std::optional<Seconds> compute, Seconds now) {
    Seat& seat = seats_[hand];
    --in_flight_;
    --seat.in_flight;
    seat.slices_in_flight -= slices.size();
    const Seconds on_host = now - std::exchange(seat.since, now);
    // Without usable stamps, the host's clock still bounds the time of a piece that ran alone.
    if (!compute && seat.timed_pieces < 2 && seat.in_flight == 0 && (adaptive_ || seat.longest > 0))
        compute = on_host;
    if (!compute) return;

    const double counted = real(std::max(slices.size(), seat.busy));
    const Seconds latest = std::max(*compute, 1e-9) / counted;
    if (++seat.timed_pieces == 2 && seat.compute > 8 * latest)
        seat.timed_slices = seat.timed_seconds = seat.cost_squares = 0;  // it compiled
    seat.timed_slices += counted;
    seat.timed_seconds += latest * counted;
    seat.compute = even_ ? (latest + seat.timed_seconds / seat.timed_slices) / 2 : latest;

    seat.cost_squares += latest * latest * counted;
}

/// By the spread of the slices' costs among twins, which one slow piece among many barely widens.
std::optional<bool> Dealer::seemed_even() const {
    constexpr double largest_variance = 0.3;  // relative to the square of the mean
    std::optional<bool> even;
    for (const Seat& seat : seats_) {
        Seat sum;
        for (const Seat& other : seats_) {
            if (other.twin != seat.twin) continue;
            sum.timed_pieces += other.timed_pieces;
            sum.timed_slices += other.timed_slices;
            sum.timed_seconds += other.timed_seconds;
            sum.cost_squares += other.cost_squares;
        }
        if (sum.timed_pieces < 4 || sum.timed_seconds < 2 * seat.overhead * sum.timed_pieces) continue;
        const double variance =
            sum.cost_squares * sum.timed_slices / (sum.timed_seconds * sum.timed_seconds) - 1;
        even = even.value_or(true) && variance < largest_variance;
    }
    return even;
}

}  // namespace chorus
