#include "sched/frame_scheduler.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace chorus {
namespace {

/// Ends are heard of in bunches, so a period is a mean, over about this many frames.
constexpr unsigned frames_in_mean = 16;

/// A device that adds less to the rate is not worth the frames that must be in flight to use it.
constexpr double least_useful_rate = 0.02;

/// Devices that add more to the rate are not suspected of costing the others as much.
constexpr double most_minor_rate = 0.3;

/// A trial may hold up the sink for one frame of a slow device. So it comes after this many such times.
constexpr double periods_before_trial = 100;

/// How far ahead the waiting frames must reach, in periods of the slowest device, for that to be given its
/// next frame before it has ended the last.
constexpr double reach_in_periods = 1.4;

/// Until a first frame has ended, only the ratios of the guesses mean anything.
constexpr Seconds unmeasured_period = 1;
constexpr Seconds dropped_period = 1e12;

}  // namespace

FrameDealer::FrameDealer(std::span<const Hand> hands, std::size_t stops)
    : stops_(stops), periods_(hands.size()), finishes_(hands.size()) {
    for (const Hand& hand : hands) seats_.push_back({hand});
    believe();
}

void FrameDealer::restart(Seconds now) {
    for (Seat& seat : seats_) {
        seat = {static_cast<const Hand&>(seat), seat.speed};
        seat.since = now;
    }
    last_end_.reset();
    find_minor_devices();
}

void FrameDealer::drop(std::size_t hand) {
    if (!std::exchange(seats_[hand].speed.dropped, true)) believe();
}

void FrameDealer::believe() {
    const Seat* known = nullptr;
    for (const Seat& seat : seats_) {
        if (seat.speed.samples > 0 && (known == nullptr || seat.speed.period < known->speed.period))
            known = &seat;
    }
    const Seconds work =
        known == nullptr
            ? unmeasured_period * std::ranges::max(seats_, {}, &Seat::nominal_speed).nominal_speed
            : known->speed.in_kernels * known->nominal_speed;
    for (std::size_t hand = 0; hand < seats_.size(); ++hand) {
        const Seat& seat = seats_[hand];
        const Seconds guess = std::max(seat.transfer, work / seat.nominal_speed);
        // A first frame pays for compiling and allocating, which must not cost the device its second.
        periods_[hand] = seat.speed.samples == 0   ? guess
                         : seat.speed.samples == 1 ? std::min(guess, seat.speed.period)
                                                   : seat.speed.period;
        periods_[hand] = seat.speed.dropped ? dropped_period : std::max(periods_[hand], microsecond);
    }
    find_minor_devices();
}

void FrameDealer::find_minor_devices() {
    const Seconds shortest = std::ranges::min(periods_);
    const auto is_slow = [&](Seconds period) { return period > 2 * shortest; };
    double rate = 0;
    double slow_rate = 0;
    for (const Seconds period : periods_) {
        rate += 1 / period;
        slow_rate += is_slow(period) ? 1 / period : 0;
    }
    for (std::size_t hand = 0; hand < seats_.size(); ++hand)
        seats_[hand].minor = is_slow(periods_[hand]) && slow_rate < most_minor_rate * rate;
}

bool FrameDealer::has_room(const Seat& seat) const {
    const bool believed = seat.speed.samples > 1 || seats_.size() == 1;
    return seat.legs < seat.depth && seat.frames < (believed ? seat.depth * stops_ : 1 + seat.speed.samples);
}

Seconds FrameDealer::free_in(std::size_t hand, Seconds now) const {
    const Seat& seat = seats_[hand];
    if (seat.frames == 0) return seat.transfer;  // its stages have nothing to hide behind
    // A frame that is overdue is not about to end: the longer it has taken, the longer it is likely to take.
    const Seconds running = now - seat.since;
    const Seconds period = periods_[hand];
    return std::max(period - running, (running - period) / 2) + real(seat.frames - 1) * period;
}

std::optional<FrameDealer::Deal> FrameDealer::by_shares(bool regardless) const {
    const auto next = std::ranges::min_element(
        seats_, {}, [](const Seat& seat) { return real(seat.dealt + 1) / seat.share; });
    if (!regardless && next->legs >= 2 * next->depth) return std::nullopt;
    return Deal{0, static_cast<std::size_t>(next - seats_.begin())};
}

std::optional<FrameDealer::Deal> FrameDealer::by_finish(std::size_t waiting, Seconds now, bool regardless) {
    for (std::size_t hand = 0; hand < seats_.size(); ++hand)
        finishes_[hand] = is_benched(seats_[hand]) ? std::numeric_limits<Seconds>::infinity()
                                                   : free_in(hand, now) + periods_[hand];
    for (std::size_t position = 0; position < waiting; ++position) {
        const auto hand = static_cast<std::size_t>(std::ranges::min_element(finishes_) - finishes_.begin());
        if (regardless || has_room(seats_[hand])) return Deal{position, hand};
        finishes_[hand] += periods_[hand];
    }
    return std::nullopt;
}

/// A device that gets no frames may have been misjudged, or have become faster.
std::optional<std::size_t> FrameDealer::due_for_trial(Seconds now) const {
    for (std::size_t hand = 0; hand < seats_.size(); ++hand) {
        const Seat& seat = seats_[hand];
        if (seat.frames == 0 && !is_benched(seat) &&
            now - seat.since > (periods_before_trial + seat.speed.patience) * periods_[hand])
            return hand;
    }
    return std::nullopt;
}

std::optional<FrameDealer::Deal> FrameDealer::deal(std::size_t waiting, Seconds now, bool regardless) {
    if (waiting == 0) return std::nullopt;
    const bool fixed = seats_.front().share > 0;
    std::optional<Deal> deal = fixed ? by_shares(regardless) : by_finish(waiting, now, regardless);
    const std::optional<std::size_t> tried = deal || fixed ? std::nullopt : due_for_trial(now);
    if (tried) deal = Deal{waiting - 1, *tried};
    if (!deal) return std::nullopt;

    Seat& seat = seats_[deal->hand];
    seat.on_trial = tried.has_value();
    seat.speed.patience = tried ? 2 * seat.speed.patience + periods_before_trial : 0;
    if (seat.frames++ == 0) seat.since = now;
    ++seat.dealt;
    leg_began(deal->hand, now);
    return deal;
}

void FrameDealer::count_busy_time(Seat& seat, Seconds now) {
    if (seat.legs > 0) seat.busy += now - seat.busy_counted_to;
    seat.busy_counted_to = now;
}

void FrameDealer::leg_began(std::size_t hand, Seconds now) {
    count_busy_time(seats_[hand], now);
    ++seats_[hand].legs;
}

void FrameDealer::leg_ended(std::size_t hand, Seconds now) {
    count_busy_time(seats_[hand], now);
    --seats_[hand].legs;
}

void FrameDealer::frame_ended(std::size_t hand, Seconds in_kernels, Seconds now) {
    Seat& seat = seats_[hand];
    Speed& speed = seat.speed;
    count_busy_time(seat, now);
    if (std::exchange(seat.on_trial, false))
        speed.samples = std::min(speed.samples, 1U);  // the old ones are stale
    // The second sample replaces the first.
    const double weight = 1.0 / std::clamp(speed.samples, 1U, frames_in_mean);
    speed.period += (std::exchange(seat.busy, 0) - speed.period) * weight;
    speed.in_kernels += (in_kernels - speed.in_kernels) * weight;
    speed.samples = std::min(speed.samples + 1, frames_in_mean);
    --seat.frames;
    seat.since = now;
    believe();
    if (last_end_ && std::ranges::any_of(seats_, &Seat::minor))
        duel_.frame_ended(now - *last_end_, frames_wanted());
    last_end_ = now;
}

std::size_t FrameDealer::frames_wanted() const {
    const Seconds shortest = std::ranges::min(periods_);
    const auto useful = [&](std::size_t hand) {
        return (seats_[hand].share > 0 && !seats_[hand].speed.dropped) ||
               (!is_benched(seats_[hand]) && shortest / periods_[hand] >= least_useful_rate);
    };
    Seconds reach = 0;
    for (std::size_t hand = 0; hand < seats_.size(); ++hand) {
        if (useful(hand)) reach = std::max(reach, reach_in_periods * periods_[hand]);
    }
    std::size_t frames = 1 + stops_;  // one is with the source, and one may be at each stop
    for (std::size_t hand = 0; hand < seats_.size(); ++hand) {
        if (!useful(hand)) continue;
        frames += stops_ * std::max<std::size_t>(seats_[hand].depth,
                                                 static_cast<std::size_t>(std::ceil(reach / periods_[hand])));
    }
    return frames;
}

}  // namespace chorus
