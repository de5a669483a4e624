/// Whole programs on the simulated clock, each against the best that could be done by hand. They justify the
/// tuning numbers of scheduling: `Scenarios.DISABLED_EachNumberMatters` shows how far each number moves them.
#include "core/tuning.hpp"
#include "support/checks.hpp"
#include "support/workloads.hpp"

#include <fmt/format.h>

namespace chorus::test {
namespace {

/// Words in an array whose axes have these strides. Each work-item touches one, and repeats that as given.
std::function<Sweep(const Shape&)> words(Sizes strides, Sweep::Repeat repeat = {0, 1}, std::int64_t first = 0,
                                         std::int64_t halo = 0) {
    return [=](const Shape& shape) {
        const unsigned cut = shape.axis();
        Sweep sweep{.active = shape.whole(),
                    .step = static_cast<std::int64_t>(4 * strides[cut] * shape.local[cut]),
                    .begin = 4 * (first - halo),
                    .bounds = {0, UINT64_MAX}};
        sweep.end = sweep.begin + 8 * halo + 4;
        sweep.least = 0;
        for (unsigned axis = 0; axis < shape.dimensions; ++axis) {
            if (axis <= cut)
                sweep.end += static_cast<std::int64_t>(
                    4 * strides[axis] * ((axis == cut ? shape.local : shape.global)[axis] - 1));
            if (axis > cut) sweep.repeats.push_back({4 * strides[axis], shape.global[axis]});
        }
        if (repeat.count > 1) sweep.repeats.push_back({4 * repeat.stride, repeat.count});
        sweep.bounds.end = sweep.hull(sweep.active).end - static_cast<Bytes>(4 * halo);
        return sweep;
    };
}

Rig::Argument use(BufferId buffer, Access access, std::function<Sweep(const Shape&)> sweep) {
    return {buffer, access, all(), nullptr, std::move(sweep)};
}

std::vector<Spec> noisy_cards(std::size_t count) {
    Spec spec = wide_card();
    spec.jitter = 0.04;
    return twins(count, spec);
}

/// The ideal time of a step on these many cards, over its mean time after the first `warm_up`.
double efficiency(Rig& rig, Seconds ideal, int warm_up, int steps, const std::function<void()>& step) {
    const auto run = [&](int count) {
        return rig.time([&] {
            for (int round = 0; round < count; ++round) step();
        });
    };
    run(warm_up);
    return ideal * steps / run(steps);
}

/// The speed of a program on four cards over its speed on one. `speed_of` runs it and returns its speed.
double four_cards_over_one(const std::function<double(Rig&)>& speed_of) {
    Rig one(noisy_cards(1), times_only);
    Rig four(noisy_cards(4), times_only);
    return speed_of(four) / speed_of(one);
}

constexpr std::uint64_t cells = 1 << 26;
constexpr Seconds sweep_time = 8 * millisecond;  ///< Of one card, over all cells.

double maps_and_a_strided_dot() {
    constexpr std::uint64_t stride = 1 << 20;
    Rig rig(noisy_cards(4), times_only);
    Rig::Kernel map = rig.kernel(sweep_time / cells);
    Rig::Kernel dot = rig.kernel(sweep_time / stride);
    const BufferId a = rig.buffer(cells);
    const BufferId sums = rig.buffer(stride / 256);
    return efficiency(rig, 3 * sweep_time / 4, 12, 20, [&] {
        const BufferId temporary = rig.buffer(cells);
        rig.launch(map, line_of(cells, 256),
                   {{temporary, Access::overwrite, each()}, {a, Access::read, each()}});
        rig.launch(map, line_of(cells, 256),
                   {{a, Access::overwrite, each()}, {temporary, Access::read, each()}});
        rig.engine().remove_buffer(temporary);
        rig.launch(
            dot, line_of(stride, 256),
            {use(a, Access::read, words({1}, {stride, cells / stride})), {sums, Access::overwrite, tile(1)}});
        rig.host(sums, Access::read);
    });
}

double interior_and_edges() {
    constexpr std::uint64_t side = 8192;
    Rig rig(noisy_cards(4), times_only);
    Rig::Kernel interior = rig.kernel(sweep_time / cells);
    Rig::Kernel row = rig.kernel(1e-11);
    Rig::Kernel column = rig.kernel(1e-11);
    BufferId a = rig.buffer(cells);
    BufferId b = rig.buffer(cells);
    return efficiency(rig, sweep_time / 4, 30, 30, [&] {
        rig.launch(interior, plane_of(side, side),
                   {{a, Access::read, rows(side).halo(1)}, {b, Access::overwrite, rows(side)}});
        for (const std::int64_t first : {0L, static_cast<std::int64_t>(cells - side)})
            rig.launch(row, line_of(side), {use(b, Access::update, words({1}, {0, 1}, first))});
        for (const std::int64_t first : {0L, static_cast<std::int64_t>(side - 1)})
            rig.launch(column, line_of(side), {use(b, Access::update, words({side}, {0, 1}, first))});
        std::swap(a, b);
    });
}

/// The volume comes from the host anew in each round, so only the kernel itself can remember how to cut it.
double volume_and_its_projection() {
    constexpr Sizes strides{1, 512, 512UL * 512};
    Rig rig(noisy_cards(4), times_only);
    Rig::Kernel make = rig.kernel(sweep_time / cells);
    Rig::Kernel project = rig.kernel(sweep_time / strides[2]);
    const BufferId top = rig.buffer(strides[2]);
    return efficiency(rig, 2 * sweep_time / 4, 12, 20, [&] {
        const BufferId volume = rig.buffer(cells);
        rig.launch(make, {3, {512, 512, 256}, {64, 2, 1}}, {use(volume, Access::overwrite, words(strides))});
        rig.launch(project, plane_of(512, 512),
                   {use(volume, Access::read, words(strides, {strides[2], 256})),
                    use(top, Access::overwrite, words(strides))});
        rig.engine().remove_buffer(volume);
    });
}

/// A second run of a solver, counted from its first launch. Each step begins with a sum that is waited for.
double solver_that_has_run_before() {
    std::vector<PerformanceModel> learned;
    double reached = 0;
    for (int run = 0; run < 2; ++run) {
        Rig rig(noisy_cards(4), times_only);
        std::array kernels{rig.kernel(sweep_time / cells), rig.kernel(sweep_time / cells),
                           rig.kernel(sweep_time / cells)};
        auto& [sum, scale, add] = kernels;
        for (std::size_t index = 0; index < learned.size(); ++index)
            static_cast<PerformanceModel&>(*kernels.at(index).profile->model) = learned[index];
        const BufferId vector = rig.buffer(cells);
        const BufferId sums = rig.buffer(cells / 1024);
        const auto reduce = [&] {
            rig.launch(sum, line_of(cells, 1024),
                       {{vector, Access::read, each()}, {sums, Access::overwrite, tile(1)}});
            rig.host(sums, Access::read);
        };
        reached = efficiency(rig, 7 * sweep_time / 4, 0, 30, [&] {
            reduce();
            for (int round = 0; round < 3; ++round) {
                for (Rig::Kernel* map : {&scale, &add})
                    rig.launch(*map, line_of(cells), {{vector, Access::update, each()}});
            }
        });
        learned.clear();
        for (const Rig::Kernel& kernel : kernels) learned.push_back(*kernel.profile->model);
    }
    return reached;
}

/// As in a matrix product that first transposes one factor, which never changes.
double product_after_a_transposition() {
    Rig rig(noisy_cards(4), times_only);
    Rig::Kernel transpose = rig.kernel(0.2 * millisecond / cells);
    Rig::Kernel multiply = rig.kernel(10 * sweep_time / cells);
    const BufferId factor = rig.buffer(cells);
    const BufferId transposed = rig.buffer(cells);
    const BufferId product = rig.buffer(cells);
    return efficiency(rig, 10 * sweep_time / 4, 40, 10, [&] {
        rig.launch(transpose, line_of(cells, 256),
                   {{factor, Access::read, each()}, {transposed, Access::overwrite, each()}});
        rig.launch(multiply, line_of(cells, 256),
                   {{transposed, Access::read, all()}, {product, Access::overwrite, each()}});
    });
}

/// Counted from the first launch, against one card. One kernel would gain by a split, but the next needs all
/// its results.
double loop_that_cannot_gain(std::uint64_t items, Seconds time, int steps) {
    return four_cards_over_one([&](Rig& rig) {
        Rig::Kernel forces = rig.kernel(time / real(items));
        Rig::Kernel serial = rig.kernel(time / real(items));
        const BufferId state = rig.buffer(16 * items);
        return efficiency(rig, 1, 0, steps, [&] {
            rig.launch(forces, line_of(items), {{state, Access::update, each(16)}});
            rig.launch(serial, line_of(items), {{state, Access::update, all()}});
        });
    });
}

/// A CPU that adds a tenth slows the card by more than that, which no model shows.
double shared_bus() {
    std::vector specs = unlike({processor(0.1), card()});
    Rig* machine = nullptr;
    specs[1].speed = [&](Seconds) { return machine->device(0).next_due() ? 0.7 : 1; };
    specs[0].traits.nominal_speed = 0.1;
    Stencil stencil(specs, 2 * millisecond, 256);
    machine = &stencil.rig;
    return 2 * millisecond / stencil.steps(1500);
}

/// A short kernel has put the data on one card, and then a long one runs just once.
double one_long_launch_after_a_short_one() {
    Rig rig(noisy_cards(4), times_only);
    Rig::Kernel prepare = rig.kernel(1e-10);
    Rig::Kernel work = rig.kernel(0.4 / many_items);
    const BufferId data = rig.buffer(many_items);
    return efficiency(rig, 0.1, 0, 1, [&] {
        rig.launch(prepare, line_of(1024), {{data, Access::update, each()}});
        rig.launch(work, line_of(many_items, 256), {{data, Access::update, each()}});
    });
}

double short_stencil() {
    Stencil stencil(noisy_cards(4), sweep_time);
    const Seconds upload = real(Stencil::row * Stencil::side) / 4 / 50e9;
    return (sweep_time / 4 + upload / 20) / stencil.steps(20);
}

double steady_stencil(Seconds time) {
    Stencil stencil(noisy_cards(4), time);
    stencil.steps(100);
    return time / 4 / stencil.steps(200);
}

double stencil_on_unequal_cards() {
    Stencil stencil(unlike({card(1), card(2), card(5)}), 8 * sweep_time);
    return sweep_time / stencil.steps(150);
}

double card_that_slows_down() {
    Spec disturbed = card();
    disturbed.speed = [](Seconds now) { return now < 0.2 ? 1 : 1.0 / 3; };
    Stencil stencil({card(), disturbed}, sweep_time);
    return (0.2 + 250 * sweep_time * 3 / 4) / 300 / stencil.steps(300);
}

double first_launch(const std::function<Seconds(std::uint64_t)>& cost_below) {
    return Resident(unlike({wide_card(3), wide_card(1)}), many_items, cost_below).speedup() / 4;
}

double uneven_on_cores() {
    HostToHost job(twins(8, processor()), million, 0);
    const auto cost_below = [](std::uint64_t item) {
        return 0.05 * std::tanh((real(item) - 3e5) / 1e5) + real(item) * 1e-9;
    };
    job.kernel.code.cost = [&](const Chunk& chunk) {
        return cost_below(chunk.end[0]) - cost_below(chunk.begin[0]);
    };
    Seconds total = 0;
    for (int launch = 0; launch < 4; ++launch) total += job.once();
    return 4 * (cost_below(million) - cost_below(0)) / 8 / total;
}

/// The picture is only 19 groups wide, so a cut into columns could not be balanced.
double uneven_picture_on_cores() {
    constexpr std::uint64_t width = 19UL * 256;
    constexpr std::uint64_t height = 3600;
    Rig rig(twins(8, processor()), times_only);
    Rig::Kernel draw = rig.kernel(0);
    const auto cost_below = [](double part) { return std::tanh((part - 0.5) * 5) + part / 10; };
    draw.code.cost = [&](const Chunk& chunk) {
        return (cost_below(real(chunk.end[0]) / width) - cost_below(real(chunk.begin[0]) / width)) *
               (cost_below(real(chunk.end[1]) / height) - cost_below(real(chunk.begin[1]) / height));
    };
    const BufferId picture = rig.buffer(width * height);
    return efficiency(rig, std::pow(cost_below(1) - cost_below(0), 2) / 8, 0, 8, [&] {
        rig.launch(draw, {2, {width, height, 1}, {256, 1, 1}},
                   {use(picture, Access::overwrite, words({1, width}))});
        rig.host(picture, Access::read);
    });
}

/// Counted from the first launch, against one card. Each kernel reads all that the one before has written, as
/// those of molecular dynamics read lists of neighbours.
double chain_of_lists() {
    return four_cards_over_one([](Rig& rig) {
        constexpr std::uint64_t items = 16384;
        std::vector<Rig::Kernel> kernels;
        std::vector<BufferId> lists;
        for (int link = 0; link < 3; ++link) {
            kernels.push_back(rig.kernel(200 * microsecond / items));
            lists.push_back(rig.buffer(128 * items));
        }
        return efficiency(rig, 1, 0, 100, [&] {
            for (std::size_t link = 0; link < 3; ++link)
                rig.launch(kernels[link], line_of(items),
                           {{lists[link], Access::read, all()},
                            {lists[(link + 1) % 3], Access::overwrite, each(128)}});
        });
    });
}

double pipeline(Bytes memory) {
    constexpr std::uint64_t items = 16 * million;
    constexpr Seconds stage = items * 4 / 20e9;
    HostToHost job({card(1, memory)}, items, stage / items);
    job.once();
    return stage / job.once();
}

struct Scenario {
    const char* name;
    double least;
    std::function<double()> run;
};

const std::vector<Scenario>& scenarios() {
    static const std::vector<Scenario> all{
        {"maps and a strided dot", 0.9, maps_and_a_strided_dot},
        {"interior and edges", 0.9, interior_and_edges},
        {"volume and projection", 0.9, volume_and_its_projection},
        {"product after a transposition", 0.95, product_after_a_transposition},
        {"solver that has run before", 0.9, solver_that_has_run_before},
        {"small loop that cannot gain", 0.97,
         [] { return loop_that_cannot_gain(65536, 50 * microsecond, 100); }},
        {"large loop that cannot gain", 0.95,
         [] { return loop_that_cannot_gain(1 << 22, millisecond, 100); }},
        {"chain of lists", 0.97, chain_of_lists},
        {"shared bus", 0.95, shared_bus},
        {"one long launch", 0.9, one_long_launch_after_a_short_one},
        {"short stencil", 0.85, short_stencil},
        {"steady stencil", 0.95, [] { return steady_stencil(sweep_time); }},
        {"quick stencil", 0.8, [] { return steady_stencil(600 * microsecond); }},
        {"unequal cards", 0.93, stencil_on_unequal_cards},
        {"a card slows down", 0.93, card_that_slows_down},
        {"first even launch", 0.95, [] { return first_launch(even_cost_below); }},
        {"first uneven launch", 0.9, [] { return first_launch(uneven_cost_below); }},
        {"even work", 0.98,
         [] { return settled_speedup(twins(4, wide_card()), many_items, even_cost_below) / 4; }},
        {"uneven work", 0.96,
         [] { return settled_speedup(twins(4, wide_card()), many_items, uneven_cost_below) / 4; }},
        {"uneven work on cores", 0.93, uneven_on_cores},
        {"uneven picture on cores", 0.95, uneven_picture_on_cores},
        {"pipeline", 0.8, [] { return pipeline(gibibyte); }},
        {"streaming", 0.75, [] { return pipeline(32 * million); }},
    };
    return all;
}

TEST(Scenarios, ComeNearTheBestThatCouldBeDoneByHand) {
    for (const Scenario& scenario : scenarios()) {
        const double reached = scenario.run();
        RecordProperty(scenario.name, fmt::format("{:.3f}", reached));
        EXPECT_GT(reached, scenario.least) << scenario.name;
    }
}

TEST(Scenarios, DISABLED_EachNumberMatters) {
    std::vector<double> usual;
    for (const Scenario& scenario : scenarios())
        fmt::print("{:.3f} {}\n", usual.emplace_back(scenario.run()), scenario.name);
    bool is_in_scheduling = false;
    int moved = 0;
    const auto vary = [&]<class Value>(std::string_view name, Value& number) {
        is_in_scheduling = name == "estimate_window" || (is_in_scheduling && name != "minor_slowdown");
        std::string changes;
        for (const double factor : is_in_scheduling ? std::vector{0.5, 2.0} : std::vector<double>()) {
            const Override scaled(number, static_cast<Value>(static_cast<double>(number) * factor));
            for (std::size_t index = 0; index < usual.size(); ++index) {
                const double change = scenarios()[index].run() / usual[index] - 1;
                if (std::abs(change) >= 0.02)
                    changes +=
                        fmt::format(" [x{} {} {:+.0f}%]", factor, scenarios()[index].name, 100 * change);
            }
        }
        if (is_in_scheduling) fmt::print("{}:{}\n", name, changes);
        moved += changes.empty() ? 0 : 1;
    };
#define TUNABLE(Type, name, value) vary(#name, tuning::name);
#include "core/tuning.def"
#undef TUNABLE
    EXPECT_GT(moved, 0);
}

}  // namespace
}  // namespace chorus::test
