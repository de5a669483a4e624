#pragma once

#include "exec/copy_pool.hpp"
#include "providers/simulated/virtual_clock.hpp"

namespace chorus {

/// Stands for the copy threads on the virtual clock: it does one task after another, at a set rate.
class SimulatedCopier {
public:
    SimulatedCopier(VirtualClock& clock, double rate, Deliver deliver)
        : clock_(clock), rate_(rate), deliver_(std::move(deliver)) {}

    void post(Ticket ticket, const CopyPool::Work& task) {
        const Seconds start = std::max(clock_.now(), free_at_);
        free_at_ = start + real(task.size) / rate_;
        pending_.push_back(
            {ticket, std::nullopt, CopyPool::attempt(task, 0, task.size), Span{start, free_at_}});
        clock_.wake_at(free_at_);
    }

    /// False if no task was due.
    bool advance() {
        if (pending_.empty() || pending_.front().stamps.value_or(Span()).end > clock_.now()) return false;
        Completion due = std::move(pending_.front());
        pending_.pop_front();
        deliver_({&due, 1});
        return true;
    }

private:
    VirtualClock& clock_;
    const double rate_;
    const Deliver deliver_;
    Seconds free_at_ = 0;
    std::deque<Completion> pending_;
};

}  // namespace chorus
