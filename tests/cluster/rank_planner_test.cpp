#include "cluster/rank_planner.hpp"

#include "cluster/rank_balancer.hpp"
#include "support/checks.hpp"
#include "support/properties.hpp"

#include <numeric>

namespace chorus::test {
namespace {

/// Every rank's planner, and its memory as the number of the write that each byte comes from.
class PaperCluster {
public:
    static constexpr Bytes size = 96;
    static constexpr BufferId buffers = 2;

    explicit PaperCluster(Rank ranks) : memories_(ranks) {
        for (Rank rank = 0; rank < ranks; ++rank) {
            planners.emplace_back(rank, ranks);
            for (BufferId id = 0; id < buffers; ++id) planners.back().add_buffer(id, size);
        }
    }

    /// False unless both ends of each message plan it alike, and each rank then has what it needs.
    bool provide(BufferId id, const RankRanges& needed) {
        std::vector<Exchange> plans;
        plans.reserve(planners.size());
        for (RankPlanner& planner : planners) plans.push_back(planner.provide(id, needed));
        kind = plans.front().kind;
        moved = 0;
        bool is_sound = std::ranges::count(plans, kind, &Exchange::kind) == std::ssize(plans);
        for (Rank to = 0; to < plans.size(); ++to) {
            for (Rank from = 0; from < plans.size(); ++from) {
                if (from == to) continue;
                const bool gathers = kind == Exchange::Kind::gather;
                const ByteSet sent = gathers ? plans[from].parts.at(from) : message(plans[from].sent, to);
                is_sound = is_sound &&
                           sent == (gathers ? plans[to].parts.at(from) : message(plans[to].received, from));
                is_sound = is_sound &&
                           (kind != Exchange::Kind::all_to_all || sent.size() <= plans[to].largest_message);
                each_byte(sent, [&](Bytes at) { memories_[to][id][at] = memories_[from][id][at]; });
                moved += sent.size();
            }
            each_byte(needed.by_rank[to],
                      [&](Bytes at) { is_sound = is_sound && memories_[to][id][at] == truth_[id][at]; });
        }
        return is_sound;
    }

    void write(BufferId id, const RankRanges& written) {
        for (Rank rank = 0; rank < planners.size(); ++rank) {
            planners[rank].written(id, written);
            each_byte(written.by_rank[rank],
                      [&](Bytes at) { memories_[rank][id][at] = truth_[id][at] = ++writes_; });
        }
    }

    void fill(BufferId id, ByteRange range) {
        ++writes_;
        for (Rank rank = 0; rank < planners.size(); ++rank) {
            planners[rank].written_by_all(id, range);
            each_byte(range, [&](Bytes at) { memories_[rank][id][at] = truth_[id][at] = writes_; });
        }
    }

    void copy(BufferId source, ByteRange range, BufferId target, Bytes position) {
        const Bytes shift = position - range.begin;
        for (Rank rank = 0; rank < planners.size(); ++rank) {
            each_byte(planners[rank].copy(source, range, target, position),
                      [&](Bytes at) { memories_[rank][target][at + shift] = memories_[rank][source][at]; });
        }
        each_byte(range, [&](Bytes at) { truth_[target][at + shift] = truth_[source][at]; });
    }

    std::vector<RankPlanner> planners;
    Exchange::Kind kind{};
    Bytes moved = 0;

private:
    using Memory = std::array<std::array<int, size>, buffers>;

    static ByteSet message(const std::vector<Exchange::Message>& messages, Rank peer) {
        const auto found = std::ranges::find(messages, peer, &Exchange::Message::peer);
        return found == messages.end() ? ByteSet() : found->bytes;
    }

    static void each_byte(const ByteSet& bytes, const std::function<void(Bytes)>& visit) {
        for (const ByteRange range : bytes) {
            for (Bytes at = range.begin; at < range.end; ++at) visit(at);
        }
    }

    Memory truth_{};
    std::vector<Memory> memories_;
    int writes_ = 0;
};

ByteRange any_paper_range(Bytes within = PaperCluster::size) {
    const Bytes begin = any_of(0, within - 1);
    return {begin, any_of(begin + 1, within)};
}

RankRanges any_portions(Rank ranks, bool apart) {
    std::vector<ByteSet> sets(ranks);
    ByteSet taken;
    for (std::uint64_t count = any_of(1, 2 * ranks); count > 0; --count) {
        const ByteSet bytes = ByteSet(any_paper_range()) - taken;
        sets[any_of(0, ranks - 1)].add(bytes);
        if (apart) taken.add(bytes);
    }
    if (!apart && any_of(0, 2) == 0) std::ranges::fill(sets, ByteSet(sets.front()));
    return RankRanges(sets);
}

TEST(RankPlanner, AnyProgramGivesEachRankTheCurrentBytes) {
    EXPECT_TRUE(rc::check([] {
        const auto ranks = static_cast<Rank>(any_of(1, 5));
        PaperCluster cluster(ranks);
        for (int call = 0; call < 30; ++call) {
            const auto id = static_cast<BufferId>(any_of(0, 1));
            const std::uint64_t choice = any_of(0, 9);
            if (choice < 5) RC_ASSERT(cluster.provide(id, any_portions(ranks, false)));
            if (choice >= 5 && choice < 8) cluster.write(id, any_portions(ranks, true));
            if (choice == 8) cluster.fill(id, any_paper_range());
            if (choice == 9) cluster.copy(id, any_paper_range(48), static_cast<BufferId>(any_of(0, 1)), 48);
        }
    }));
}

RankRanges of_four_ranks(const std::function<ByteSet(Bytes rank)>& bytes) {
    return RankRanges({bytes(0), bytes(1), bytes(2), bytes(3)});
}

TEST(RankPlanner, EachPatternTakesItsOwnKindOfExchangeAndMovesNothingTwice) {
    PaperCluster cluster(4);
    const auto expect = [&](const RankRanges& needed, Exchange::Kind kind, Bytes moved) {
        cluster.write(0, of_four_ranks([](Bytes rank) { return ByteRange{24 * rank, 24 * rank + 24}; }));
        EXPECT_TRUE(cluster.provide(0, needed));
        EXPECT_EQ(cluster.kind, kind);
        EXPECT_EQ(cluster.moved, moved);
        EXPECT_TRUE(cluster.provide(0, needed));
        EXPECT_EQ(cluster.moved, 0U);
    };
    expect(of_four_ranks([](Bytes rank) {
               return ByteRange{saturating_subtract(24 * rank, 2), std::min<Bytes>(24 * rank + 26, 96)};
           }),
           Exchange::Kind::direct, 6 * 2);
    expect(of_four_ranks([](Bytes) { return ByteRange{0, 96}; }), Exchange::Kind::gather, 3 * 96);
    expect(of_four_ranks([](Bytes rank) {
               return ByteSet(Box({2 * rank, 2 * rank + 2}, 12, 8));
           }),
           Exchange::Kind::all_to_all, 96 * 3 / 4);
}

TEST(RankPlanner, APartOfALaunchHasTheWholesIdsAndBytes) {
    EXPECT_TRUE(rc::check([] {
        const Shape shape = any_shape();
        const LaunchFootprint whole{
            shape, {{0, Access::read, Extent(each(2).halo(any_of(0, 3)), shape, 4, 8 * shape.items())}}};
        const std::uint64_t first = any_of(0, shape.slices() - 1);
        const SliceRange slices{first, any_of(first + 1, shape.slices())};
        const LaunchFootprint part = whole.part(slices);
        RC_ASSERT(part.shape.slices() == slices.size());
        const std::uint64_t slice = any_of(0, slices.size() - 1);
        RC_ASSERT(part.touched(0, {slice, slice + 1}).needed ==
                  whole.touched(0, {first + slice, first + slice + 1}).needed);
        const auto headers = [](const Shape& of, std::uint64_t at) {
            std::vector<std::array<Sizes, 5>> all;
            of.for_each_grid({at, at + 1}, [&](const Grid& grid) {
                const ChunkHeader header = of.header(grid);
                all.push_back(
                    {header.first_id, header.first_group, header.global_size, header.groups, header.offset});
            });
            return all;
        };
        RC_ASSERT(headers(part.shape, slice) == headers(shape, first + slice));
    }));
}

/// Runs launches that take `alone(rank, now)` on a rank by itself, and gives the time that they took
/// together.
Seconds run_ranks(RankBalancer& balancer, int launches, const std::function<Seconds(Rank, Seconds)>& alone) {
    Seconds now = 0;
    while (launches > 0) {
        const int count = std::min(launches, static_cast<int>(balancer.launches_until_review()));
        std::vector<RankBalancer::Timing> timings;
        for (const std::uint64_t slices : balancer.divide(1000)) {
            const Seconds all = count * alone(static_cast<Rank>(timings.size()), now);
            timings.push_back({all * real(slices) / 1000, all, 100 * mebibyte});
        }
        now += std::ranges::max(timings, {}, &RankBalancer::Timing::busy).busy;
        balancer.review(timings);
        launches -= count;
    }
    return now;
}

TEST(RankBalancer, UnequalRanksComeCloseToTheSumOfTheirSpeeds) {
    RankBalancer balancer({1, 1, 1}, false);
    const std::array speeds{1.0, 3.0, 20.0};
    const Seconds took =
        run_ranks(balancer, 2000, [&](Rank rank, Seconds) { return 0.24 / speeds.at(rank); });
    EXPECT_GT(2000 * 0.01 / took, 0.97);
}

TEST(RankBalancer, ARankThatSlowsIsFollowed) {
    RankBalancer balancer({1, 1}, false);
    run_ranks(balancer, 1000, [](Rank rank, Seconds now) { return rank == 1 && now > 2 ? 0.06 : 0.02; });
    EXPECT_NEAR(real(balancer.divide(1000)[1]), 250, 15);
}

TEST(RankBalancer, NoiseAndFixedSharesMoveNothing) {
    RankBalancer noisy({1, 1}, false);
    int draws = 0;
    run_ranks(noisy, 5000, [&](Rank, Seconds) { return 0.02 * (1 + 0.01 * (++draws % 7)); });
    RankBalancer fixed({1, 1}, true);
    run_ranks(fixed, 100, [](Rank rank, Seconds) { return 0.02 * (1 + rank); });
    EXPECT_EQ(noisy.moves() + fixed.moves(), 0U);
}

}  // namespace
}  // namespace chorus::test
