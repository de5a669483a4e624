/// Which links bytes take between memories.
#include "support/checks.hpp"
#include "support/rig.hpp"

namespace chorus::test {
namespace {

constexpr std::uint64_t halo_test_words = 1 << 16;

/// Runs a stencil's steady step, and checks its result.
std::vector<DeviceWork> exchange_halos(Rig& rig) {
    std::array buffers{rig.buffer(halo_test_words), rig.buffer(halo_test_words)};
    Rig::Kernel kernel = rig.kernel(1e-7);
    kernel.code.body = [](const SimulatedChunk& chunk) {
        for (std::uint64_t id = chunk.ids.begin[0]; id < chunk.ids.end[0]; ++id)
            chunk.at<Rig::Word>(1, id) = chunk.at<Rig::Word>(0, saturating_subtract(id, 16)) + 1;
    };
    const auto step = [&] {
        rig.launch(kernel, line_of(halo_test_words),
                   {{buffers[0], Access::read, each().halo(16)}, {buffers[1], Access::overwrite, each()}});
        std::swap(buffers[0], buffers[1]);
    };
    for (int round = 0; round < 20; ++round) rig.time(step);
    const std::vector<DeviceWork> before = rig.engine().work();
    rig.time(step);
    std::vector<DeviceWork> work = rig.engine().work();
    for (std::size_t device = 0; device < work.size(); ++device) {
        work[device].bytes_in -= before[device].bytes_in;
        work[device].bytes_out = rig.moved(device, Queue::download);
    }
    EXPECT_THAT(rig.host(buffers[0], Access::read), Each(21U));
    return work;
}

std::vector<Spec> cards_with_peer_rates(std::initializer_list<double> rates) {
    std::vector<Spec> specs;
    for (const double rate : rates) specs.emplace_back(card()).peer_rate = rate;
    return specs;
}

TEST(Peers, ExchangeHalosWithoutTheHost) {
    Rig rig(cards_with_peer_rates({1e11, 1e11}), Rig::Mode::with_data, {.shares = {1, 1}});
    for (const DeviceWork& work : exchange_halos(rig)) {
        EXPECT_EQ(work.bytes_in, 64U);
        EXPECT_EQ(work.bytes_out, 0U);
    }
}

TEST(Peers, TheHostServesWhereThereIsNoLinkOrASlowerOne) {
    for (const double rate : {0.0, 1e9}) {
        Rig rig(cards_with_peer_rates({1e11, 1e11, rate}), Rig::Mode::with_data, {.shares = {1, 1, 1}});
        const std::vector<DeviceWork> work = exchange_halos(rig);
        EXPECT_EQ(work[1].bytes_in, 128U);
        EXPECT_EQ(work[2].bytes_in, 64U);
        EXPECT_EQ(work[2].bytes_out, 64U);
    }
}

TEST(Halos, TravelWhileKernelsRunEvenIfCommandsMayNotShareABlock) {
    Spec spec = card();
    spec.traits.memory.shares_blocks = false;
    Rig rig(twins(2, spec), Rig::Mode::times_only, {.shares = {1, 1}});
    constexpr std::uint64_t words = 1 << 24;
    std::array buffers{rig.buffer(words), rig.buffer(words)};
    Rig::Kernel kernel = rig.kernel(4 * millisecond / words);
    const auto steps = [&] {
        for (int step = 0; step < 20; ++step, std::swap(buffers[0], buffers[1]))
            rig.launch(
                kernel, line_of(words),
                {{buffers[0], Access::read, each().halo(1 << 14)}, {buffers[1], Access::overwrite, each()}});
    };
    rig.time(steps);
    rig.time(steps);

    const auto& timeline = rig.device(0).timeline();
    const auto beside_a_kernel = [&](Queue queue) {
        return std::ranges::count_if(timeline, [&](const auto& copy) {
            return copy.queue == queue && std::ranges::any_of(timeline, [&](const auto& run) {
                       return run.queue == Queue::compute && run.start < copy.end && copy.start < run.end;
                   });
        });
    };
    EXPECT_GE(beside_a_kernel(Queue::download), 19);
    EXPECT_GE(beside_a_kernel(Queue::upload), 19);
}

TEST(Pinning, MemoryThatIsPinnedForOneDriverIsStagedForAnother) {
    std::vector<DeviceTraits> traits(2, card().traits);
    traits[1].memory.pinning_domain = 1;
    Planner planner{Topology(traits)};
    const BufferId buffer = planner.add_buffer(4096, {nullptr, PinningDomain(0)});
    const Shape shape = line_of(1024);
    const LaunchFootprint footprint{shape, {{0, Access::read, Extent(each(), shape, 4, 4096)}}};
    for (const DeviceId device : {0U, 1U}) {
        const LaunchView launch{&footprint, {&buffer, 1}};
        PlannedChunk chunk{launch, device, shape.whole(), shape.whole()};
        planner.run({&chunk, 1});
        const auto leaves_a_ring = [](const Step& step) {
            const auto* const copy = std::get_if<step::Copy>(&step.action);
            return copy != nullptr && copy->from.is_staging();
        };
        EXPECT_EQ(std::ranges::any_of(planner.schedule().steps(), leaves_a_ring), device == 1);
    }
}

}  // namespace
}  // namespace chorus::test
