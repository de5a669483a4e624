/// A program whose last rank goes wrong in the way that its argument names.
#include <chorus/chorus.hpp>

#include <mpi.h>

#include <future>
#include <iostream>
#include <string>

namespace {

constexpr std::string_view source = R"(
kernel void smooth(global const int* in, global int* out, int n) {
    const int i = get_global_id(0);
    out[i] = in[max(i - 1, 0)] + in[min(i + 1, n - 1)] + 1;
}
kernel void other(global const int* in, global int* out, int n) { out[get_global_id(0)] = in[n - 1]; }
)";

bool tells_of_finalize = false;

void go_wrong(const std::string& way, chorus::Buffer<int>& buffer) {
    if (way == "error") buffer.read(5000);
    if (way == "throw") throw std::runtime_error("the disk is full");
    if (way == "read") buffer.read();
    if (way == "fill") buffer.fill(7);
    if (way == "crash") std::abort();
}

void go_right(const std::string& way, chorus::Buffer<int>& buffer) {
    if (way == "fill") buffer.fill(8);
    if (way == "return") MPI_Barrier(MPI_COMM_WORLD);
}

int loop(const std::string& way) {
    const chorus::Runtime runtime(chorus::Options{.cluster = true});
    const bool errs = runtime.rank() == runtime.ranks() - 1;
    const chorus::Program program = runtime.build(source);
    std::vector<int> memory(4096);
    auto a =
        way == "return" ? chorus::Buffer<int>(runtime, 4096) : chorus::Buffer<int>::wrap(runtime, memory);
    chorus::Buffer<int> b(runtime, a.size());
    program.kernel("other")(4096, a, b, 4096);
    for (int step = 0; step < 8; ++step) {
        const std::string now = errs && step == 5 ? way : "";
        if (now == "leave") return 0;
        if (now == "return") return 3;
        if (step == 5) errs ? go_wrong(way, b) : go_right(way, b);
        program.kernel(now == "kernel" ? "other" : "smooth")(now == "range" ? 2048 : 4096, b, a,
                                                             now == "number" ? 4095 : 4096);
        std::swap(a, b);
    }
    if (way != "finalize") return 0;
    MPI_Finalize();
    std::cout << "the last is " << a.read().back() << '\n';
    return 0;
}

}  // namespace

/// MPI's profiling interface lets a program stand in for any of its functions.
extern "C" int MPI_Finalize() {  // NOLINT(readability-identifier-naming)
    int is_main = 0;
    MPI_Is_thread_main(&is_main);
    if (tells_of_finalize) std::cout << (is_main != 0 ? "ends where it began\n" : "ends on another thread\n");
    return PMPI_Finalize();
}

int main(int argc, char** argv) {
    try {
        const std::string way = argc > 1 ? argv[1] : "";
        if (way == "finalize") MPI_Init(&argc, &argv);
        tells_of_finalize = way == "thread";
        return way == "thread" ? std::async(std::launch::async, loop, way).get() : loop(way);
    } catch (const std::exception& error) {
        std::cerr << error.what() << '\n';
        return 1;
    }
}
