#pragma once

#include "exec/device_worker.hpp"

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace chorus {

/// Threads for the host's own work on memory: staging, filling and merging. One core cannot keep up with a
/// PCIe link, so each task is shared out in parts. The threads start with the first task.
class CopyPool {
public:
    struct Work {
        Bytes size = 0;
        Bytes grain = 1;  ///< Parts start at multiples of this.
        std::function<void(Bytes offset, Bytes size)> run;
        bool is_foreign = false;  ///< It enters a driver or calls the user's code, so no lock may be held.
    };

    CopyPool(unsigned threads, Deliver deliver) : thread_count_(threads), deliver_(std::move(deliver)) {}
    CopyPool(const CopyPool&) = delete;
    CopyPool& operator=(const CopyPool&) = delete;
    ~CopyPool() { stop(); }

    void stop();

    unsigned threads() const { return thread_count_; }
    void post(Ticket ticket, Work work);

    /// Does part of a task on the calling thread, and returns what it threw, if anything.
    static std::string attempt(const Work& work, Bytes offset, Bytes size);

private:
    struct Posted {
        Work work;
        Completion completion;
        Bytes handed_out = 0;
        Bytes done = 0;
        Seconds began = 0;
    };

    void serve();

    const unsigned thread_count_;
    const Deliver deliver_;
    std::mutex mutex_;
    std::condition_variable wake_;
    std::deque<std::shared_ptr<Posted>> queue_;
    std::atomic<bool> has_work_ = false;
    bool stopping_ = false;
    std::vector<std::thread> threads_;
};

}  // namespace chorus
