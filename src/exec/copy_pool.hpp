/// A thread pool for the host's work on memory: staging, filling and merging. One core cannot keep up with a
/// PCIe link, so the work is divided among the threads, which start on first use.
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

class CopyPool {
public:
    struct Work {
        Bytes size = 0;
        Bytes grain = 1;  ///< Each thread's range starts at a multiple of this.
        std::function<void(Bytes offset, Bytes size)> run;
        bool is_foreign = false;  ///< `run` enters a driver or user code, so no lock may be held.
    };

    CopyPool(unsigned threads, Deliver deliver) : thread_count_(threads), deliver_(std::move(deliver)) {}
    CopyPool(const CopyPool&) = delete;
    CopyPool& operator=(const CopyPool&) = delete;
    ~CopyPool() { stop(); }

    void stop();

    unsigned threads() const { return thread_count_; }
    void post(Ticket ticket, Work work);

    /// Does a range of the work on the calling thread. Returns the message of any exception.
    static std::string attempt(const Work& work, Bytes offset, Bytes size);

private:
    struct Posted {
        Work work;
        Completion completion;
        Bytes assigned = 0;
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
