/// Every group adds to the same bins. Each device gets bins of its own, and Chorus adds those up.
#include "support/example.hpp"
#include "support/inputs.hpp"

#include <algorithm>

namespace {

void count_values(const chorus::Runtime& runtime, const example::Arguments& arguments) {
    const auto count = static_cast<std::size_t>(arguments.number(0, 1 << 24));
    const auto histogram = runtime.build_file(example::kernel_file("histogram.cl")).kernel("histogram");

    const chorus::Buffer<std::uint8_t> values(runtime, example::dice_throws(count));
    const chorus::Buffer<std::uint32_t> bins(runtime, example::bin_count);
    histogram(example::histogram_range(count), values, bins, static_cast<std::int64_t>(count),
              example::values_per_item);

    const std::span<const std::uint32_t> counted = bins.read();
    if (!std::ranges::equal(counted, example::count_on_host(values.read())))
        throw std::runtime_error("a bin is wrong");
    const auto fullest = std::ranges::max_element(counted);
    fmt::print("Counted {} values, and checked each bin. The most frequent is {}, {} times.\n", count,
               fullest - counted.begin(), *fullest);
}

}  // namespace

int main(int argc, char** argv) {
    return example::run(argc, argv, {"COUNT"}, count_values);
}
