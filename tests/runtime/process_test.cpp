#include "support/drivers.hpp"

#include <sys/wait.h>
#include <unistd.h>

namespace chorus::test {
namespace {

TEST(Process, AForkedChildGetsAnErrorAndTheParentGoesOn) {
    const Buffer<std::uint64_t> ids(in_place(), 1024);
    const Kernel note = kernel_of(
        in_place(), "kernel void k(global ulong* ids) { ids[get_global_id(0)] = get_global_id(0); }");
    const auto launch = [&] { note(ids.size(), ids); };
    launch();
    const pid_t child = ::fork();
    if (child == 0) {
        ::alarm(20);
        const std::array errors{error_of(launch), error_of([&] { ids.read(); }), error_of([] { Runtime(); }),
                                error_of([] { in_place().wait(); })};
        ::_exit(std::ranges::all_of(
                    errors,
                    [](const std::string& error) { return error.find("was forked") != std::string::npos; })
                    ? 0
                    : 1);
    }
    int status = -1;
    ::waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
    EXPECT_EQ(ids.read().back(), ids.size() - 1);
}

}  // namespace
}  // namespace chorus::test
