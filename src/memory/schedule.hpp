/// Builds the graph of steps: each new step waits for the unfinished steps with which it has a hazard.
#pragma once

#include "core/step.hpp"
#include "core/tuning.hpp"
#include "memory/hazards.hpp"

#include <utility>
#include <vector>

namespace chorus {

class Schedule {
public:
    struct Touch {
        Hazards* hazards;
        Box box;
        Hazards::Mode mode;
    };

    static constexpr ByteRange everything{0, UINT64_MAX};

    /// `touch` and `follow` say what the next step waits for.
    void touch(Hazards& hazards, const Box& box, Hazards::Mode mode) {
        hazards.collect(box, mode, book_, after_);
        touches_.push_back({&hazards, box, mode});
        if (hazards.size(mode) <= tuning::most_hazards) return;
        Step& join = steps_.emplace_back();
        join.ticket = book_.issue();
        hazards.collapse(mode, join.ticket, join.after);
    }

    void follow(Ticket earlier) {
        if (book_.pending(earlier)) add_ticket(after_, earlier);
    }

    Ticket add(DeviceId device, Step::Action action) {
        const Ticket ticket = add_unordered(device, std::move(action));
        order();
        return ticket;
    }

    /// Later steps wait for this one only once `order` is called, so a launch's chunks can run side by side.
    Ticket add_unordered(DeviceId device, Step::Action action) {
        const Ticket ticket = book_.issue();
        steps_.push_back({ticket, device, chunk_, std::move(action), std::exchange(after_, {})});
        owners_.resize(touches_.size(), ticket);
        return ticket;
    }

    void order() {
        // Writes go first: a write replaces the reads recorded before it, but does not wait for its batch's.
        for (const Hazards::Mode mode : {Hazards::Mode::write, Hazards::Mode::read}) {
            for (std::size_t i = 0; i < touches_.size(); ++i) {
                if (touches_[i].mode == mode)
                    touches_[i].hazards->record(touches_[i].box, mode, owners_[i], book_);
            }
        }
        touches_.clear();
        owners_.clear();
    }

    /// Makes a step with effects that no hazard shows wait for the previous such step.
    void order_side_effects(Step& step) {
        if (book_.pending(last_side_effect_)) add_ticket(step.after, last_side_effect_);
        last_side_effect_ = step.ticket;
    }

    /// The sequence number of the task that is being planned.
    std::uint64_t task() const { return task_; }
    void serve_task(std::uint64_t sequence) { task_ = sequence; }
    void serve_chunk(std::uint32_t chunk) { chunk_ = chunk; }

    /// The steps added since the list was last cleared. Whoever carries them out retires their tickets.
    std::vector<Step>& steps() { return steps_; }
    void retire(Ticket ticket, bool reusable = true) { book_.retire(ticket, reusable); }
    const TicketBook& book() const { return book_; }

    /// Counts every step as finished, and drops any that is half planned.
    void reset() {
        TicketBook book = book_;
        book.retire_all();
        *this = {};
        book_ = std::move(book);
    }

private:
    TicketBook book_;
    std::vector<Step> steps_;
    Tickets after_;
    std::vector<Touch> touches_;
    std::vector<Ticket> owners_;
    Ticket last_side_effect_;
    std::uint64_t task_ = 0;
    std::uint32_t chunk_ = Step::no_chunk;
};

}  // namespace chorus
