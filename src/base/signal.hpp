/// Low-latency waiting between threads: spin first, then sleep.
#pragma once

#include "base/clock.hpp"

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

namespace chorus {

/// Waking from sleep takes tens of microseconds, so a wait that may be short spins first. The spin yields,
/// and so gives way to any thread with real work on the same core.
template <class Condition>
bool spin_until(Seconds limit, Condition condition) {
    for (const Seconds end = steady_now() + limit; !condition(); std::this_thread::yield()) {
        if (steady_now() >= end) return false;
    }
    return true;
}

/// A flag that any thread raises and one thread waits for.
class Signal {
public:
    void raise() {
        if (raised_.exchange(true) || !sleeping_) return;
        { const std::lock_guard lock(mutex_); }  // the sleeper is either before its test or asleep
        wake_.notify_one();
    }

    bool raised() const { return raised_; }

    /// Returns when the flag is raised or the time is up, and lowers the flag.
    void wait(Seconds spin, Seconds sleep) {
        const auto raised = [&] { return this->raised(); };
        if (!spin_until(spin, raised) && sleep > 0) {
            std::unique_lock lock(mutex_);
            sleeping_ = true;
            wake_.wait_for(lock, std::chrono::duration<Seconds>(sleep), raised);
            sleeping_ = false;
        }
        raised_.exchange(false);
    }

private:
    std::atomic<bool> raised_ = false;
    std::atomic<bool> sleeping_ = false;
    std::mutex mutex_;
    std::condition_variable wake_;
};

}  // namespace chorus
