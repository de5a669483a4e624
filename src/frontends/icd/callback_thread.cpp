#include "frontends/icd/callback_thread.hpp"

namespace chorus::icd {

CallbackThread& CallbackThread::get() {
    static auto* const only = new CallbackThread;
    return *only;
}

void CallbackThread::post(std::function<void()> call) {
    const std::lock_guard lock(mutex_);
    calls_.push_back(std::move(call));
    if (posted_++ == 0) thread_ = std::thread([this] { serve(); });
    changed_.notify_all();
}

void CallbackThread::catch_up() {
    constexpr std::chrono::milliseconds patience{50};
    std::unique_lock lock(mutex_);
    const std::uint64_t due = posted_;
    if (done_ == due || done_ < given_up_on_ || std::this_thread::get_id() == thread_.get_id()) return;
    if (!changed_.wait_for(lock, patience, [&] { return done_ >= due; })) given_up_on_ = done_ + 1;
}

void CallbackThread::serve() {
    std::unique_lock lock(mutex_);
    for (;;) {
        changed_.wait(lock, [&] { return !calls_.empty(); });
        std::function<void()> call = std::move(calls_.front());
        calls_.pop_front();
        lock.unlock();
        call();
        call = nullptr;  // it may hold the last reference to an object with callbacks of its own
        lock.lock();
        ++done_;
        changed_.notify_all();
    }
}

}  // namespace chorus::icd
