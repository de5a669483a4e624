#include "runtime/background_build.hpp"

#include "base/error.hpp"
#include "base/threads.hpp"
#include "core/tuning.hpp"

#include <deque>

namespace chorus::detail {
namespace {

/// Builds begin in the order of their requests. A thread ends when it finds none waiting.
struct Builders {
    std::mutex mutex;
    std::deque<std::function<void()>> waiting;
    std::size_t threads = 0;

    void serve() {
        std::unique_lock lock(mutex);
        while (!waiting.empty()) {
            std::function<void()> build = std::move(waiting.front());
            waiting.pop_front();
            lock.unlock();
            std::exchange(build, nullptr)();  // the build may be destroyed here, which enters its driver
            lock.lock();
        }
        --threads;
    }
};

}  // namespace

std::shared_ptr<BackgroundBuild> BackgroundBuild::start(Make make) {
    static auto& builders = *new Builders;  // leaked, since its threads may outlast the statics
    static const std::size_t most_threads =
        std::max<std::size_t>(1, allowed_cores().size() / tuning::cores_per_builder);
    auto build = std::make_shared<BackgroundBuild>(std::move(make));
    const std::lock_guard lock(builders.mutex);
    builders.waiting.emplace_back([build] { build->run(); });
    if (builders.threads < most_threads) {
        start_thread("chorus-build", [] { builders.serve(); }).detach();
        ++builders.threads;
    }
    return build;
}

void BackgroundBuild::run() {
    std::call_once(once_, [this] {
        try {
            if (stop_.stop_requested()) fail("the build was stopped");
            result_ = make_(stop_.get_token());
        } catch (const std::exception&) {
            error_ = std::current_exception();
        }
        make_ = nullptr;
        const std::lock_guard lock(mutex_);
        is_done_ = true;
        done_.notify_all();
    });
}

void BackgroundBuild::wait_for(Seconds patience) {
    std::unique_lock lock(mutex_);
    done_.wait_for(lock, std::chrono::duration<Seconds>(patience), [this] { return is_done(); });
}

std::unique_ptr<ProgramState> BackgroundBuild::take() {
    run();
    if (error_) std::rethrow_exception(error_);
    return std::move(result_);
}

}  // namespace chorus::detail
