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
        WorkGroupHints hints;
        for (std::uint64_t devices = any_of(1, 9); devices > 0; --devices)
            hints.add(any_of(1, 150), any_of(0, 1) == 1);
        const bool uniform = any_of(0, 1) == 1;
        shape.local = choose_local_size(shape, limits, uniform, hints);
        RC_ASSERT(shape.group_items() > 0U);
        RC_ASSERT(limits.allow(shape.local));
        RC_ASSERT(!uniform || shape.uniform());
    }));
}

std::vector<ChunkScheduler::WorkerConfig> any_hands(bool adaptive) {
    std::vector<ChunkScheduler::WorkerConfig> configs(any_of(1, 9));
    std::uint64_t next = 0;
    for (ChunkScheduler::WorkerConfig& config : configs) {
        config.own = {next, next + any_of(1, 60)};
        next = config.own.end;
        config.device_class = static_cast<DeviceId>(any_of(0, 2));
        config.most = any_of(1, 80);
        config.busy = any_of(1, 4);
        config.efficient = any_of(1, 20);

        config.depth = static_cast<unsigned>(any_of(1, 4));
        config.tapers = !adaptive && any_of(0, 1) == 1;
        config.lower_border = adaptive ? 0 : any_of(0, config.own.size() / 4);
        config.upper_border = config.lower_border;
        config.overhead = real(any_of(1, 50)) * microsecond;
        config.compute = real(any_of(0, 3)) * millisecond;
    }
    return configs;
}

TEST(ChunkScheduler, DealsEachSliceExactlyOnceHoweverThePiecesFinish) {
    EXPECT_TRUE(rc::check([] {
        const bool adaptive = any_of(0, 3) > 0;
        const std::vector<ChunkScheduler::WorkerConfig> configs = any_hands(adaptive);
        ChunkScheduler scheduler(configs, adaptive, any_of(0, 1) == 1);
        std::vector<int> deals(configs.back().own.end);
        std::multimap<Seconds, std::pair<std::size_t, SliceRange>> running;
        for (Seconds now = 0; scheduler.open();) {
            for (std::size_t config = 0; config < configs.size(); ++config) {
                while (const auto slices = scheduler.offer(config, now)) {
                    RC_ASSERT(!slices->empty());
                    scheduler.assign(config, *slices, now);
                    for (std::uint64_t slice = slices->begin; slice < slices->end; ++slice) ++deals.at(slice);
                    running.emplace(now + real(any_of(1, 1000)) * 10 * microsecond,
                                    std::pair(config, *slices));
                }
            }
            RC_ASSERT(!running.empty());  // or nobody would ever ask again
            const auto first = running.extract(running.begin());
            const auto [config, slices] = first.mapped();
            const auto timing = any_of(0, 9) == 0 ? std::nullopt : std::optional(first.key() - now);
            now = first.key();
            scheduler.finished(config, slices.size(), timing, now);
        }
        RC_ASSERT(deals == std::vector(deals.size(), 1));
    }));
}

}  // namespace
}  // namespace chorus::test
