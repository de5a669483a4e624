/// Whole programs under mpirun, as users start them.
#include "tools/programs.hpp"
#include "trace/diagnosis.hpp"

#include <fmt/core.h>

#ifdef CHORUS_MPIRUN

namespace chorus::test {
namespace {

class Clusters : public Programs {
protected:
    static std::string on_ranks(int ranks, const std::string& command) {
        return shell(fmt::format("timeout 200 " CHORUS_MPIRUN " -n {} {}", ranks, command));
    }
};

TEST_F(Clusters, TheExamplesPrintOnceWhatOneProcessPrints) {
    for (const std::string example : {"heat 300 20", "nbody 500 3", "search --bits 20"}) {
        const std::string alone = shell("chorus-example-" + example + " 2>/dev/null | head -1");
        EXPECT_EQ(on_ranks(3, "chorus-example-" + example + " --cluster 2>/dev/null | grep -v 'rank '"),
                  alone);
    }
}

TEST_F(Clusters, TheBenchChecksItsResultsAndItsBaselines) {
    for (const char* job : {"heat --size 256x100", "nbody --size 512"}) {
        const json stats = json::parse(
            on_ranks(2, fmt::format("chorus bench {} --cluster --steps 2 --seconds 0 --json", job)));
        EXPECT_EQ(stats.at("shares").size(), 2U);
        EXPECT_TRUE(stats.contains("speedup_over_one_rank") && stats.contains("speedup_over_hand_written"));
    }
    EXPECT_THAT(shell("chorus bench planning --size 16"), HasSubstr("16 simulated ranks, bytes checked"));
}

TEST_F(Clusters, ARankThatFailsEndsAllWithItsMessage) {
    EXPECT_THAT(on_ranks(3, "chorus-misfit"), IsEmpty());
    EXPECT_THAT(on_ranks(3, "chorus-misfit error"),
                AllOf(HasSubstr("rank 2: cannot read from element 5000"), HasSubstr("status 1\n")));
    EXPECT_THAT(on_ranks(2, "chorus-misfit throw"),
                AllOf(HasSubstr("the disk is full"), HasSubstr("status 1\n")));
    EXPECT_THAT(on_ranks(2, "chorus-misfit return"),
                HasSubstr("rank 1: the program has ended with status 3"));
    EXPECT_THAT(on_ranks(2, "chorus-misfit crash"), AllOf(HasSubstr("status"), Not(HasSubstr("status 124"))));
}

TEST_F(Clusters, RanksThatDifferGetAnErrorThatNamesBothCalls) {
    for (const auto& [way, words] : {std::pair("kernel", "launches other over 4096"),
                                     {"range", "launches smooth over 2048"},
                                     {"number", "with other arguments"},
                                     {"read", "reads a buffer"},
                                     {"leave", "reads a buffer"}}) {
        EXPECT_THAT(on_ranks(3, std::string("chorus-misfit ") + way),
                    AllOf(HasSubstr("the ranks differ at call"), HasSubstr("launches smooth over 4096"),
                          HasSubstr(words), HasSubstr("status 1\n")));
    }
}

TEST_F(Clusters, RanksThatFillWithOtherValuesGetAnError) {
    EXPECT_THAT(on_ranks(2, "chorus-misfit fill"),
                AllOf(HasSubstr("fills a buffer"), HasSubstr("with other arguments")));
}

TEST_F(Clusters, ARuntimeMayOutliveTheProgramsOwnMpi) {
    EXPECT_EQ(on_ranks(2, "chorus-misfit finalize"), "the last is 127\nthe last is 127\n");
}

TEST_F(Clusters, MpiEndsOnTheThreadThatStartedIt) {
    EXPECT_EQ(on_ranks(2, "chorus-misfit thread"), "ends where it began\nends where it began\n");
}

TEST_F(Clusters, TheRanksTracesAreOneTimeline) {
    on_ranks(3, "chorus-example-heat 300 20 --cluster --trace t.json");
    const trace::Trace trace = trace::read_trace(folder.path() / "t.json");
    ASSERT_EQ(trace.runs.size(), 1U);
    const trace::Diagnosis diagnosis = trace::diagnose(trace.runs.front());
    EXPECT_EQ(diagnosis.kernels.at(0).items, 300U * 300 * 20);
    EXPECT_THAT(shell("chorus view t.json"),
                AllOf(HasSubstr("of 3 ranks"), HasSubstr("rank 2: "), HasSubstr("network")));
}

TEST_F(Clusters, WhatCannotSpanAClusterSaysSo) {
    EXPECT_THAT(shell("chorus run --cluster true"), HasSubstr("only OpenCL kernels on the C++ API"));
    EXPECT_THAT(shell("chorus-example-heat --cluster --verify"),
                HasSubstr("verifying does not work on a cluster"));
    EXPECT_THAT(shell("mkdir lib; cp -P \"$BIN\"/../lib/libchorus.so* lib; LD_LIBRARY_PATH=lib "
                      "chorus-example-heat --cluster"),
                HasSubstr("has no libchorus-mpi.so"));
}

}  // namespace
}  // namespace chorus::test

#endif
