#include "client.hpp"

#include <algorithm>

namespace chorus::client {
namespace {

/// The loader may list others first, as when OCL_ICD_FILENAMES is set, and the tests would then test those.
class OnChorus : public testing::Environment {
    void SetUp() override {
        std::vector<cl::Platform> platforms;
        cl::Platform::get(&platforms);
        const auto found = std::ranges::find_if(platforms, [](const cl::Platform& platform) {
            return platform.getInfo<CL_PLATFORM_NAME>() == "Chorus";
        });
        ASSERT_TRUE(found != platforms.end()) << "the loader does not list Chorus. Use ctest, or chorus run";
        cl::Platform::setDefault(*found);
    }
};

// NOLINTNEXTLINE(bugprone-throwing-static-initialization,cert-err58-cpp): as GoogleTest registers its tests
[[maybe_unused]] const testing::Environment* const on_chorus =
    testing::AddGlobalTestEnvironment(new OnChorus);

}  // namespace
}  // namespace chorus::client
