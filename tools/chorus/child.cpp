#include "child.hpp"

#include "base/descriptor.hpp"
#include "base/error.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <array>
#include <csignal>

namespace chorus::command_line {
namespace {

constexpr int not_found = 127;
constexpr int not_executable = 126;
constexpr int first_signal_status = 128;

/// All that one process sends another. Those that stop and continue act on the whole group by themselves.
sigset_t passed_signals() {
    sigset_t signals;
    sigemptyset(&signals);
    for (const int number :
         {SIGHUP, SIGINT, SIGQUIT, SIGABRT, SIGUSR1, SIGUSR2, SIGPIPE, SIGALRM, SIGTERM, SIGWINCH, SIGCHLD})
        sigaddset(&signals, number);
    for (int number = SIGRTMIN; number <= SIGRTMAX; ++number) sigaddset(&signals, number);
    return signals;
}

int wait_passing_signals(pid_t child, const sigset_t& signals) {
    for (;;) {
        siginfo_t arrived{};
        if (::sigwaitinfo(&signals, &arrived) < 0) continue;
        int status = 0;
        if (arrived.si_signo == SIGCHLD && ::waitpid(child, &status, WNOHANG) == child) return status;
        // What the terminal sends reaches the child by itself, and must not arrive twice. Only a hang-up may
        // be for this process alone.
        const bool from_terminal =
            arrived.si_code == SI_KERNEL && (arrived.si_signo != SIGHUP || ::getsid(0) != ::getpid());
        if (arrived.si_signo != SIGCHLD && !from_terminal && arrived.si_pid != child)
            ::kill(child, arrived.si_signo);
    }
}

}  // namespace

Ending run_child(std::vector<char*> command) {
    command.push_back(nullptr);
    const sigset_t signals = passed_signals();
    sigset_t before;
    ::pthread_sigmask(SIG_BLOCK, &signals, &before);
    const auto on_child_before =
        std::signal(SIGCHLD, SIG_DFL);  // if it were ignored, the status would be lost

    std::array<int, 2> ends{};
    const pid_t parent = ::getpid();
    const pid_t child = ::pipe2(ends.data(), O_CLOEXEC) == 0 ? ::fork() : -1;
    if (child < 0) fail("cannot start {}: {}", command.front(), std::generic_category().message(errno));
    const Descriptor failure_in(ends[0]);
    Descriptor failure_out(ends[1]);
    if (child == 0) {
        ::prctl(PR_SET_PDEATHSIG, SIGKILL);  // the one signal that cannot be passed on
        std::signal(SIGCHLD, on_child_before);
        ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
        if (::getppid() == parent) ::execvp(command.front(), command.data());
        const auto cause = static_cast<char>(errno);
        failure_out.write_all({&cause, 1});
        ::_exit(not_found);
    }
    failure_out.close();

    unsigned char cause = 0;
    const bool started = ::read(failure_in.get(), &cause, 1) != 1;
    const int status = wait_passing_signals(child, signals);
    if (!started) {
        fmt::print(stderr, "chorus: cannot start {}: {}\n", command.front(),
                   std::generic_category().message(cause));
        return {false, cause == ENOENT ? not_found : not_executable, 0};
    }
    if (WIFSIGNALED(status)) return {true, first_signal_status + WTERMSIG(status), WTERMSIG(status)};
    return {true, WEXITSTATUS(status), 0};
}

int end_likewise(const Ending& ending) {
    if (ending.signal == 0) return ending.status;
    const rlimit no_core{0, 0};  // it would overwrite the child's
    ::setrlimit(RLIMIT_CORE, &no_core);
    std::signal(ending.signal, SIG_DFL);
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, ending.signal);
    ::pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
    std::raise(ending.signal);
    return ending.status;
}

}  // namespace chorus::command_line
