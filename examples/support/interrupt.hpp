#pragma once

#include <unistd.h>

#include <chrono>
#include <csignal>
#include <stop_token>
#include <thread>

namespace example {

inline constexpr int interrupted_status = 130;

/// Turns Ctrl-C and SIGTERM into a stop request. Call it before any thread starts: PoCL installs handlers of
/// its own, and only signals that every thread blocks are safe from those.
///
/// A program that is still compiling cannot answer, so the process ends soon afterwards in any case.
inline std::stop_token stop_on_interrupt() {
    sigset_t signals;
    sigemptyset(&signals);
    for (const int signal : {SIGINT, SIGTERM}) sigaddset(&signals, signal);
    ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    const std::stop_source source;
    std::thread([signals, source] {
        int received = 0;
        ::sigwait(&signals, &received);
        source.request_stop();
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
        ::_exit(interrupted_status);
    }).detach();
    return source.get_token();
}

}  // namespace example
