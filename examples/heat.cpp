/// A stencil on two buffers that swap roles. Each device keeps its strip, and only the rows at the seams
/// travel.
#include "support/example.hpp"
#include "support/inputs.hpp"

namespace {

void spread_heat(const chorus::Runtime& runtime, const example::Arguments& arguments) {
    const int side = arguments.number(0, 2048, 100000);
    const int steps = arguments.number(1, 200);
    const auto heat = runtime.build_file(example::kernel_file("heat.cl")).kernel("heat");

    chorus::Buffer<float> before(runtime, example::hot_plate(side, side));
    chorus::Buffer<float> after(runtime, before.size());

    for (int step = 0; step < steps; ++step) {
        heat({side, side}, before, after, std::int64_t{side}, std::int64_t{side});
        std::swap(before, after);
    }
    fmt::print("After {} steps the plate is between {:.3f} and {:.3f} degrees.\n", steps,
               reduce(before, chorus::Op::min), reduce(before, chorus::Op::max));
}

}  // namespace

int main(int argc, char** argv) {
    return example::run(argc, argv, {"SIDE", "STEPS"}, spread_heat);
}
