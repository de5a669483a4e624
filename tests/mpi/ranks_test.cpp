/// These run under mpirun, on any number of ranks. Each rank has two devices that share no memory.
#include "cluster/cluster.hpp"
#include "runtime/buffer_state.hpp"
#include "support/drivers.hpp"

#include <mpi.h>
#include <sys/mman.h>

#include <fmt/core.h>

#include <random>

namespace chorus::test {
namespace {

class WithMpi : public testing::Environment {
    void SetUp() override { MPI_Init(nullptr, nullptr); }
    void TearDown() override { MPI_Finalize(); }
};

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): GoogleTest has no earlier place
[[maybe_unused]] const auto* const with_mpi = testing::AddGlobalTestEnvironment(new WithMpi);

Options spanning(unsigned clones = 2) {
    Options options = apart(clones);
    options.cluster = true;
    return options;
}

class Ranks : public testing::Test {
protected:
    std::uint64_t items_here() const {
        runtime.wait();
        std::uint64_t items = 0;
        for (const DeviceWork& work : runtime.work()) items += work.work_items;
        return items;
    }

    const Runtime runtime{spanning()};
};

constexpr std::string_view patterns = R"(
#define AT(x, y) in[clamp(y, 0, n - 1) * n + clamp(x, 0, n - 1)]
#define KERNEL(name) kernel void name(global const uint* in, global uint* out, int n)
#define X ((int)get_global_id(0))
#define Y ((int)get_global_id(1))
KERNEL(stencil) { out[Y * n + X] = AT(X, Y - 1) + 3 * AT(X, Y + 2) + 1; }
KERNEL(transpose) { out[Y * n + X] = in[X * n + Y] + 2; }
KERNEL(columns) { out[X * n + Y] += in[Y * n + X]; }
KERNEL(look_up) { out[Y * n + X] = in[in[Y * n + X] % (n * n)] + get_group_id(1) + get_num_groups(1) + get_global_size(1); }
KERNEL(scatter) { out[(uint)(Y * n + X) * 7919 % (n * n)] = in[Y * n + X] + 3; }
KERNEL(count) { atomic_add(&out[in[Y * n + X] % 50], X); }
KERNEL(claim) { if (X == 0 && Y == 5) atomic_xchg(&out[in[1] % 9], 77); }
)";

/// The same random program, whichever runtime it is given.
std::vector<std::vector<std::uint32_t>> play(const Runtime& runtime, unsigned seed) {
    constexpr int side = 48;
    constexpr std::array names{"stencil", "stencil", "transpose", "columns",
                               "look_up", "scatter", "count",     "claim"};
    const Program program = runtime.build(patterns);
    std::mt19937 random(seed);
    std::vector<Buffer<std::uint32_t>> buffers;
    while (buffers.size() < 3) buffers.emplace_back(runtime, counting<std::uint32_t>(side * side));
    std::vector<std::vector<std::uint32_t>> seen;
    for (int call = 0; call < 150; ++call) {
        std::ranges::shuffle(buffers, random);
        const std::size_t first = random() % 1000;
        const std::size_t count = random() % 1300;
        const std::size_t choice = random() % (names.size() + 4);
        if (choice < names.size())
            program.kernel(names.at(choice))(Range(side, side).local(8, 2), buffers[0], buffers[1], side);
        if (choice == names.size()) buffers[0].fill(static_cast<std::uint32_t>(call), first, count / 8);
        if (choice == names.size() + 1) buffers[0].copy_from(buffers[1], first, 999 - first, count);
        if (choice == names.size() + 2) std::ranges::reverse(buffers[0].edit(first, count));
        if (choice == names.size() + 3) {
            const std::span part = buffers[0].read(first, count);
            seen.emplace_back(part.begin(), part.end());
        }
    }
    for (const auto& buffer : buffers) seen.push_back(contents(buffer));
    return seen;
}

TEST_F(Ranks, RandomProgramsGiveWhatOneDeviceGives) {
    Options plain = apart(1);
    plain.split = Split::never;
    const Runtime alone(plain);
    const Runtime in_place(spanning(1));
    for (unsigned seed = 0; seed < 4; ++seed)
        EXPECT_TRUE(play(seed % 2 == 0 ? runtime : in_place, seed) == play(alone, seed)) << seed;
    EXPECT_GT(items_here(), 0U);
}

TEST_F(Ranks, EachComputesItsOwnPartWithTheWholeLaunchsIds) {
    const Buffer<std::uint64_t> out(runtime, 3000);
    kernel_of(runtime,
              "kernel void k(global ulong* o) { o[get_global_id(0) - 7] = get_global_offset(0) + "
              "get_group_id(0); }")(Range(3000).offset(7).local(16), out);
    EXPECT_NEAR(real(items_here()), 3000.0 / runtime.ranks(), 16);
    for (std::size_t index = 0; index < 3000; ++index) ASSERT_EQ(out.read()[index], 7 + index / 16);
}

TEST_F(Ranks, ReductionsAndDeclaredFootprintsWork) {
    const Buffer<std::int64_t> values(runtime, 100'000);
    const auto own = by_chunk([](const Chunk& chunk) { return Elements{chunk.begin[0], chunk.end[0]}; });
    kernel_of(runtime, "kernel void k(global long* v) { v[get_global_id(0)] = get_global_id(0); }")(
        100'000, overwrites(values, own));
    EXPECT_EQ(reduce(values, Op::sum), 4'999'950'000);

    const Buffer<int> total(runtime, std::vector{5});
    kernel_of(runtime, "kernel void k(global int* t) { atomic_inc(t); }")(9999, accumulates(total, Op::sum));
    EXPECT_EQ(total.read()[0], 10'004);
}

TEST_F(Ranks, ARankHoldsOnlyItsPartOfABuffer) {
    constexpr std::uint64_t count = 24 << 20;
    Buffer<int> numbers(runtime, count);
    const Elements own = runtime.own_part(count);
    const std::span part = numbers.overwrite_part(own);
    std::ranges::fill(part, static_cast<int>(runtime.rank()));
    kernel_of(runtime, "kernel void k(global int* v) { v[get_global_id(0)] += 10; }")(count, numbers);
    const std::span result = numbers.read_part(own);
    EXPECT_EQ(result.front() + result.back(), 2 * static_cast<int>(runtime.rank() + 10));

    auto* start = reinterpret_cast<std::byte*>(part.data() - own.begin);
    start -= reinterpret_cast<std::uintptr_t>(start) % 4096;
    std::vector<unsigned char> pages(count * sizeof(int) / 4096);
    ASSERT_EQ(::mincore(start, pages.size() * 4096, pages.data()), 0);
    EXPECT_LT(
        real(pages.size() - static_cast<std::size_t>(std::ranges::count(pages, 0))) / real(pages.size()),
        1.0 / runtime.ranks() + 0.1);
}

/// The limit of a message is made small here. `DISABLED_...Over2GiB` has the real one.
TEST_F(Ranks, WhatIsTooLargeForOneMessageGoesInSeveral) {
    const Buffer<std::uint8_t> buffer(runtime, 9000);
    const detail::BufferState& state = detail::Inside::raw(buffer).state();
    cluster::Team& team = *state.runtime->team();
    cluster::Exchanger exchanger(team, state.runtime->engine(), 700);
    const auto portions = [&](const std::function<ByteSet(Bytes)>& of) {
        std::vector<ByteSet> sets(team.ranks());
        for (Rank rank = 0; rank < team.ranks(); ++rank) sets[rank] = of(rank);
        return RankRanges(sets);
    };
    const RankRanges blocks = portions([&](Bytes rank) {
        return ByteRange{9000 * rank / team.ranks(), 9000 * (rank + 1) / team.ranks()};
    });
    const RankRanges stripes = portions([](Bytes rank) {
        return ByteSet(Box({7 * rank, 7 * rank + 7}, 90, 100));
    });
    const RankRanges everything = portions([](Bytes) { return ByteRange{0, 9000}; });
    const RankRanges shifted =
        portions([&](Bytes rank) { return blocks.by_rank[(rank + 1) % team.ranks()]; });
    for (const RankRanges* needed : {&shifted, &stripes, &everything}) {
        RankPlanner planner(team.rank(), team.ranks());
        planner.add_buffer(state.id, 9000);
        planner.written(state.id, blocks);
        state.runtime->engine().access(state.id, ByteRange{0, 9000}, Access::overwrite);
        for (Bytes at = 0; at < 9000; ++at)
            state.memory[at] = std::byte(blocks.by_rank[team.rank()].overlaps({at, at + 1}) ? at % 251 : 255);
        exchanger.move_bytes({state.id, state.memory}, planner.provide(state.id, *needed));
        for (const ByteRange range : needed->by_rank[team.rank()]) {
            for (Bytes at = range.begin; at < range.end; ++at)
                ASSERT_EQ(state.memory[at], std::byte(at % 251)) << at;
        }
    }
}

/// It needs 3 GiB for each rank.
TEST_F(Ranks, DISABLED_TransfersOver2GiB) {
    constexpr std::uint64_t count = 5 * gibibyte / 2 / sizeof(std::uint64_t);
    Buffer<std::uint64_t> numbers(runtime, count);
    for (const bool to_all : {false, true}) {
        const std::span written = numbers.overwrite_part({0, runtime.rank() == 0 ? count : 0});
        std::iota(written.begin(), written.end(), to_all ? 1 : 0);
        const std::span read =
            to_all ? numbers.read() : numbers.read_part({0, runtime.rank() == 1 ? count : 0});
        for (std::uint64_t index = 0; index < read.size(); index += 4099)
            ASSERT_EQ(read[index], index + (to_all ? 1 : 0));
    }
}

/// The slowed rank has another number in a buffer, against the rules, which makes its kernel spin for longer.
TEST_F(Ranks, ASlowedRankIsGivenLess) {
    const Kernel spin = kernel_of(runtime, R"(kernel void k(global int* out, global const int* rounds) {
        for (volatile int round = 0; round < *rounds; ++round) {}
        ++out[get_global_id(0)];
    })");
    const bool is_slowed = runtime.rank() == 1;
    const Buffer<int> rounds(runtime, std::vector{is_slowed ? 4000 : 100});
    const Buffer<int> out(runtime, 8192);
    // Speeds are measured, so on a busy machine it takes longer.
    int launches = 0;
    int has_less = 0;
    while (has_less == 0 && launches < 1200) {
        for (int launch = 0; launch < 60; ++launch, ++launches) spin(out.size(), out, rounds);
        runtime.wait();
        const Elements own = runtime.own_part(1000);
        has_less = own.end - own.begin < 500 / runtime.ranks() ? 1 : 0;
        MPI_Bcast(&has_less, 1, MPI_INT, 1, MPI_COMM_WORLD);
    }
    EXPECT_EQ(has_less, 1);
    EXPECT_THAT(contents(out), Each(launches));
}

TEST_F(Ranks, WrappedMemoryEndsUpWholeOnEveryRank) {
    std::vector<int> memory = counting<int>(5000);
    kernel_of(runtime, "kernel void k(global int* v) { v[get_global_id(0)] *= 2; }")(
        5000, Buffer<int>::wrap(runtime, memory));
    EXPECT_EQ(std::accumulate(memory.begin(), memory.end(), 0), 5000 * 4999);
}

TEST_F(Ranks, DevicesThatReadTheSourceDifferentlyLeaveItToOneRank) {
    const Buffer<int> out(runtime, 4096);
    const ScopedVariable no_analyzer(
        "CHORUS_ANALYZER", runtime.rank() == 1 ? "/bin/false" : environment("CHORUS_ANALYZER").value_or(""));
    kernel_of(runtime, "kernel void k(global int* v) { v[get_global_id(0)] = 9; }")(4096, out);
    EXPECT_THAT(contents(out), Each(9));
    EXPECT_EQ(items_here(), runtime.rank() == 0 ? 4096U : 0U);
}

constexpr std::string_view job_kernels = R"(
kernel void find(global ulong* hit, global const ulong* divisor) {
    if (get_global_id(0) > 30000000 && get_global_id(0) % *divisor == 0) atom_min(hit, get_global_id(0));
}
kernel void add(global ulong* sum) { if (get_global_id(0) % 1024 == 0) atom_add(sum, get_global_id(0) / 1024); }
kernel void mark(global ulong* out) { out[get_global_id(0)] = 2 * get_global_id(0); }
kernel void set(global ulong* divisor) { *divisor = 1000003; }
)";

TEST_F(Ranks, LongJobsAreSharedAndEveryRankHasTheResult) {
    const Program program = runtime.build(job_kernels);
    const Buffer<std::uint64_t> divisor(runtime, 1);
    program.kernel("set")(1, divisor);
    EXPECT_EQ(LongJob(program.kernel("find"), 0, UINT64_MAX - 1).search(divisor).hit, 30'000'090U);
    EXPECT_GT(items_here(), 1U);
    EXPECT_EQ(LongJob(program.kernel("find"), 5, 5).search(divisor).hit, std::nullopt);
    EXPECT_THAT(
        LongJob(program.kernel("add"), 1, 10'000 * 1024 + 1).accumulate<std::uint64_t>(Op::sum, 1).values,
        ElementsAre(50'005'000));

    const Buffer<std::uint64_t> out(runtime, 200'001);
    EXPECT_TRUE(LongJob(program.kernel("mark"), 0, out.size()).run(out).finished);
    EXPECT_EQ(reduce(out, Op::sum), 200'000ULL * 200'001);
}

TEST_F(Ranks, AJobThatAnyRankStopsGoesOnFromItsCheckpoint) {
    const TemporaryFolder folder;
    constexpr std::uint64_t count = 400'000;
    for (const bool reproducible : {false, true}) {
        Options options = spanning();
        options.reproducible = reproducible;
        const Kernel add = Runtime(options).build(job_kernels).kernel("add");
        const auto run = [&](bool stops) {
            const std::stop_source stopper;
            if (stops && runtime.rank() == runtime.ranks() - 1) stopper.request_stop();
            return LongJob(add, 0, count * 1024,
                           {.stop = stopper.get_token(),
                            .checkpoint = folder.path() / (reproducible ? "fixed" : "leased")})
                .accumulate<std::uint64_t>(Op::sum, 1);
        };
        const auto stopped = run(true);
        EXPECT_FALSE(stopped.finished);
        const auto resumed = run(false);
        EXPECT_EQ(resumed.resumed_at, stopped.next);
        EXPECT_THAT(resumed.values, ElementsAre(count * (count - 1) / 2));
        EXPECT_EQ(run(false).values, resumed.values);
    }
}

TEST_F(Ranks, ARuntimeSpansOnlyTheProgramsOwnCommunicator) {
    const auto rank = static_cast<int>(runtime.rank());
    MPI_Comm half = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);
    Options options = apart();
    options.communicator = MPI_Comm_c2f(half);
    const Runtime own(options);
    MPI_Comm_free(&half);
    EXPECT_EQ(own.rank(), runtime.rank() / 2);
    const Buffer<int> out(own, 1000);
    kernel_of(own, "kernel void k(global int* v, int x) { v[get_global_id(0)] = x; }")(1000, out, rank % 2);
    EXPECT_THAT(contents(out), Each(rank % 2));
}

}  // namespace
}  // namespace chorus::test
