/// The loop is the one for a single device. In each step only the other devices' positions travel.
#include "support/example.hpp"
#include "support/inputs.hpp"

namespace {

using example::Float4;

void simulate(const chorus::Runtime& runtime, const example::Arguments& arguments) {
    const int count = arguments.number(0, 4096);
    const int steps = arguments.number(1, 50);
    const chorus::Program program = runtime.build_file(example::kernel_file("nbody.cl"));
    const auto force = program.kernel("force");
    const auto integrate = program.kernel("integrate");
    const auto energy = program.kernel("energy");

    const chorus::Buffer<Float4> positions(runtime, example::star_cluster(count));
    const chorus::Buffer<Float4> velocities(runtime, positions.size());
    const chorus::Buffer<Float4> accelerations(runtime, positions.size());
    const chorus::Buffer<float> energies(runtime, positions.size());

    const auto total_energy = [&] {
        energy(count, positions, velocities, energies, count);
        return reduce(energies, chorus::Op::sum);
    };
    const float before = total_energy();
    for (int step = 0; step < steps; ++step) {
        force(count, positions, accelerations, count);
        integrate(count, positions, velocities, accelerations, 0.005F);
    }
    fmt::print("In {} steps the energy of {} bodies went from {:.6f} to {:.6f}.\n", steps, count, before,
               total_energy());
}

}  // namespace

int main(int argc, char** argv) {
    return example::run(argc, argv, {"BODIES", "STEPS"}, simulate);
}
