/// Footprints that only running the kernel's address arithmetic can give, on real drivers.
#include "runtime/inspection.hpp"
#include "core/tuning.hpp"
#include "support/analysis.hpp"
#include "support/drivers.hpp"

#include <random>

namespace chorus::test {
namespace {

constexpr std::size_t row_count = 3UL * 8192;

bool was_inspected(const LaunchReport& report) {
    return std::ranges::count(report.notes, "its footprint was found by inspection") > 0;
}

constexpr const char* sparse_product = R"(
    kernel void k(global const int* starts, global const int* columns, global const int* x, global int* y) {
        int sum = 0;
        for (int k = starts[get_global_id(0)]; k < starts[get_global_id(0) + 1]; ++k) sum += x[columns[k]];
        y[get_global_id(0)] = sum & 1023;
    })";

/// A matrix whose entries lie near the diagonal, but for one in `far_one_in`.
struct Matrix {
    explicit Matrix(unsigned seed, unsigned far_one_in = UINT_MAX) {
        std::mt19937 random(seed);
        for (std::size_t row = 0; row < row_count; ++row) {
            for (auto count = random() % 6; count > 0; --count)
                columns.push_back(static_cast<int>(random() % far_one_in == 0
                                                       ? random() % row_count
                                                       : std::min(row_count - 1, row + random() % 40)));
            starts.push_back(static_cast<int>(columns.size()));
        }
        columns.resize(6 * row_count);
    }

    std::vector<int> times(const std::vector<int>& x) const {
        std::vector<int> y(row_count);
        for (std::size_t row = 0; row < row_count; ++row) {
            for (auto k = static_cast<std::size_t>(starts[row]);
                 k < static_cast<std::size_t>(starts[row + 1]); ++k)
                y[row] = (y[row] + x[static_cast<std::size_t>(columns[k])]) & 1023;
        }
        return y;
    }

    std::vector<int> starts{0};
    std::vector<int> columns;
};

struct Solver {
    Solver(const Runtime& runtime, const Matrix& matrix)
        : kernel(kernel_of(runtime, sparse_product)),
          starts(runtime, matrix.starts),
          columns(runtime, matrix.columns),
          x(runtime, expected),
          y(runtime, row_count) {}

    LaunchReport step(const Matrix& matrix) {
        const LaunchReport report = kernel(Range(row_count).local(64), starts, columns, x, y).wait();
        std::swap(x, y);
        expected = matrix.times(expected);
        return report;
    }

    std::vector<int> expected = counting<int>(row_count);
    Kernel kernel;
    Buffer<int> starts;
    Buffer<int> columns;
    Buffer<int> x;
    Buffer<int> y;
};

TEST(Inspection, AMatrixIsDistributedAndOnlyGhostElementsTravel) {
    for (const unsigned far_one_in : {UINT_MAX, 100U}) {
        const Matrix matrix(1, far_one_in);
        Solver solver(equal_clones(), matrix);
        const LaunchReport first = solver.step(matrix);
        EXPECT_TRUE(was_inspected(first));
        for (const DeviceWork& work : first.devices) EXPECT_LT(work.bytes_in, 3 * row_count * sizeof(int));
        solver.step(matrix);
        solver.step(matrix);
        // About 410 entries are far and lie in another share. Each leaves one device and enters another.
        EXPECT_LT(bytes_moved(solver.step(matrix)), far_one_in == 100 ? 6000U : 800U);
        EXPECT_EQ(contents(solver.x), solver.expected);
    }
}

TEST(Inspection, IndicesThatChangeAreInspectedAgainUntilThatStopsPaying) {
    Matrix matrix(0);
    Solver solver(equal_clones(), matrix);
    std::vector<bool> inspected;
    for (unsigned round = 0; round < 8; ++round) {
        matrix = Matrix(round, 50);
        std::ranges::copy(matrix.starts, solver.starts.overwrite().begin());
        std::ranges::copy(matrix.columns, solver.columns.overwrite().begin());
        inspected.push_back(was_inspected(solver.step(matrix)));
    }
    EXPECT_THAT(inspected, ElementsAre(true, true, true, true, false, false, false, false));
    for (int round = 0; round < tuning::launches_per_inspection; ++round) solver.step(matrix);
    EXPECT_TRUE(was_inspected(solver.step(matrix)));
    EXPECT_EQ(contents(solver.x), solver.expected);
}

TEST(Inspection, AMatrixThatFitsNoDeviceRunsOnceItIsInspected) {
    Options options = apart();
    options.memory_limit = 3 * row_count * sizeof(int);
    const Matrix matrix(2);
    Solver solver{Runtime(options), matrix};
    solver.step(matrix);
    solver.step(matrix);
    EXPECT_EQ(contents(solver.x), solver.expected);
}

TEST(Inspection, AnyArithmeticOnIdsAndScalarsIsFollowedAndVerifies) {
    constexpr std::size_t count = 1 << 15;
    Options options = apart(2);
    options.shares = {1, 1};
    options.verify = true;
    const Runtime runtime(options);
    const Program program = runtime.build(R"(
        kernel void zoom(global const int* in, global int* out, float factor) {
            out[get_global_id(0)] = in[(int)floor(get_global_id(0) * factor + 0.5f)]; }
        kernel void reverse_bits(global const int* in, global int* out, int bits) {
            uint id = get_global_id(0), to = id >> bits;
            for (int bit = 0; bit < bits; ++bit, id >>= 1) to = to << 1 | (id & 1);
            out[to] = in[get_global_id(0)]; })");
    const Buffer<int> in(runtime, counting<int>(count));
    const Buffer<int> out(runtime, count);

    EXPECT_TRUE(was_inspected(program.kernel("zoom")(Range(count).local(64), in, out, 0.5F).wait()));
    EXPECT_EQ(out.read()[count - 2], count / 2 - 1);
    const LaunchReport reversed = program.kernel("reverse_bits")(Range(count).local(64), in, out, 9).wait();
    EXPECT_TRUE(was_inspected(reversed));
    EXPECT_THAT(reversed.notes, Not(Contains(HasSubstr("merge"))));
    EXPECT_EQ(out.read()[512 + 256], 513);
}

/// The inspector's input is the program's own data. Entries that the kernel skips may hold any value.
TEST(Inspection, AnyTableOfIndicesGivesTheResultOfOneDevice) {
    const Kernel kernel = kernel_of(equal_clones(), R"(
        kernel void k(global const long* from, global const int* to, global const int* in, global int* out, long size) {
            const long source = from[get_global_id(0)];
            const int target = to[get_global_id(0)];
            if (source >= 0 && source < size && target >= 0 && target < size) out[target] = in[source] + 1;
        })");
    constexpr auto size = static_cast<std::int64_t>(row_count);
    const std::array<std::int64_t, 8> wild{-1,       size,           INT_MIN,   INT_MAX,
                                           1L << 32, (1L << 32) + 5, INT64_MIN, INT64_MAX};
    std::mt19937 random(shuffle_seed());
    const auto any_table = [&] {
        std::vector<std::int64_t> table = counting<std::int64_t>(row_count);
        const auto run = static_cast<std::ptrdiff_t>(row_count >> random() % 12);
        for (auto first = table.begin(); first != table.end(); first += run)
            std::shuffle(first, first + run, random);
        std::ranges::rotate(
            table, table.begin() + static_cast<std::ptrdiff_t>(random() % row_count >> random() % 16));
        const auto wild_one_in = 1U << random() % 16;
        for (std::int64_t& entry : table) {
            if (random() % wild_one_in == 0) entry = wild.at(random() % wild.size());
        }
        return table;
    };
    const Buffer<int> in(equal_clones(), counting<int>(row_count));
    int inspected = 0;
    for (int round = 0; round < 12; ++round) {
        const std::vector<std::int64_t> from = any_table();
        std::vector<int> to;
        for (const std::int64_t entry : any_table())
            to.push_back(static_cast<int>(std::clamp<std::int64_t>(entry, INT_MIN, INT_MAX)));
        std::vector<int> expected(row_count, -1);
        const Buffer<int> out(equal_clones(), expected);
        for (std::size_t id = 0; id < row_count; ++id) {
            if (from[id] >= 0 && from[id] < size && to[id] >= 0 && to[id] < size)
                expected[static_cast<std::size_t>(to[id])] = static_cast<int>(from[id]) + 1;
        }
        const Buffer<std::int64_t> sources(equal_clones(), from);
        const Buffer<int> targets(equal_clones(), to);
        if (was_inspected(kernel(Range(row_count).local(64), sources, targets, in, out, size).wait()))
            ++inspected;
        ASSERT_TRUE(std::ranges::equal(out.read(), expected)) << "in round " << round;
    }
    EXPECT_GT(inspected, 0);
}

TEST(Inspection, EndsEvenInALoopThatTheKernelNeverEnters) {
    const Kernel kernel = kernel_of(
        equal_clones(), R"(kernel void k(global const float* weight, global const int* in, global int* out) {
        uint i = get_global_id(0), j = i;
        if (weight[i] > 0) while (j % 2 == 0) j /= 2;
        out[i] = in[j]; })");
    const Buffer<float> weights(equal_clones(), counting<float>(row_count));
    const Buffer<int> in(equal_clones(), counting<int>(row_count));
    const Buffer<int> out(equal_clones(), row_count);
    kernel(Range(row_count).local(64), weights, in, out);
    EXPECT_EQ(out.read()[0], 0);
    EXPECT_EQ(out.read()[5 * 4096UL], 5);
}

/// The inspector cannot tell which way a test of a weight goes, and one way leads into an endless loop.
TEST(Inspection, EndsWhereOnlyUnknownDataKeepsTheKernelFromLoopingForever) {
    const Program program = equal_clones().build(R"(
        kernel void behind_a_loop(global const float* weight, global const int* next, global int* out) {
            const int i = get_global_id(0);
            int k = 0, j = i;
        again:
            if (weight[k] == 1) goto done;
            if (weight[++k] != 2) goto again;
            while (next[j] >= 0) out[i] += j = next[j];
        done:
            out[i] += 3; }
        kernel void around_its_exit(global const float* weight, global const int* next, global int* out) {
            const int i = get_global_id(0);
            for (uint k = 0;; ++k) {
                if (weight[k % 1024] > 0) { out[i] += 1; if (k >= 2) break; }
                out[i] += next[next[(i + k) % 8192]] < 0;
            } })");
    const Buffer<float> weights(equal_clones(), std::vector(row_count, 1.0F));
    const Buffer<int> next(equal_clones(), counting<int>(row_count));
    for (const char* name : {"behind_a_loop", "around_its_exit"}) {
        const Buffer<int> out(equal_clones(), row_count);
        EXPECT_TRUE(
            was_inspected(program.kernel(name)(Range(row_count).local(64), weights, next, out).wait()));
        EXPECT_THAT(contents(out), Each(3)) << name;
    }
}

/// Each item leaves its search in the first round, but the inspector must allow for all.
constexpr const char* linear_search = R"(
    kernel void k(global const float* weight, global const int* from, global int* out, int rounds) {
        int k = 0;
        while (k < rounds && weight[(from[get_global_id(0)] + k) % get_global_size(0)] <= 0) ++k;
        out[get_global_id(0)] = k + 1; })";

TEST(Inspection, FollowsALongSearchOnlyIfItHasAnEndAndIsAllowedTheTime) {
    const KernelSummary kernel = summaries_of(linear_search).front();
    const auto runtime = std::make_shared<detail::RuntimeState>(apart(1));
    const std::vector<int> starts = counting<int>(row_count);
    const detail::BufferState from(runtime, detail::type_of<int>(), row_count, starts.data());
    const auto inspected = [&](const int& rounds, Seconds allowance) {
        constexpr Bytes size = row_count * sizeof(int);
        Call call{&kernel.accesses, {{}, {}, {}, std::as_bytes(std::span(&rounds, 1))}, {}, {}, true};
        for (std::size_t index = 0; index < 3; ++index)
            call.buffers.push_back({index, index, {0, size}, size});
        const Shape shape{.global = {row_count, 1, 1}, .local = {64, 1, 1}};
        const detail::InspectedLaunch launch{kernel, call, shape, {&from}, {DeviceId(0)}, false, allowance};
        const auto [sets, declined_cost] = inspect(*runtime, launch, *inspector_for(*runtime, launch, true));
        call.inspected = &sets;
        return declined_cost ? 0 : infer(call, sets.shape).footprint.hull(0, {0, 1}).size() / sizeof(float);
    };
    constexpr std::size_t per_slice = row_count / 64;
    EXPECT_EQ(inspected(20, 0), per_slice + 19);
    EXPECT_EQ(inspected(500, 0), 0U);
    EXPECT_EQ(inspected(500, 1e3), per_slice + 499);
    EXPECT_EQ(inspected(INT_MAX, 0), row_count);
}

/// CMake also runs this with the 2 MiB stacks that threads get under `ulimit -s unlimited`.
TEST(Inspection, OfManyAccessesInTheLargestGroupsFitsTheStack) {
    std::string source = "kernel void k(global const int* to, global int* out) {\n";
    for (int store = 0; store < 48; ++store)
        source += fmt::format("out[to[get_global_id(0) + {}]] = 1;\n", store);
    const Buffer<int> to(equal_clones(), counting<int>(row_count + 47));
    const Buffer<int> out(equal_clones(), row_count + 47);
    const Kernel kernel = kernel_of(equal_clones(), source + '}');
    const bool is_cpu = equal_clones().devices().front().type == "cpu";
    EXPECT_TRUE(was_inspected(kernel(Range(row_count).local(is_cpu ? 4096 : 256), to, out).wait()));
    EXPECT_THAT(contents(out), Each(1));
}

TEST(Inspection, OutlastsChangesToDataThatOnlyIndexesSmallTables) {
    const Kernel kernel = kernel_of(equal_clones(), R"(
        kernel void k(global const uchar* in, constant int* curve, global const int* gain, global int* out, float zoom) {
            const uchar pixel = in[(int)(get_global_id(0) * zoom)];
            out[get_global_id(0)] = curve[pixel + 1] * gain[pixel]; })");
    const Buffer<int> table(equal_clones(), counting<int>(257));
    const Buffer<int> out(equal_clones(), 2 * row_count);
    for (std::uint8_t frame = 0; frame < 8; ++frame) {
        const Buffer<std::uint8_t> in(equal_clones(), std::vector(row_count, frame));
        EXPECT_TRUE(
            was_inspected(kernel(Range(2 * row_count).local(64), in, table, table, out, 0.5F).wait()));
        EXPECT_THAT(contents(out), Each((frame + 1) * frame));
    }
}

TEST(Inspection, IsNotWorthItForATableThatIsTinyBesideTheRest) {
    for (const Bytes part : {Bytes{100}, Bytes{2}}) {
        const Override threshold(tuning::loose_part, part);
        const Kernel look_up =
            kernel_of(clones(),
                      "kernel void k(global const int* at, global const int* table, global int* found) {"
                      " found[get_global_id(0)] = table[at[get_global_id(0)]]; }");
        const Buffer<int> at(clones(), std::vector(row_count, 5));
        const Buffer<int> table(clones(), counting<int>(8192));
        const Buffer<int> found(clones(), row_count);
        EXPECT_EQ(
            was_inspected(look_up(Range(row_count).local(part == 2 ? 32 : 64), at, table, found).wait()),
            part == 100);
        EXPECT_THAT(contents(found), Each(5));
    }
}

/// Each group takes every 128th block of rows, so each slice's bitmaps span their whole buffers.
TEST(Inspection, KeepsStoresApartWhenLoadsMustBeCoarse) {
    const Override budget(tuning::least_bitmap_budget, 0);
    const Kernel kernel = kernel_of(equal_clones(), R"(
        kernel void k(global const int* starts, global const int* in, global int* out, int blocks) {
            for (int block = get_group_id(0); block < blocks; block += get_num_groups(0))
                for (int row = starts[block] + get_local_id(0); row < starts[block + 1]; row += get_local_size(0))
                    out[row] = in[8 * row] + in[8 * row + 7];
        })");
    constexpr int blocks = 1000;
    constexpr std::size_t rows = 25UL * blocks;
    std::vector<int> first_rows = counting<int>(blocks + 1);
    for (int& row : first_rows) row *= 25;
    const Buffer<int> starts(equal_clones(), first_rows);
    const Buffer<int> in(equal_clones(), counting<int>(8 * rows));
    const Buffer<int> out(equal_clones(), rows);
    const LaunchReport report = kernel(Range(128UL * 8).local(8), starts, in, out, blocks).wait();
    EXPECT_TRUE(was_inspected(report));
    EXPECT_THAT(report.notes, Not(Contains(HasSubstr("merge"))));
    const std::vector<int> sums = contents(out);
    for (std::size_t row = 0; row < rows; ++row) ASSERT_EQ(sums[row], 16 * row + 7);
}

TEST(Inspection, OnZeroCopyDevicesIsOnlyForStores) {
    Options options = apart(1);
    options.devices = "cpu/2";
    const Runtime runtime(options);
    const Program program = runtime.build(R"(
        kernel void gather(global const int* at, global const int* in, global int* out) {
            out[get_global_id(0)] = in[at[get_global_id(0)]]; }
        kernel void scatter(global const int* at, global const int* in, global int* out) {
            out[at[get_global_id(0)]] = in[get_global_id(0)]; })");
    const Buffer<int> indices(runtime, counting<int>(row_count));
    for (const std::string name : {"gather", "scatter"}) {
        const Buffer<int> out(runtime, row_count);
        const LaunchReport report =
            program.kernel(name)(Range(row_count).local(64), indices, indices, out).wait();
        EXPECT_EQ(was_inspected(report), name == "scatter");
        EXPECT_EQ(contents(out), counting<int>(row_count));
    }
}

TEST(Inspection, IsKeyedByTheTermsThatAddressesUse) {
    const Kernel kernel = kernel_of(equal_clones(), R"(kernel void k(global int* cells, ulong time) {
        const uint id = get_global_id(0);
        cells[(uint)(id * 1.0f) + time % 2 * get_global_size(0)] += (int)time; })");
    const Buffer<int> cells(equal_clones(), 2 * row_count);
    for (std::uint64_t time = 0; time < 19; ++time) kernel(Range(row_count).local(64), cells, time);
    const LaunchReport last = kernel(Range(row_count).local(64), cells, std::uint64_t{19}).wait();
    EXPECT_TRUE(was_inspected(last));
    EXPECT_EQ(bytes_moved(last), 0U);
    EXPECT_EQ(cells.read()[7], 90);
    EXPECT_EQ(cells.read()[row_count + 7], 100);
}

}  // namespace
}  // namespace chorus::test
