/// Doubles and generations. Any individual may be chosen as a parent, so all devices exchange their parts.
#include "support/example.hpp"
#include "support/inputs.hpp"

namespace {

void evolve(const chorus::Runtime& runtime, const example::Arguments& arguments) {
    const auto population = static_cast<std::size_t>(arguments.number(0, 16384));
    const int generations = arguments.number(1, 100);
    const chorus::Program program = runtime.build_file(example::kernel_file("genetic.cl"));
    const auto breed = program.kernel("breed");
    const auto judge = program.kernel("judge");

    const chorus::Buffer<example::Sample> samples(runtime, example::curve_samples());
    chorus::Buffer<example::Genome> parents(runtime, population);
    chorus::Buffer<example::Genome> children(runtime, population);
    const chorus::Buffer<double> errors(runtime, population);

    for (int generation = 0; generation < generations; ++generation) {
        breed(population, parents, errors, children, generation, 1.0 / (generation + 1));
        judge(population, children, errors, samples, static_cast<int>(samples.size()));
        std::swap(parents, children);
    }
    fmt::print("After {} generations the least error is {}, on any devices.\n", generations,
               reduce(errors, chorus::Op::min));
}

}  // namespace

int main(int argc, char** argv) {
    return example::run(argc, argv, {"POPULATION", "GENERATIONS"}, evolve);
}
