#include "base/process.hpp"

#include "base/clock.hpp"
#include "base/descriptor.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <optional>
#include <system_error>
#include <vector>

namespace chorus {
namespace {

[[noreturn]] void fail_to_start(const std::filesystem::path& program, int error) {
    fail("cannot start {}: {}", program.string(), std::generic_category().message(error));
}

pid_t spawn(const std::filesystem::path& program, std::vector<std::string> words, const Descriptor& input,
            const Descriptor& output) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input.get(), STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);

    std::string name = program.string();
    std::vector<char*> arguments{name.data()};
    for (std::string& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    pid_t child = 0;
    const int error = posix_spawn(&child, name.c_str(), &actions, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) fail_to_start(program, error);
    return child;
}

std::optional<std::string> read_until(const Descriptor& source, Seconds deadline,
                                      const std::stop_token& stop) {
    constexpr Seconds between_stop_checks = 5 * millisecond;
    std::string text;
    std::string block(64 * kibibyte, '\0');
    for (;;) {
        Seconds left = deadline - steady_now();
        if (left <= 0 || stop.stop_requested()) return std::nullopt;
        if (stop.stop_possible()) left = std::min(left, between_stop_checks);
        pollfd request{source.get(), POLLIN, 0};
        if (::poll(&request, 1, static_cast<int>(left / millisecond) + 1) <= 0) continue;
        const ssize_t count = ::read(source.get(), block.data(), block.size());
        if (count == 0) return text;
        if (count > 0) text.append(block, 0, static_cast<std::size_t>(count));
    }
}

}  // namespace

std::string run_filter(const std::filesystem::path& program, std::string_view input, Seconds limit,
                       std::span<const std::string> arguments, const std::stop_token& stop) {
    // The input is a file in memory: a pipe would raise SIGPIPE here if the child died early.
    const Descriptor input_file(::memfd_create("chorus-input", MFD_CLOEXEC));
    std::array<int, 2> ends{};
    if (!input_file || !input_file.write_all(input) || ::lseek(input_file.get(), 0, SEEK_SET) != 0 ||
        ::pipe2(ends.data(), O_CLOEXEC) != 0) {
        fail_to_start(program, errno);
    }
    const Descriptor read_end(ends[0]);
    Descriptor write_end(ends[1]);

    const pid_t child = spawn(program, {arguments.begin(), arguments.end()}, input_file, write_end);
    write_end.close();
    const auto output = read_until(read_end, steady_now() + limit, stop);
    if (!output) ::kill(child, SIGKILL);

    // A program that ignores SIGCHLD gets no status, so then only the output can show a failure.
    int status = 0;
    while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    const std::string name = program.filename().string();
    if (!output && stop.stop_requested()) fail("{} was stopped", name);
    if (!output) throw TimeLimitError(fmt::format("{} took more than {} s", name, limit));
    if (WIFSIGNALED(status)) {
        const std::string message = fmt::format("{} was ended by signal {}", name, WTERMSIG(status));
        if (std::ranges::count(std::array{SIGABRT, SIGSEGV, SIGILL, SIGBUS, SIGFPE, SIGTRAP},
                               WTERMSIG(status)) > 0)
            throw CrashError(message);
        throw Error(message);
    }
    if (WEXITSTATUS(status) != 0) fail("{} ended with status {}", name, WEXITSTATUS(status));
    return *output;
}

}  // namespace chorus
