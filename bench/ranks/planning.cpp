#include "cluster/rank_balancer.hpp"
#include "cluster/rank_planner.hpp"
#include "ranks/on_cluster.hpp"

namespace chorus::bench {
namespace {

// What the projection assumes: a network of 100 Gbit/s, and cards that are all alike.
constexpr Seconds message_latency = 5 * microsecond;
constexpr double network_rate = 12.5e9;
constexpr double cells_per_second = 200e9;
constexpr double pairs_per_second = 500e9;

struct Turn {
    LaunchFootprint footprint;
    std::vector<BufferId> buffers;
};

/// The launches of a loop, and how long one rank computes for a step of it.
struct Loop {
    std::vector<Turn> turns;
    int steps;  ///< In those turns.
    Bytes buffer_size;
    Seconds compute;
    Bytes received;  ///< By a rank in the middle, in one step.
};

Use use_of(Slot slot, Access access, const Footprint& footprint, const Shape& shape, Bytes element) {
    return {slot, access, Extent(footprint, shape, element, shape.items() * element)};
}

Loop heat_loop(Rank ranks) {
    constexpr std::uint64_t width = 1 << 20;
    constexpr std::uint64_t rows_each = 1024;
    const Shape shape{2, {width, rows_each * ranks, 1}, {128, 2, 1}};
    const LaunchFootprint footprint{shape,
                                    {use_of(0, Access::read, rows(width).halo(1), shape, 4),
                                     use_of(1, Access::overwrite, each(), shape, 4)}};
    return {{{footprint, {0, 1}}, {footprint, {1, 0}}},
            2,
            4 * shape.items(),
            real(width * rows_each) / cells_per_second,
            2 * 4 * width};
}

Loop nbody_loop(Rank ranks) {
    constexpr std::uint64_t bodies_each = 16384;
    const Shape shape{1, {bodies_each * ranks, 1, 1}, {256, 1, 1}};
    const auto own = [&](Slot slot, Access access) { return use_of(slot, access, each(), shape, 16); };
    const LaunchFootprint force{shape,
                                {use_of(0, Access::read, all(), shape, 16), own(1, Access::overwrite)}};
    const LaunchFootprint integrate{shape,
                                    {own(0, Access::update), own(1, Access::update), own(2, Access::read)}};
    return {{{force, {0, 2}}, {integrate, {0, 1, 2}}},
            1,
            16 * shape.items(),
            real(bodies_each * shape.items()) / pairs_per_second,
            16 * bodies_each * (ranks - 1)};
}

Json plan_loop(const Loop& loop, Rank ranks) {
    const Rank self = ranks / 2;
    RankPlanner planner(self, ranks);
    RankBalancer balancer(std::vector<double>(ranks, 1), false);
    for (BufferId id = 0; id < 3; ++id) planner.add_buffer(id, loop.buffer_size);
    const Seconds start = steady_now();
    std::vector<RankDivision> divisions;
    divisions.reserve(loop.turns.size());
    for (const Turn& turn : loop.turns)
        divisions.emplace_back(turn.footprint, balancer.divide(turn.footprint.shape.slices()));
    const Seconds dividing = (steady_now() - start) / loop.steps;

    const std::vector<RankBalancer::Timing> timings(ranks, {loop.compute, loop.compute * ranks});
    std::vector<Seconds> times;
    Bytes received = 0;
    bool is_halo = true;
    while (times.size() < 200) {
        const Seconds began = steady_now();
        received = 0;
        for (std::size_t index = 0; index < divisions.size(); ++index) {
            for (Slot slot = 0; slot < loop.turns[index].buffers.size(); ++slot) {
                const BufferId id = loop.turns[index].buffers[slot];
                const Exchange exchange = planner.provide(id, divisions[index].needed[slot]);
                planner.written(id, divisions[index].written[slot]);
                is_halo = is_halo && exchange.kind == Exchange::Kind::direct;
                for (const Exchange::Message& message : exchange.received) received += message.bytes.size();
                for (Rank rank = 0; rank < exchange.parts.size(); ++rank)
                    received += rank == self ? 0 : exchange.parts[rank].size();
            }
        }
        balancer.review(timings);  // more often than in any real loop
        times.push_back((steady_now() - began) / loop.steps);
    }
    received /= static_cast<Bytes>(loop.steps);
    if (received != loop.received)
        fail("a step receives {} bytes, and should receive {}", received, loop.received);

    // A halo travels while the interior is computed. A gather is a ring, and nothing hides it.
    const Seconds planning = Contest::median(times);
    const Seconds exchange =
        planning + (is_halo ? 2 : ranks - 1) * message_latency + real(received) / network_rate;
    const Seconds step = is_halo ? std::max(loop.compute, exchange) : loop.compute + exchange;
    return {{"planning_seconds", planning},
            {"dividing_seconds", dividing},
            {"bytes_received", received},
            {"compute_seconds", loop.compute},
            {"simulated_efficiency", loop.compute / step}};
}

}  // namespace

Json measure_planning(const Request& request) {
    const std::uint64_t ranks = request.size ? request.size->count() : 1024;
    if (ranks < 3 || ranks > 16384) fail("planning is for 3 to 16384 ranks, not {}", ranks);
    const auto count = static_cast<Rank>(ranks);
    return {{"job", "planning"},
            {"simulated_ranks", ranks},
            {"heat", plan_loop(heat_loop(count), count)},
            {"nbody", plan_loop(nbody_loop(count), count)}};
}

std::string describe_planning(const Json& figures) {
    std::string text = fmt::format("planning for one of {} simulated ranks, bytes checked\n",
                                   figures.at("simulated_ranks").get<unsigned>());
    for (const char* name : {"heat", "nbody"}) {
        const auto number = [&](const char* key) { return figures.at(name).at(key).get<double>(); };
        text += fmt::format(
            "  {}: {:.0f} us a step, and {:.0f} us when the shares move. Simulated efficiency {:.1f}%\n",
            name, number("planning_seconds") / microsecond, number("dividing_seconds") / microsecond,
            100 * number("simulated_efficiency"));
    }
    return text;
}

}  // namespace chorus::bench
