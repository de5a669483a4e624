/// Time that passes only when everyone is waiting, and then jumps to the next thing that happens.
#pragma once

#include "exec/simulation.hpp"

#include <deque>
#include <set>

namespace chorus {

class VirtualClock final : public Simulation {
public:
    /// The host does one copy after another at this rate. With 0, its work takes no time.
    explicit VirtualClock(double copy_rate = 0) : copy_rate_(copy_rate) {}

    Seconds now() const override { return now_; }
    void wake_at(Seconds time) override { wakes_.insert(time); }

    /// The host is busy for so long, and hears of nothing meanwhile.
    void pass(Seconds time) { now_ += time; }

    bool advance() override {
        if (wakes_.empty()) return false;
        now_ = std::max(now_, wakes_.extract(wakes_.begin()).value());
        return true;
    }

    bool delay(Completion& completion, Bytes size) override {
        if (copy_rate_ == 0) return false;
        const Seconds start = std::max(now_, free_at_);
        free_at_ = start + real(size) / copy_rate_;
        completion.stamps = {start, free_at_};
        wake_at(free_at_);
        delayed_.push_back(completion);
        return true;
    }

    std::optional<Completion> take_due() override {
        if (delayed_.empty() || delayed_.front().stamps->end > now_) return std::nullopt;
        Completion due = std::move(delayed_.front());
        delayed_.pop_front();
        return due;
    }

private:
    const double copy_rate_;
    Seconds now_ = 0;
    Seconds free_at_ = 0;
    std::set<Seconds> wakes_;
    std::deque<Completion> delayed_;
};

}  // namespace chorus
