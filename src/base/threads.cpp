#include "base/threads.hpp"

#include "base/files.hpp"
#include "base/text.hpp"

#include <fmt/core.h>

#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <exception>
#include <utility>

namespace chorus {
namespace {

Core first_sibling(Core core) {
    const auto list = try_read_file(
        fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", core), kibibyte);
    if (!list) return core;
    return parse_number<Core>(list->substr(0, list->find_first_not_of("0123456789"))).value_or(core);
}

}  // namespace

std::vector<Core> allowed_cores() {
    cpu_set_t set;
    if (::sched_getaffinity(::getpid(), sizeof set, &set) != 0) {  // more cores than a cpu_set_t holds
        CPU_ZERO(&set);
        for (Core core = 0; core < CPU_SETSIZE; ++core) CPU_SET(core, &set);
    }
    std::vector<std::pair<Core, Core>> by_sibling;
    for (Core core = 0; core < CPU_SETSIZE; ++core) {
        if (CPU_ISSET(core, &set)) by_sibling.emplace_back(first_sibling(core), core);
    }
    std::sort(by_sibling.begin(), by_sibling.end());

    std::vector<Core> cores;
    cores.reserve(by_sibling.size());
    for (const auto& entry : by_sibling) cores.push_back(entry.second);
    return cores;
}

std::vector<ThreadId> process_threads() {
    std::vector<ThreadId> threads;
    std::error_code error;
    for (std::filesystem::directory_iterator it("/proc/self/task", error), end; !error && it != end;
         it.increment(error)) {
        if (const auto id = parse_number<ThreadId>(it->path().filename().string())) threads.push_back(*id);
    }
    return threads;
}

void confine_thread(ThreadId thread, std::span<const Core> cores) {
    if (cores.empty()) return;
    cpu_set_t set;
    CPU_ZERO(&set);
    for (const Core core : cores) CPU_SET(core, &set);
    ::sched_setaffinity(thread, sizeof set, &set);
}

void mark_as_batch(ThreadId thread) {
    const sched_param parameters{};
    if (::sched_getscheduler(thread) == SCHED_OTHER) ::sched_setscheduler(thread, SCHED_BATCH, &parameters);
}

void request_short_time_slices() {
    struct {
        std::uint32_t size, policy;
        std::uint64_t flags;
        std::int32_t nice;
        std::uint32_t priority;
        std::uint64_t runtime, deadline, period;
    } attributes{};
    if (::syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0) return;
    attributes.runtime = 100'000;  // nanoseconds
    if (attributes.policy == SCHED_OTHER) ::syscall(SYS_sched_setattr, 0, &attributes, 0);
}

std::thread start_thread(const char* name, std::function<void()> body) {
    return std::thread([name, body = std::move(body)] {
        sigset_t signals;
        sigfillset(&signals);
        for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&signals, fault);
        ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
        ::pthread_setname_np(::pthread_self(), name);
        ::prctl(PR_SET_TIMERSLACK, 1000UL);  // nanoseconds; the default adds 50 us to every sleep
        request_short_time_slices();
        body();
    });
}

void in_parallel(std::size_t count, const std::function<void(std::size_t)>& body) {
    std::vector<std::exception_ptr> failures(count);
    const auto guarded = [&](std::size_t index) {
        try {
            body(index);
        } catch (...) {
            failures[index] = std::current_exception();
        }
    };
    {
        std::vector<std::jthread> threads;
        for (std::size_t index = 1; index < count; ++index) threads.emplace_back(guarded, index);
        if (count > 0) guarded(0);
    }
    for (const std::exception_ptr& failure : failures) {
        if (failure) std::rethrow_exception(failure);
    }
}

}  // namespace chorus
