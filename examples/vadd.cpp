/// c = a + b: the least that a Chorus program does.
#include "support/example.hpp"

#include <algorithm>

namespace {

void add_vectors(const chorus::Runtime& runtime, const example::Arguments& arguments) {
    const auto count = static_cast<std::size_t>(arguments.number(0, 1 << 24));
    const auto vadd = runtime.build_file(example::kernel_file("vadd.cl")).kernel("vadd");

    chorus::Buffer<float> a(runtime, count);
    chorus::Buffer<float> b(runtime, count);
    const chorus::Buffer<float> c(runtime, count);
    std::ranges::generate(a.overwrite(), [next = 0]() mutable { return static_cast<float>(next++ % 1000); });
    std::ranges::fill(b.overwrite(), 0.5F);

    // Chorus sees in the source that each work-item touches its own element, so a device gets only its part.
    vadd(count, a, b, c);

    if (!std::ranges::equal(c.read(), a.read(), [](float sum, float term) { return sum == term + 0.5F; })) {
        throw std::runtime_error("a sum is wrong");
    }
    fmt::print("Added {} pairs, and checked them.\n", count);
}

}  // namespace

int main(int argc, char** argv) {
    return example::run(argc, argv, {"COUNT"}, add_vectors);
}
