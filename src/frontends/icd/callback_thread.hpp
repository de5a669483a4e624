/// Runs the program's callbacks in order, on a thread that holds no lock and that no command waits for.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <thread>

namespace chorus::icd {

class CallbackThread {
public:
    /// The thread starts with the first `prepare`, and is never stopped.
    static CallbackThread& get();

    using Calls = std::list<std::function<void()>>;

    /// Does all that can fail, so that `post` cannot.
    Calls prepare(std::function<void()> call);
    void post(Calls& calls) noexcept;

    /// Waits for the callbacks posted so far, since programs assume that they have run once a wait returns.
    /// OpenCL does not promise that, and a callback may need a lock that the caller holds, so this times out.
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
