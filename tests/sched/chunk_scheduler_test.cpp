#include "sched/chunk_scheduler.hpp"
#include "core/local_size.hpp"
#include "sched/partition.hpp"
#include "support/properties.hpp"

#include <map>
#include <numeric>

namespace chorus::test {
namespace {

TEST(Partition, AddsUpAndStaysWithinASliceOfTheWeights) {
    EXPECT_TRUE(rc::check([] {
        std::vector<double> weights(any_of(1, 9));
        for (double& weight : weights) weight = real(any_of(0, 20));
        weights[any_of(0, weights.size() - 1)] += 1;
        const std::uint64_t slices = any_of(1, 1000);
        const Partition partition = divide(weights, slices);
        RC_ASSERT(std::reduce(partition.begin(), partition.end()) == slices);
        for (std::size_t device = 0; device < weights.size(); ++device) {
            const double exact = weights[device] / std::reduce(weights.begin(), weights.end()) * real(slices);
            RC_ASSERT(std::abs(real(partition[device]) - exact) <= (exact == 0 ? 0 : 1));
        }
    }));
}

TEST(LocalSize, SuitsEveryDeviceAndDividesTheRangeWhenItMust) {
    EXPECT_TRUE(rc::check([] {
        Shape shape = any_shape();
        shape.global[0] *= any_of(1, 5000);
        const GroupLimits limits{any_of(1, 1024), {any_of(1, 1024), any_of(1, 1024), any_of(1, 64)}};
        Audience audience;
        for (std::uint64_t devices = any_of(1, 9); devices > 0; --devices)
            audience.add(any_of(1, 150), any_of(0, 1) == 1);
        const bool uniform = any_of(0, 1) == 1;
        shape.local = choose_local_size(shape, limits, uniform, audience);
        RC_ASSERT(shape.group_items() > 0U);
        RC_ASSERT(limits.allow(shape.local));
        RC_ASSERT(!uniform || shape.uniform());
    }));
}

std::vector<Dealer::Hand> any_hands(bool adaptive) {
    std::vector<Dealer::Hand> hands(any_of(1, 9));
    std::uint64_t next = 0;
    for (Dealer::Hand& hand : hands) {
        hand.own = {next, next + any_of(1, 60)};
        next = hand.own.end;
        hand.twin = static_cast<DeviceIndex>(any_of(0, 2));
        hand.most = any_of(1, 80);
        hand.busy = any_of(1, 4);
        hand.efficient = any_of(1, 20);
        hand.affordable = any_of(0, 20);
        hand.depth = static_cast<unsigned>(any_of(1, 4));
        hand.tapers = !adaptive && any_of(0, 1) == 1;
        hand.lower_border = adaptive ? 0 : any_of(0, hand.own.size() / 4);
        hand.upper_border = hand.lower_border;
        hand.overhead = real(any_of(1, 50)) * microsecond;
        hand.compute = real(any_of(0, 3)) * millisecond;
    }
    return hands;
}

TEST(Dealer, DealsEachSliceExactlyOnceHoweverThePiecesFinish) {
    EXPECT_TRUE(rc::check([] {
        const bool adaptive = any_of(0, 3) > 0;
        const std::vector<Dealer::Hand> hands = any_hands(adaptive);
        Dealer dealer(hands, adaptive, any_of(0, 1) == 1);
        std::vector<int> deals(hands.back().own.end);
        std::multimap<Seconds, std::pair<std::size_t, SliceRange>> running;
        for (Seconds now = 0; dealer.open();) {
            for (std::size_t hand = 0; hand < hands.size(); ++hand) {
                while (const auto slices = dealer.offer(hand, now)) {
                    RC_ASSERT(!slices->empty());
                    dealer.deal(hand, *slices, now);
                    for (std::uint64_t slice = slices->begin; slice < slices->end; ++slice) ++deals.at(slice);
                    running.emplace(now + real(any_of(1, 1000)) * 10 * microsecond, std::pair(hand, *slices));
                }
            }
            RC_ASSERT(!running.empty());  // or nobody would ever ask again
            const auto first = running.extract(running.begin());
            const auto [hand, slices] = first.mapped();
            const auto timing = any_of(0, 9) == 0 ? std::nullopt : std::optional(first.key() - now);
            now = first.key();
            dealer.finished(hand, slices, timing, now);
        }
        RC_ASSERT(deals == std::vector(deals.size(), 1));
    }));
}

}  // namespace
}  // namespace chorus::test
