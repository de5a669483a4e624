#include "support/checks.hpp"

#include <cstdlib>

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): without a folder no test can run
    std::string program = chorus::module_containing(nullptr);
    argv[0] = program.data();  // some tests start it again
    testing::InitGoogleTest(&argc, argv);
    const chorus::test::TemporaryFolder cache;
    ::setenv("CHORUS_CACHE_DIR", cache.path().c_str(), 1);
    ::setenv("RC_PARAMS", "seed=1 max_success=200", 0);
    // PoCL then has enough compute units for eight sub-devices, on any machine.
    ::setenv("POCL_MAX_PTHREAD_COUNT", "8", 0);
    return RUN_ALL_TESTS();
}
