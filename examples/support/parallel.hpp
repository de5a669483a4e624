#pragma once

#include <algorithm>
#include <atomic>
#include <thread>
#include <vector>

namespace example {

/// Calls `body(0)` to `body(count - 1)`, so that checking a result on the host takes no longer than it must.
template <class Body>
void on_all_cores(std::size_t count, const Body& body) {
    std::atomic<std::size_t> next = 0;
    std::vector<std::jthread> threads(std::max(1U, std::thread::hardware_concurrency()));
    for (std::jthread& thread : threads) {
        thread = std::jthread([&] {
            for (std::size_t index = next++; index < count; index = next++) body(index);
        });
    }
}

}  // namespace example
