#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <thread>

namespace chorus::icd {

/// Calls the program's functions in order, on a thread that holds no lock and that no command waits for.
class CallbackThread {
public:
    /// It starts with the first call, and is never stopped.
    static CallbackThread& get();

    using Calls = std::list<std::function<void()>>;

    /// Does all that can fail, so that `post` cannot.
    Calls prepare(std::function<void()> call);
    void post(Calls& calls) noexcept;

    /// Programs take it for granted that an event's callbacks have run once they have waited for it. Nothing
    /// promises that, and a callback may need something that the waiter holds: so this gives up before long.
    void catch_up();

private:
    [[noreturn]] void serve();

    std::mutex mutex_;
    std::condition_variable changed_;
    Calls calls_;
    std::uint64_t posted_ = 0;
    std::uint64_t done_ = 0;
    std::uint64_t given_up_on_ = 0;
    std::thread thread_;
};

}  // namespace chorus::icd
