/// Keeps the ranks of `chorus bench --cluster` in step. Until `start`, this process is the only one.
#pragma once

#include <cstdint>

namespace chorus::bench::ranks {

/// The benchmark is a program with an MPI of its own. Throws if it was built without.
void start();
void finish();
/// Ends all ranks, if there are any.
void abort();

unsigned own();
unsigned count();

/// A rank that waits for long sleeps, so that it slows no other.
void meet();
std::uint64_t as_on_first(std::uint64_t value);
std::uint64_t sum(std::uint64_t value);

inline bool first_says(bool value) {
    return as_on_first(value ? 1 : 0) != 0;
}

}  // namespace chorus::bench::ranks
