#include "child.hpp"

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>
#include <fstream>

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

/// A signal to the whole process group, as from a terminal, reaches the child by itself and must not arrive
/// twice. Nothing in a signal says who else got it. So one more process stands in the group, and is asked.
class Witness {
public:
    /// The signals must be blocked.
    Witness() {
        std::array<int, 2> ends{-1, -1};
        process_ = ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0 ? ::fork() : -1;
        ::close(ends[process_ == 0 ? 0 : 1]);
        line_ = ends[process_ == 0 ? 1 : 0];
        if (process_ == 0) answer();
    }
    Witness(const Witness&) = delete;
    Witness& operator=(const Witness&) = delete;
    ~Witness() {
        ::close(line_);
        if (process_ > 0) ::waitpid(process_, nullptr, 0);
    }

    bool also_got(int number) const {
        return ::send(line_, &number, sizeof number, MSG_NOSIGNAL) > 0 &&
               ::read(line_, &number, sizeof number) > 0 && number > 0;
    }

private:
    [[noreturn]] void answer() const {
        constexpr timespec patience{0, 2'000'000};  // the sender may not have come to this process yet
        for (int number = 0; ::read(line_, &number, sizeof number) > 0;
             ::send(line_, &number, sizeof number, MSG_NOSIGNAL)) {
            sigset_t only;
            sigemptyset(&only);
            sigaddset(&only, number);
            number = ::sigtimedwait(&only, nullptr, &patience);
        }
        ::_exit(0);
    }

    pid_t process_;
    int line_;
};

int wait_passing_signals(pid_t child, const sigset_t& signals, const Witness& witness) {
    for (;;) {
        siginfo_t arrived{};
        if (::sigwaitinfo(&signals, &arrived) < 0) continue;
        int status = 0;
        if (arrived.si_signo == SIGCHLD && ::waitpid(child, &status, WNOHANG) == child) return status;
        if (arrived.si_signo == SIGCHLD) continue;
        const bool has_it = witness.also_got(arrived.si_signo) && ::getpgid(child) == ::getpgrp();
        if (!has_it && arrived.si_pid != child) ::kill(child, arrived.si_signo);
    }
}

bool is_executable(const std::filesystem::path& file) {
    std::error_code absent;
    return std::filesystem::is_regular_file(file, absent) && ::access(file.c_str(), X_OK) == 0;
}

/// What the system would run a script with, or else nothing. To the system, a CR is part of the name.
std::string interpreter_of(const std::filesystem::path& file) {
    constexpr std::size_t longest_line = 256;
    std::array<char, longest_line> start{};
    std::ifstream(file).get(start.data(), start.size());
    std::string_view line = start.data();
    if (!line.starts_with("#!")) return {};
    line.remove_prefix(std::min(line.find_first_not_of(" \t", 2), line.size()));
    return std::string(line.substr(0, line.find_first_of(" \t")));
}

/// The system's own words often blame the wrong thing.
std::string why_not_started(const std::string& program, int error) {
    std::error_code ignored;
    if (std::filesystem::is_directory(program, ignored)) return "it is a folder";
    if (error != ENOENT || !std::filesystem::exists(program, ignored))
        return std::generic_category().message(error);
    if (program.find('/') == std::string::npos)
        return "it is not on the PATH. Did you mean ./" + program + '?';
    return interpreter_of(program).ends_with('\r') ? "its lines end in CRLF. Save it with LF"
                                                   : "its interpreter is missing";
}

}  // namespace

bool can_be_started(const std::string& program) {
    const auto is_program = [](const std::filesystem::path& file) {
        if (!is_executable(file)) return false;
        const std::string interpreter = interpreter_of(file);
        return interpreter.empty() || is_executable(interpreter);
    };
    if (program.find('/') != std::string::npos) return is_program(program);
    const std::string folders = environment("PATH").value_or(".:/bin:/usr/bin");
    return std::ranges::any_of(split(folders, ':'), [&](std::string_view folder) {
        return is_program(std::filesystem::path(folder) / program);
    });
}

Ending run_child(std::vector<char*> command) {
    command.push_back(nullptr);
    const sigset_t signals = passed_signals();
    sigset_t before;
    ::pthread_sigmask(SIG_BLOCK, &signals, &before);
    const auto on_child_before =
        std::signal(SIGCHLD, SIG_DFL);  // if it were ignored, the status would be lost

    const Witness witness;
    std::array<int, 2> ends{};
    const pid_t parent = ::getpid();
    const pid_t child = ::pipe2(ends.data(), O_CLOEXEC) == 0 ? ::fork() : -1;
    if (child < 0) fail("cannot start {}: {}", command.front(), std::generic_category().message(errno));
    const Descriptor failure_in(ends[0]);
    Descriptor failure_out(ends[1]);
    if (child == 0) {
        ::prctl(PR_SET_PDEATHSIG, SIGKILL);  // the one signal that cannot be passed on
        static_cast<void>(std::signal(SIGCHLD, on_child_before));
        ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
        if (::getppid() == parent) ::execvp(command.front(), command.data());
        const auto cause = static_cast<char>(errno);
        failure_out.write_all({&cause, 1});
        ::_exit(not_found);
    }
    failure_out.close();

    unsigned char cause = 0;
    const bool started = ::read(failure_in.get(), &cause, 1) != 1;
    const int status = wait_passing_signals(child, signals, witness);
    if (!started) {
        fmt::print(stderr, "chorus: cannot start {}: {}\n", command.front(),
                   why_not_started(command.front(), cause));
        return {false, cause == ENOENT ? not_found : not_executable, 0};
    }
    if (WIFSIGNALED(status)) return {true, first_signal_status + WTERMSIG(status), WTERMSIG(status)};
    return {true, WEXITSTATUS(status), 0};
}

int end_likewise(const Ending& ending) {
    if (ending.signal == 0) return ending.status;
    const rlimit no_core{0, 0};  // it would overwrite the child's
    ::setrlimit(RLIMIT_CORE, &no_core);
    static_cast<void>(std::signal(ending.signal, SIG_DFL));
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, ending.signal);
    ::pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
    static_cast<void>(std::raise(ending.signal));
    return ending.status;
}

}  // namespace chorus::command_line
