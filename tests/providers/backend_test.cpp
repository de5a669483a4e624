/// The library's side of <chorus/sycl.hpp>.
#include "support/checks.hpp"
#include "support/lazy_backend.hpp"

namespace chorus::test {
namespace {

TEST(Backends, ACardsThreeQueuesKeepTheirOrderAndItsFailureIsMadeGood) {
    for (const std::size_t failing_launch : {0U, 1U, 20U}) {
        const Smoother runtime(failing_launch);
        std::vector<unsigned> expected(Smoother::count);
        std::iota(expected.begin(), expected.end(), 0);
        Buffer<unsigned> now(runtime, expected);
        Buffer<unsigned> next(runtime, now.size());
        for (int round = 0; round < 12; ++round, std::swap(now, next)) {
            if (round % 4 == 3) now.edit();
            runtime.step(now, next);
            const std::vector<unsigned> before = expected;
            for (std::size_t at = 0; at < before.size(); ++at)
                expected[at] = Smoother::smoothed(before.data(), at);
        }
        EXPECT_TRUE(std::ranges::equal(now.read(), expected)) << failing_launch;
        EXPECT_EQ(
            testing::Value(runtime.step(now, next).wait().notes, Contains(HasSubstr("fell off the bus"))),
            failing_launch > 0);
    }
}

}  // namespace
}  // namespace chorus::test
