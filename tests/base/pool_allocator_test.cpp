#include "base/pool_allocator.hpp"

#include <gtest/gtest.h>

#include <thread>
#include <vector>

namespace chorus::test {
namespace {

TEST(PoolAllocator, KeepsArraysOfEveryLengthApartWhileAnotherThreadFreesSome) {
    using Array = std::vector<std::uint64_t, PoolAllocator<std::uint64_t>>;
    std::vector<Array> earlier;
    for (int round = 0; round < 4; ++round) {
        const std::jthread freeing([old = std::move(earlier)]() mutable { old.clear(); });
        earlier = {};
        for (std::size_t index = 0; index < 500; ++index) earlier.emplace_back(index % 100, index);
        for (std::size_t index = 0; index < earlier.size(); ++index)
            ASSERT_EQ(earlier[index], Array(index % 100, index));
    }
}

}  // namespace
}  // namespace chorus::test
