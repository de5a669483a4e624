/// A periodic timer: while a Ticker lives, its own thread calls `tick` with pauses of `interval` between.
#pragma once

#include "base/signal.hpp"
#include "base/threads.hpp"

#include <atomic>
#include <functional>

namespace chorus {

class Ticker {
public:
    Ticker(const char* name, Seconds interval, std::function<void()> tick)
        : thread_(start_thread(name, [this, interval, tick = std::move(tick)] {
              for (signal_.wait(0, interval); !ending_; signal_.wait(0, interval)) tick();
          })) {}
    Ticker(const Ticker&) = delete;
    Ticker& operator=(const Ticker&) = delete;
    ~Ticker() {
        ending_ = true;
        signal_.raise();
        thread_.join();
    }

private:
    Signal signal_;
    std::atomic<bool> ending_ = false;
    std::thread thread_;
};

}  // namespace chorus
