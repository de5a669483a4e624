#include "support/drivers.hpp"

namespace chorus::test {
namespace {

constexpr std::string_view job_kernels = R"(
    #pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
    #pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable
    kernel void add(global ulong* sums, global const ulong* weight) {
        atom_add(sums, get_global_id(0) * weight[0]);
        atom_inc(sums + 1);
    }
    kernel void find(global ulong* lowest, ulong from) {
        if (get_global_id(0) >= from) atom_min(lowest, get_global_id(0));
    }
    kernel void note(global ulong* ids, ulong first) { ids[get_global_id(0) - first] = get_global_id(0); }
    kernel void chain(global ulong* last) { atom_xchg(last, get_global_id(0)); })";

const Program& job_program() {
    static const Program* const program = new Program(in_place().build(job_kernels));
    return *program;
}

/// Each has a tail of one id, so that drivers compile for one smaller group only.
constexpr std::uint64_t job_length = 4 * 256 + 1;
constexpr std::array<std::uint64_t, 4> awkward_starts{(1ULL << 31U) - 500, (1ULL << 32U) - 500,
                                                      (1ULL << 63U) - 500, UINT64_MAX - job_length};

TEST(LongJob, IdsAreExactAcrossEveryBoundary) {
    Buffer<std::uint64_t> ids(in_place(), job_length);
    for (const std::uint64_t first : awkward_starts) {
        std::vector<std::uint64_t> expected(job_length);
        std::iota(expected.begin(), expected.end(), first);
        job_program().kernel("note")(Range(job_length).offset(first).local(256), ids, first);
        EXPECT_EQ(contents(ids), expected);

        const Buffer<std::uint64_t> again(in_place(), job_length);
        EXPECT_TRUE(
            LongJob(job_program().kernel("note"), first, first + job_length).run(again, first).finished);
        EXPECT_EQ(contents(again), expected);

        const LongJob search(job_program().kernel("find"), first, first + job_length);
        EXPECT_EQ(search.search(first + 777).hit, first + 777);
        EXPECT_EQ(search.search(first + job_length).hit, std::nullopt);

        for (const Range& range : {Range(1).offset(first), Range(512).offset(first).local(256)}) {
            ids.fill(first - 1);
            job_program().kernel("chain")(range, ids);  // it stays whole
            EXPECT_LT(ids.read()[0] - first, range.global_size()[0]);
        }
    }
    EXPECT_ERROR(job_program().kernel("chain")(Range(2).offset(UINT64_MAX - 1), ids),
                 "does not fit in 64 bits");
    EXPECT_EQ(LongJob(job_program().kernel("find"), 0, UINT64_MAX).search(std::uint64_t{99999}).hit, 99999U);
    EXPECT_TRUE(LongJob(job_program().kernel("find"), 5, 5).search(std::uint64_t{0}).finished);
}

TEST(LongJob, AStopLeavesNoTraceBeyondWhereItSaysItCame) {
    // The whole job would take seconds, and the first report of progress comes after a millisecond.
    const Kernel note = kernel_of(in_place(), R"(
        kernel void k(global ulong* ids, ulong first) {
            ulong value = get_global_id(0);
            for (int round = 0; round < 20000; ++round) value = value * value + 1;
            ids[get_global_id(0) - first] = value | 1;
        })");
    const Buffer<std::uint64_t> ids(in_place(), 1 << 22);
    const std::stop_source stopper;
    const auto stop = [&](const Progress&) { stopper.request_stop(); };
    const JobReport report = LongJob(note, 1, ids.size() + 1,
                                     {.stop = stopper.get_token(), .progress = stop, .checkpoint_seconds = 0})
                                 .run(ids, std::uint64_t{1});
    EXPECT_FALSE(report.finished);
    EXPECT_EQ(static_cast<std::size_t>(std::ranges::count(ids.read(), 0U)), ids.size() + 1 - report.next);
}

TEST(LongJob, SharesFixWhoRunsWhatAndAKernelThatCouldTellBatchesIsRefused) {
    const Runtime runtime({.devices = "cpu", .clone = 2, .shares = {3, 1}, .cache = false});
    const Program program = runtime.build(R"(
        kernel void count(global uint* n) { atomic_inc(n); }
        kernel void by_group(global uint* n) { atomic_max(n, get_group_id(0)); })");
    EXPECT_THAT(LongJob(program.kernel("count"), 0, 4 << 16).accumulate<unsigned>(Op::sum, 1).values,
                ElementsAre(4 << 16));
    EXPECT_EQ(runtime.work()[1].work_items, 1U << 16U);
    EXPECT_ERROR(LongJob(program.kernel("by_group"), 0, 9).accumulate<unsigned>(Op::max, 1),
                 "it calls get_group_id");
}

class Checkpoints : public testing::Test {
protected:
    static constexpr std::uint64_t end = 4000 * 256 + 1;

    Accumulated<std::uint64_t> add(JobOptions options = {}, std::uint64_t weight = 3,
                                   std::uint64_t last = end) const {
        if (options.checkpoint.empty()) options.checkpoint = file;
        return LongJob(job_program().kernel("add"), 0, last, options)
            .accumulate<std::uint64_t>(Op::sum, 2, Buffer<std::uint64_t>(in_place(), std::array{weight}));
    }

    static std::vector<std::uint64_t> sums_below(std::uint64_t id) { return {3 * id * (id - 1) / 2, id}; }

    const TemporaryFolder folder;
    const std::filesystem::path file = folder.path() / "état";
};

TEST_F(Checkpoints, AStoppedJobGoesOnToTheSameResult) {
    const std::stop_source stopper;
    const auto stopped = add({.stop = stopper.get_token(),
                              .progress =
                                  [&](const Progress& progress) {
                                      if (progress.done > 0) stopper.request_stop();
                                  },
                              .checkpoint_seconds = 0});
    EXPECT_EQ(stopped.values, sums_below(stopped.next));
    EXPECT_EQ(stopped.finished, stopped.next == end);

    Progress last;
    const auto resumed = add({.progress = [&](const Progress& progress) { last = progress; }});
    EXPECT_EQ(resumed.resumed_at, stopped.next);
    EXPECT_EQ(resumed.values, sums_below(end));
    EXPECT_TRUE(resumed.finished && last.last && last.done == end && last.total == end);
}

TEST_F(Checkpoints, OneOfVersion1IsReadAlsoAsWindowsSavesIt) {
    folder.write("état",
                 as_windows_saves(read_file(CHORUS_SOURCE_DIR "/tests/runtime/checkpoint-1.txt", kibibyte)));
    const auto resumed = add();
    EXPECT_GT(resumed.resumed_at, 0U);
    EXPECT_EQ(resumed.values, sums_below(end));
}

TEST_F(Checkpoints, OneThatIsDamagedOrForeignIsRefusedAndLeftAlone) {
    add();
    const std::string whole = read_file(file, kibibyte);
    EXPECT_ERROR(add({}, 4), "état: it belongs to a job with another kernel or other arguments");
    EXPECT_ERROR(add({}, 3, end + 256), "over other ids");
    EXPECT_EQ(read_file(file, kibibyte), whole);
    for (std::size_t index = 0; index + 1 < whole.size(); ++index) {
        std::string flipped = whole;
        flipped[index] ^= 1;
        for (const std::string& damaged : {flipped, whole.substr(0, index)}) {
            folder.write("état", damaged);
            EXPECT_ERROR(add(), "cannot go on from");
            EXPECT_EQ(read_file(file, kibibyte), damaged);
        }
    }
    folder.write("état", "chorus-checkpoint 2\n");
    EXPECT_ERROR(add(), "from a later release");
    folder.write("état", std::string("\xFF\xFE"
                                     "c\0",
                                     4));
    EXPECT_ERROR(add(), "it is in UTF-16");
    EXPECT_ERROR(add({.checkpoint = folder.path()}), "not a plain file");
    EXPECT_ERROR(add({.checkpoint = folder.path() / "no" / "such"}), "cannot write");
}

}  // namespace
}  // namespace chorus::test
