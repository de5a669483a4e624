#include "exec/copy_pool.hpp"

#include <algorithm>
#include <bit>

namespace chorus {
namespace {

// A task goes to all threads if it gives each a part worth having.
constexpr Bytes smallest_part = 128 * kibibyte;
constexpr Bytes largest_part = 512 * kibibyte;

/// While a transfer streams, the next task is at most this far away.
constexpr Seconds spin_between_tasks = 100 * microsecond;

}  // namespace

CopyPool::~CopyPool() {
    {
        const std::lock_guard lock(mutex_);
        stopping_ = true;
    }
    wake_.notify_all();
    for (std::thread& thread : threads_) thread.join();
}

void CopyPool::post(Ticket ticket, Work task) {
    const Bytes size = task.size;
    {
        const std::lock_guard lock(mutex_);
        while (threads_.size() < thread_count_)
            threads_.push_back(start_thread("chorus-copy", [this] { serve(); }));
        queue_.push_back(std::make_shared<Posted>(Posted{std::move(task), {ticket}}));
        has_work_ = true;
    }
    if (size > smallest_part) {
        wake_.notify_all();
    } else {
        wake_.notify_one();
    }
}

std::string CopyPool::attempt(const Work& task, Bytes offset, Bytes size) {
    try {
        task.work(offset, size);
        return {};
    } catch (const std::exception& error) {
        return std::string("an operator threw: ") + error.what();
    } catch (...) {
        return "an operator threw";
    }
}

void CopyPool::serve() {
    for (;;) {
        spin_until(spin_between_tasks, [&] { return has_work_.load(); });
        std::unique_lock lock(mutex_);
        wake_.wait(lock, [&] { return stopping_ || !queue_.empty(); });
        if (queue_.empty()) return;

        const std::shared_ptr<Posted> posted = queue_.front();
        const Bytes offset = posted->handed_out;
        if (offset == 0) posted->began = steady_now();
        const Bytes part =
            std::clamp(std::bit_floor(posted->task.size / thread_count_), smallest_part, largest_part);
        const Bytes size = std::min(round_up(part, posted->task.grain), posted->task.size - offset);
        posted->handed_out += size;
        if (posted->handed_out == posted->task.size) queue_.pop_front();
        has_work_ = !queue_.empty();

        lock.unlock();
        std::string error = attempt(posted->task, offset, size);
        lock.lock();

        if (!error.empty()) posted->completion.error = std::move(error);
        posted->done += size;
        if (posted->done < posted->task.size) continue;
        lock.unlock();
        posted->completion.stamps = {posted->began, steady_now()};
        deliver_({&posted->completion, 1});
    }
}

}  // namespace chorus
