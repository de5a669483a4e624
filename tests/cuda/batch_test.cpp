/// Long batches of short commands, given straight to the devices of the stand-in library.
#include "base/disk_cache.hpp"
#include "makers/maker_fixture.hpp"
#include "providers/blocking.hpp"
#include "providers/provider.hpp"
#include "stand_in.hpp"

namespace chorus::test {
namespace {

constexpr std::size_t launches = 1603;

void run_batch(Device& device, std::span<const Command> commands) {
    device.submit(commands);
    for (std::vector<Completion> completions; completions.size() < commands.size();)
        device.collect(completions);
}

class Graphs : public WithMakers {
protected:
    ~Graphs() override {
        stand_in::set_habits({});
        EXPECT_EQ(stand_in::counts().live_objects, 0U);
    }

    /// Two kernels take turns on one word, and their order matters. Each launch gets the scalar of its
    /// number, and a fill comes in their midst. Checks the result, and returns what has happened meanwhile.
    static stand_in::Counts run(const std::string& devices,
                                const std::function<std::uint32_t(std::size_t)>& scalar_of) {
        const PhysicalDevice card = enumerate_devices({.devices = devices}).front();
        const auto context = card.open();
        const Source source = make_source(R"(
            kernel void scale(global uint* word, uint by) { *word = *word * 3 + by; }
            kernel void flip(global uint* word, uint by) { *word ^= *word >> 7 | by; })",
                                          "turns.cl", {});
        const DiskCache no_cache{std::filesystem::path()};
        const auto build = context->build_as_written(source, "it is a test", no_cache, {});
        const std::array kernels{build->kernel("scale", false, 1), build->kernel("flip", false, 1)};
        const std::unique_ptr<Device> device = context->make_device(card.traits, false);

        constexpr BlockId block{0U};
        constexpr Shape shape;
        constexpr std::array seed{std::byte{1}};
        const std::array bindings{Binding{block}};
        std::vector<Operands> operands(launches);
        std::vector<Command> commands;
        TicketBook tickets;
        std::uint32_t expected = 0;
        const auto add = [&](Command::Action action) { commands.push_back({tickets.issue(), action}); };
        for (std::size_t launch = 0; launch < launches; ++launch) {
            if (launch == 0 || launch == 205) {
                add(command::Fill{block, 0, sizeof expected, seed});
                expected = 0x01010101;
            }
            const std::uint32_t by = scalar_of(launch);
            const auto bytes = std::as_bytes(std::span(&by, 1));
            operands[launch] = {{.slot = 0, .range = {0, sizeof expected}},
                                {.value = {bytes.begin(), bytes.end()}}};
            add(command::Run{kernels.at(launch % 2).get(), operands[launch], &shape, shape.whole(),
                             bindings});
            expected = launch % 2 == 0 ? expected * 3 + by : expected ^ (expected >> 7U | by);
        }

        run_and_wait(*device, std::array<Command::Action, 2>{
                                  command::Allocate{block, sizeof expected, nullptr}, commands[1].action});
        const stand_in::Counts before = stand_in::counts();
        run_batch(*device, commands);
        std::uint32_t found = 0;
        run_and_wait(*device, std::array<Command::Action, 1>{command::Download{
                                  block, 0, reinterpret_cast<std::byte*>(&found), sizeof found}});
        EXPECT_EQ(found, expected);
        const stand_in::Counts after = stand_in::counts();
        EXPECT_EQ(after.launches - before.launches, launches);
        return {.launches_in_graphs = after.launches_in_graphs - before.launches_in_graphs,
                .patched_nodes = after.patched_nodes - before.patched_nodes};
    }
};

TEST_F(Graphs, ReplayASequenceThatRecursAndPatchOnlyWhatHasChanged) {
    const stand_in::Counts steady = run("green 0", [](std::size_t) { return 5; });
    EXPECT_GT(steady.launches_in_graphs, launches * 2 / 3);
    EXPECT_EQ(steady.patched_nodes, 0U);

    const stand_in::Counts counting =
        run("green 0", [](std::size_t launch) { return launch % 2 == 0 ? launch : 0; });
    EXPECT_EQ(counting.launches_in_graphs, steady.launches_in_graphs);
    EXPECT_THAT(counting.patched_nodes, AllOf(testing::Gt(0U), testing::Lt(counting.launches_in_graphs / 2)));
}

TEST_F(Graphs, StayRightWhenTheyAreEvicted) {
    const Override only_one(tuning::most_graphs, 1);
    EXPECT_GT(run("green 0", [](std::size_t launch) { return launch; }).launches_in_graphs, 0U);
}

TEST_F(Graphs, RunOnAPartToo) {
    EXPECT_GT(run("green 0/2", [](std::size_t launch) { return launch; }).launches_in_graphs, 0U);
}

TEST_F(Graphs, GiveWayToPlainLaunchesIfTheDriverRefuses) {
    stand_in::set_habits({.refuses_graphs = true});
    EXPECT_EQ(run("green 0", [](std::size_t launch) { return launch; }).launches_in_graphs, 0U);
}

using Batches = WithMakers;

TEST_F(Batches, ThoseBehindAPendingEventShareTheNext) {
    constexpr std::size_t count = 10;
    constexpr BlockId block{0U};
    constexpr std::array pattern{std::byte{7}};
    const PhysicalDevice card = enumerate_devices({.devices = "green 0"}).front();
    const std::unique_ptr<Device> device = card.open()->make_device(card.traits, false);
    run_and_wait(*device, std::array<Command::Action, 1>{command::Allocate{block, count, nullptr}});

    TicketBook tickets;
    std::array<Command, count> commands{};
    const unsigned before = stand_in::counts().events_recorded;
    for (std::size_t index = 0; index < count; ++index) {
        commands.at(index) = {tickets.issue(), command::Fill{block, index, 1, pattern}};
        device->submit({&commands.at(index), 1});
    }
    for (std::vector<Completion> completions; completions.size() < count; device->collect(completions))
        EXPECT_TRUE(device->next_due());
    EXPECT_EQ(stand_in::counts().events_recorded - before, 2U);
}

/// A lattice's halo has a piece in each of several planes.
TEST_F(Batches, ThePiecesOfAHaloShareOneEventAndOneWait) {
    constexpr Bytes pieces = 5;
    constexpr BlockId block{0U};
    std::vector<std::unique_ptr<Device>> parts;
    for (const PhysicalDevice& part : enumerate_devices({.devices = "green 0/2"})) {
        parts.push_back(part.open()->make_device(part.traits, false));
        run_and_wait(*parts.back(),
                     std::array<Command::Action, 1>{command::Allocate{block, pieces, nullptr}});
    }
    const HostMemory halo = parts[0]->allocate_pinned(pieces);
    constexpr std::array<std::byte, pieces> sent{std::byte{1}, std::byte{2}, std::byte{3}, std::byte{4},
                                                 std::byte{5}};
    run_and_wait(*parts[0], std::array<Command::Action, 1>{command::Upload{sent.data(), block, 0, pieces}});
    ASSERT_TRUE(parts[0]->join(*parts[1]));

    TicketBook tickets;
    std::array<Ticket, pieces> downloads;
    std::vector<Command> commands;
    commands.reserve(2 * pieces);
    for (Bytes piece = 0; piece < pieces; ++piece)
        commands.push_back({.ticket = downloads.at(piece) = tickets.issue(),
                            .action = command::Download{block, piece, halo.get() + piece, 1},
                            .expected = 5 * microsecond,
                            .urgent = true});
    for (Bytes piece = 0; piece < pieces; ++piece)
        commands.push_back({.ticket = tickets.issue(),
                            .action = command::Upload{halo.get() + piece, block, piece, 1},
                            .after = {&downloads.at(piece), 1},
                            .expected = 5 * microsecond,
                            .device = parts[1].get()});
    const stand_in::Counts before = stand_in::counts();
    run_batch(*parts[0], commands);
    EXPECT_EQ(stand_in::counts().events_recorded - before.events_recorded, 2U);
    EXPECT_EQ(stand_in::counts().waits_across_contexts - before.waits_across_contexts, 1U);

    std::array<std::byte, pieces> received{};
    run_and_wait(*parts[1],
                 std::array<Command::Action, 1>{command::Download{block, 0, received.data(), pieces}});
    EXPECT_EQ(received, sent);
}

}  // namespace
}  // namespace chorus::test
