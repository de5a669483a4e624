#include "frontends/icd/callback_thread.hpp"

namespace chorus::icd {

CallbackThread& CallbackThread::get() {
    static auto* const only = new CallbackThread;
    return *only;
}

CallbackThread::Calls CallbackThread::prepare(std::function<void()> call) {
    const std::lock_guard lock(mutex_);
    if (!thread_.joinable()) thread_ = std::thread([this] { serve(); });
    return {std::move(call)};
}

void CallbackThread::post(Calls& calls) noexcept {
    const std::lock_guard lock(mutex_);
    posted_ += calls.size();
    calls_.splice(calls_.end(), calls);
    changed_.notify_all();
}

void CallbackThread::catch_up() {
    constexpr std::chrono::milliseconds timeout{50};
    std::unique_lock lock(mutex_);
    const std::uint64_t due = posted_;
    if (done_ == due || done_ < given_up_on_ || std::this_thread::get_id() == thread_.get_id()) return;
    if (!changed_.wait_for(lock, timeout, [&] { return done_ >= due; })) given_up_on_ = done_ + 1;
}

void CallbackThread::serve() {
    std::unique_lock lock(mutex_);
    for (;;) {
        changed_.wait(lock, [&] { return !calls_.empty(); });
        std::function<void()> call = std::move(calls_.front());
        calls_.pop_front();
        lock.unlock();
        call();
        call = nullptr;  // outside the lock: this may destroy an object that has callbacks of its own
        lock.lock();
        ++done_;
        changed_.notify_all();
    }
}

}  // namespace chorus::icd
