#include "ranks/ranks.hpp"

#include "base/error.hpp"

#ifdef CHORUS_WITH_MPI
#include "ranks/mpi_baselines.hpp"
#endif

namespace chorus::bench::ranks {
namespace {

int own_rank = 0;
int rank_count = 1;
bool is_started = false;

}  // namespace

#ifdef CHORUS_WITH_MPI

void start() {
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &own_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &rank_count);
    is_started = true;
}

void finish() {
    if (is_started) MPI_Finalize();
}

void abort() {
    if (is_started) MPI_Abort(MPI_COMM_WORLD, 1);
}

std::uint64_t sum(std::uint64_t value) {
    if (!is_started) return value;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(MPI_IN_PLACE, &value, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD, &request);
    wait_gently({&request, 1}, millisecond);
    return value;
}

#else

void start() {
    fail("this build has no MPI");
}
void finish() {}
void abort() {}
std::uint64_t sum(std::uint64_t value) {
    return value;
}

#endif

unsigned own() {
    return static_cast<unsigned>(own_rank);
}

unsigned count() {
    return static_cast<unsigned>(rank_count);
}

void meet() {
    if (is_started) sum(0);
}

std::uint64_t as_on_first(std::uint64_t value) {
    return sum(own_rank == 0 ? value : 0);
}

}  // namespace chorus::bench::ranks
