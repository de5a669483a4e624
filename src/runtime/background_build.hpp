/// Builds programs on threads of their own, a few at a time, while the user's program goes on.
#pragma once

#include "base/exit_guard.hpp"
#include "runtime/program_state.hpp"

#include <condition_variable>
#include <functional>

namespace chorus::detail {

class BackgroundBuild {
public:
    using Make = std::function<std::unique_ptr<ProgramState>(const std::stop_token&)>;

    /// The build begins when fewer than the allowed number are running, or when someone calls `take`.
    static std::shared_ptr<BackgroundBuild> start(Make make);
    explicit BackgroundBuild(Make make) : make_(std::move(make)) {}

    bool is_done() const { return is_done_; }
    void wait_for(Seconds patience);
    /// Waits for the build, and gives its result or throws its error. Call it once.
    std::unique_ptr<ProgramState> take();
    /// Kills the build's child processes. A driver's compiler that has begun cannot be stopped.
    void stop() { stop_.request_stop(); }

private:
    void run();

    Make make_;
    std::stop_source stop_;
    std::once_flag once_;
    std::unique_ptr<ProgramState> result_;
    std::exception_ptr error_;

    std::mutex mutex_;
    std::condition_variable done_;
    std::atomic<bool> is_done_ = false;
    /// A compiler that is still running when the process exits would find its own statics gone.
    ExitGuard exit_guard_{[this] {
        stop();
        run();
    }};
};

}  // namespace chorus::detail
