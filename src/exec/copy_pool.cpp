#include "exec/copy_pool.hpp"

#include "base/error.hpp"
#include "core/tuning.hpp"

#include <algorithm>
#include <bit>

namespace chorus {

void CopyPool::stop() {
    {
        const std::lock_guard lock(mutex_);
        stopping_ = true;
    }
    wake_.notify_all();
    for (std::thread& thread : std::exchange(threads_, {})) thread.join();
}

void CopyPool::post(Ticket ticket, Work work) {
    const Bytes size = work.size;
    {
        const std::lock_guard lock(mutex_);
        threads_.reserve(thread_count_);  // a thread that could not be stored would end the process
        while (threads_.size() < thread_count_)
            threads_.push_back(start_thread("chorus-copy", [this] { serve(); }));
        queue_.push_back(std::make_shared<Posted>(Posted{std::move(work), {ticket}}));
        has_work_ = true;
    }
    if (size > tuning::smallest_thread_copy) {
        wake_.notify_all();
    } else {
        wake_.notify_one();
    }
}

std::string CopyPool::attempt(const Work& work, Bytes offset, Bytes size) {
    try {
        work.run(offset, size);
        return {};
    } catch (const std::exception& error) {
        return message_of(error);
    } catch (...) {
        return "an operator threw";
    }
}

void CopyPool::serve() {
    for (;;) {
        spin_until(tuning::spin_between_tasks, [&] { return has_work_.load(); });
        std::unique_lock lock(mutex_);
        wake_.wait(lock, [&] { return stopping_ || !queue_.empty(); });
        if (queue_.empty()) return;

        const std::shared_ptr<Posted> posted = queue_.front();
        const Bytes offset = posted->assigned;
        if (offset == 0) posted->began = steady_now();
        const Bytes part = std::clamp(std::bit_floor(posted->work.size / thread_count_),
                                      tuning::smallest_thread_copy, tuning::largest_thread_copy);
        const Bytes size = std::min(round_up(part, posted->work.grain), posted->work.size - offset);
        posted->assigned += size;
        if (posted->assigned == posted->work.size) queue_.pop_front();
        has_work_ = !queue_.empty();

        lock.unlock();
        std::string error;
        try {
            error = attempt(posted->work, offset, size);
        } catch (const std::bad_alloc&) {
            error = "out of memory";  // short enough to need no allocation
        }
        lock.lock();

        if (!error.empty()) posted->completion.error = std::move(error);
        posted->done += size;
        if (posted->done < posted->work.size) continue;
        lock.unlock();
        posted->completion.stamps = {posted->began, steady_now()};
        posted->work = {};  // what the work captured may be gone once the completion is delivered
        deliver_({the_host, {&posted->completion, 1}});
    }
}

}  // namespace chorus
