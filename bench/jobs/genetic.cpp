#include "job.hpp"
#include "support/inputs.hpp"
#include "support/parallel.hpp"

namespace chorus::bench {
namespace {

using example::Genome;

double mutation_in(int generation) {
    return 1.0 / (generation + 1);
}

class GeneticOnChorus final : public ChorusContestant<double> {
public:
    GeneticOnChorus(const Runtime& runtime, std::size_t population, int generations)
        : ChorusContestant({runtime, population}),
          generations_(generations),
          program_(runtime.build_file(example::kernel_file("genetic.cl"))),
          samples_(runtime, example::curve_samples()),
          parents_(runtime, population),
          children_(runtime, population) {}

    void run() override {
        const Kernel breed = program_.kernel("breed");
        const Kernel judge = program_.kernel("judge");
        parents_.fill({});
        output_.fill(0);
        for (int generation = 0; generation < generations_; ++generation) {
            breed(output_.size(), parents_, output_, children_, generation, mutation_in(generation));
            heaviest_ =
                judge(output_.size(), children_, output_, samples_, static_cast<int>(samples_.size()));
            std::swap(parents_, children_);
        }
        output_.read();
    }

private:
    int generations_;
    Program program_;
    Buffer<example::Sample> samples_;
    Buffer<Genome> parents_;
    Buffer<Genome> children_;
};

/// One individual's random numbers, as genetic.cl draws them.
class RandomStream {
public:
    RandomStream(int generation, std::size_t individual)
        : state_(static_cast<std::uint64_t>(generation) << 32U | individual) {}

    std::uint64_t draw() {
        std::uint64_t z = state_ += 0x9E3779B97F4A7C15;
        z = (z ^ z >> 30U) * 0xBF58476D1CE4E5B9;
        z = (z ^ z >> 27U) * 0x94D049BB133111EB;
        return z ^ z >> 31U;
    }

    std::size_t choose_parent(const std::vector<double>& errors) {
        std::array<std::size_t, 4> rivals{};
        for (std::size_t& rival : rivals) rival = draw() % errors.size();
        return std::ranges::min(rivals, {}, [&](std::size_t rival) { return errors[rival]; });
    }

private:
    std::uint64_t state_;
};

std::vector<double> evolve_on_host(std::size_t population, int generations) {
    const std::vector<example::Sample> samples = example::curve_samples();
    std::vector<Genome> parents(population);
    std::vector<Genome> children(population);
    std::vector<double> errors(population);
    for (int generation = 0; generation < generations; ++generation) {
        const std::vector<double> parents_errors = std::exchange(errors, std::vector<double>(population));
        example::on_all_cores(population, [&](std::size_t individual) {
            RandomStream stream(generation, individual);
            const Genome& mother = parents[stream.choose_parent(parents_errors)];
            const Genome& father = parents[stream.choose_parent(parents_errors)];
            Genome& child = children[individual];
            for (std::size_t gene = 0; gene < child.size(); ++gene) {
                const std::uint64_t bits = stream.draw();
                child[gene] = (bits % 2 == 1 ? mother : father)[gene] +
                              (real(bits >> 11U) * 0x1p-52 - 1) * mutation_in(generation);
            }
            double error = 0;
            for (const auto [x, y] : samples) {
                double value = 0;
                for (const double coefficient : child) value = value * x + coefficient;
                error += (value - y) * (value - y);
            }
            errors[individual] = error;
        });
        parents.swap(children);
    }
    return errors;
}

class Genetic final : public Job {
public:
    Genetic(std::size_t population, int generations)
        : generations_(generations), expected_(evolve_on_host(population, generations)) {}

    std::string size() const override {
        return fmt::format("{} individuals, {} generations", expected_.size(), generations_);
    }
    Bytes data_bytes() const override { return expected_.size() * (2 * sizeof(Genome) + sizeof(double)); }

    std::unique_ptr<Contestant> on_chorus(const Runtime& runtime) override {
        return std::make_unique<GeneticOnChorus>(runtime, expected_.size(), generations_);
    }

    void check(std::span<const std::byte> result) override {
        check_elements<double>(result, expected_.size(), [&](std::size_t index) { return expected_[index]; });
    }

private:
    int generations_;
    std::vector<double> expected_;
};

}  // namespace

std::unique_ptr<Job> genetic_job(const Request& request) {
    return std::make_unique<Genetic>(
        request.size ? request.size->count() : 32768 * side_factor() * side_factor(),
        request.steps.value_or(25));
}

}  // namespace chorus::bench
