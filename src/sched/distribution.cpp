#include "sched/distribution.hpp"

#include "core/tuning.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <ranges>

namespace chorus {
namespace {

// No card takes groups of over 1,024 work-items, and a square one of those is 32 high.
constexpr std::uint64_t widest_group = 1024;
constexpr std::uint64_t tallest_group = 32;

/// A byte that nobody owns goes with the nearest that somebody does.
DeviceId owner_of(const Distribution& distribution, Bytes position) {
    for (Bytes reach = 0; reach < Bytes{1} << 60U; reach = 8 * reach + 64) {
        for (DeviceId device = 0; device < distribution.owned.size(); ++device) {
            if (distribution.owned[device].overlaps(
                    {saturating_subtract(position, reach), position + reach + 1}))
                return device;
        }
    }
    return 0;
}

/// The bytes after which a block-cyclic distribution repeats. 0 if it is not one.
Bytes period_of(const Distribution& distribution) {
    const auto boxes = std::ranges::max(distribution.owned, {}, &ByteSet::size).boxes();
    const Box widest = std::ranges::max(boxes, {}, &Box::size);
    if (widest.rows > 1) return widest.pitch;
    return boxes.size() > 1 ? saturating_subtract(boxes[1].first.end, boxes[0].first.end) : 0;
}

/// The kernels of a loop have groups of different sizes, nearly always powers of two. A cut at a multiple of
/// the largest suits them all. At any other, the rows beside it would change hands from launch to launch.
Partition divide_at_round_ids(std::span<const double> weights, const Shape& shape, std::uint64_t slices) {
    Partition exact = divide(weights, slices);
    std::uint64_t smallest = slices;
    for (const std::uint64_t share : exact) smallest = share > 0 ? std::min(smallest, share) : smallest;
    const std::uint64_t widest = shape.axis() == 0 ? widest_group : tallest_group;
    const std::uint64_t unit = std::bit_floor(
        std::min(widest / saturating_multiply(shape.local[shape.axis()], shape.groups_per_slice),
                 static_cast<std::uint64_t>(real(smallest) * tuning::least_gain)));
    if (unit <= 1) return exact;
    Partition partition(exact.size());
    std::uint64_t given = 0;
    for (DeviceId device = 0; device < exact.size(); ++device) {
        const std::uint64_t end = range_of(exact, device).end;
        given += partition[device] = (end == slices ? end : round_down(end + unit / 2, unit)) - given;
    }
    return partition;
}

/// Programs round their ranges up, each launch in its own way. The few slices at the end that touch nothing
/// are left out of the division, so that the cuts depend on the data alone.
Partition divide_work(std::span<const double> weights, const LaunchFootprint& cut) {
    const std::uint64_t slices = cut.shape.slices();
    const auto is_work = [&](std::uint64_t first) {
        return std::ranges::any_of(cut.uses, [&](const Use& use) {
            return !use.extent.hull({first, slices}).empty();
        });
    };
    const auto last = std::views::iota(slices - slices / (tuning::thin_part * weights.size()), slices);
    const auto idle = static_cast<std::uint64_t>(last.end() - std::ranges::partition_point(last, is_work));
    if (idle == 0 || idle == last.size()) return divide_at_round_ids(weights, cut.shape, slices);
    Partition partition = divide_at_round_ids(weights, cut.shape, slices - idle);
    *std::find_if(partition.rbegin(), partition.rend(), [](std::uint64_t share) { return share > 0; }) +=
        idle;
    return partition;
}

}  // namespace

bool follows_partition(const LaunchFootprint& footprint, const Use& use) {
    return !needs_private_copy(use.access) &&
           use.extent.hull({0, 1}) != use.extent.hull(footprint.shape.whole());
}

class Aligner::Search {
public:
    Search(Aligner& aligner, const Launch& launch, Cost cost)
        : aligner_(aligner),
          launch_(launch),
          cost_(cost),
          own_(*launch.footprint),
          weights_(launch.weights.size()) {
        for (const DeviceId device : launch.eligible) weights_[device] = launch.weights[device];
        if (std::ranges::max(weights_) == 0) weights_[launch.eligible.front()] = 1;
        choose_anchor();
    }

    Alignment run() {
        if (launch_.may_split) consider_cuts();
        for (const DeviceId device : launch_.eligible) {
            if (!launch_.may_split || !launch_.must_split)
                consider(launch_.footprint, all_on(device, weights_.size(), own_.shape.slices()));
        }
        best_.distributions = launch_.distributions;
        if (participants(best_.partition) > 1) pass_on();
        best_.exchanged = exchanged(best_, false);
        return std::move(best_);
    }

private:
    const Distribution* distribution_of(const Use& use) const {
        return launch_.distributions[use.slot].get();
    }
    const Distribution& anchor() const { return *distribution_of(own_.uses[*anchor_]); }
    Bytes size_of(const Use& use) const { return use.extent.size(own_.shape.whole()); }

    std::int64_t rank_of(const Distribution& distribution) const {
        return distribution.weights == launch_.weights ? distribution.rank : INT64_MIN;
    }

    /// Whether the launch touches enough of a buffer to decide where all of it lives.
    bool covers(const Use& use) const {
        return distribution_of(use) == nullptr || 2 * size_of(use) >= distribution_of(use)->all.size();
    }

    /// The anchor is the use that the launch follows: of those that matter, the one of the highest rank.
    void choose_anchor() {
        Bytes largest = 0;
        for (const Use& use : own_.uses)
            largest = std::max(largest, follows_partition(own_, use) ? size_of(use) : 0);
        const auto merit = [&](const Use& use) {
            const Distribution& distribution = *distribution_of(use);
            return std::tuple(rank_of(distribution), distribution.is_from_writes, use.access != Access::read,
                              size_of(use));
        };
        for (std::size_t index = 0; index < own_.uses.size(); ++index) {
            const Use& use = own_.uses[index];
            if (distribution_of(use) == nullptr || !follows_partition(own_, use) ||
                size_of(use) * tuning::thin_part < largest ||
                !distribution_of(use)->all.overlaps(use.extent.hull(own_.shape.whole())))
                continue;
            if (!anchor_ || merit(use) > merit(own_.uses[*anchor_])) anchor_ = index;
        }
    }

    /// The bytes of this use that the device touches and does not own.
    static Bytes foreign(const Alignment& way, const Use& use, const Distribution& distribution,
                         DeviceId device) {
        return ((use.extent.bytes(range_of(way.partition, device)) - distribution.owned[device]) &
                distribution.all)
            .size();
    }

    static bool fits(const Alignment& way, std::size_t index, const Distribution& distribution) {
        const Use& use = way.footprint->uses[index];
        Bytes total = 0;
        for (DeviceId device = 0; device < way.partition.size(); ++device)
            total += foreign(way, use, distribution, device);
        return real(total) <= tuning::most_misfit * real(use.extent.size(way.footprint->shape.whole()));
    }

    bool fits(const Alignment& way) const { return fits(way, *anchor_, anchor()); }

    /// While choosing, a distribution of a lower rank than the anchor's does not count, since it will give
    /// way. Bytes that need to move only once then count a little.
    double exchanged(const Alignment& way, const Use& use, DeviceId device, bool is_choosing) const {
        const bool is_split = participants(way.partition) > 1;
        const Distribution* const before = distribution_of(use);
        const Distribution* const after = is_choosing ? before : way.distributions[use.slot].get();
        const bool gives_way = is_choosing && is_split && before != nullptr && follows_partition(own_, use) &&
                               covers(use) && (!anchor_ || rank_of(*before) < rank_of(anchor()));
        if (gives_way || use.access == Access::accumulate) return 0;

        const double if_unchanged = is_choosing ? 1.0 / tuning::estimate_window : 0;
        const double recurrence = launch_.rewritten[use.slot] ? 1 : if_unchanged;
        double total = 0;
        if (use.access != Access::overwrite && recurrence > 0) {
            const Bytes unowned = is_split && !follows_partition(own_, use) ? size_of(use) : 0;
            total += recurrence * real(before != nullptr ? foreign(way, use, *before, device) : unowned);
        }
        const bool writes = use.access != Access::read && !(is_split && needs_private_copy(use.access));
        return writes && after != nullptr ? total + real(foreign(way, use, *after, device)) : total;
    }

    double exchanged(const Alignment& way, bool is_choosing) const {
        double most = 0;
        for (DeviceId device = 0; device < way.partition.size(); ++device) {
            if (way.partition[device] == 0) continue;
            double total = 0;
            for (const Use& use : way.footprint->uses) total += exchanged(way, use, device, is_choosing);
            most = std::max(most, total);
        }
        return most;
    }

    /// Gives each slice to the owner of its middle byte, if the owners come in the order of the devices.
    Partition following_anchor(const LaunchFootprint& cut) const {
        const Extent& extent = cut.uses[*anchor_].extent;
        Partition partition(weights_.size());
        std::uint64_t first = 0;
        for (const DeviceId device : launch_.eligible) {
            const auto rest = std::views::iota(first, cut.shape.slices());
            const auto is_own = [&](std::uint64_t slice) {
                return device == launch_.eligible.back() ||
                       owner_of(anchor(), extent.middle(slice).value_or(0)) <= device;
            };
            first += partition[device] =
                static_cast<std::uint64_t>(std::ranges::partition_point(rest, is_own) - rest.begin());
        }
        return partition;
    }

    /// Comparing strided sets takes long, so more cuts are tried only while none fits. Blocks have the
    /// shortest borders and the fewest ranges, so an unrolled cut comes first, and wins a tie.
    void consider_cuts() {
        const auto is_unrolled = [](const auto& cut) { return cut->shape.given_items != 0; };
        const auto has_a_fit = [&] { return best_.footprint && (!anchor_ || fits(best_)); };
        for (const auto& cut : launch_.cuts.others) {
            if (is_unrolled(cut)) consider_cut(cut);
        }
        if (!has_a_fit() || std::isinf(least_cost_)) consider_cut(launch_.footprint);
        if (has_a_fit()) return;
        for (const auto& cut : launch_.cuts.others) {
            if (!is_unrolled(cut)) consider_cut(cut);
        }
        if (launch_.cuts.may_fold) consider_folding();
    }

    /// Folds the launch with the period of the anchor's distribution, if that is block-cyclic.
    void consider_folding() {
        const Extent::Sweeps& sweeps = own_.uses[*anchor_].extent.sweeps();
        const Bytes period = period_of(anchor());
        const Bytes pace = sweeps.empty() ? 0 : sweeps.front().pace();
        if (pace == 0 || period % pace != 0 || period / pace < launch_.eligible.size()) return;
        if (auto folded = own_.folded(period / pace))
            consider_cut(std::make_shared<const LaunchFootprint>(std::move(*folded)));
    }

    void consider_cut(const std::shared_ptr<const LaunchFootprint>& cut) {
        consider(cut, divide_work(weights_, *cut));
        if (anchor_ && (anchor().weights == launch_.weights || !covers(own_.uses[*anchor_])))
            consider(cut, following_anchor(*cut));
    }

    void consider(const std::shared_ptr<const LaunchFootprint>& cut, Partition partition) {
        if (launch_.may_split && launch_.must_split) ensure_shares(partition, launch_.eligible, 1);
        Alignment way{cut, std::move(partition)};
        way.exchanged = exchanged(way, true);
        const double cost = cost_(way);
        if (best_.footprint && cost >= least_cost_) return;
        best_ = std::move(way);
        least_cost_ = cost;
    }

    /// The launch's own distribution replaces those that are missing, of a lower rank, or at odds with it. Of
    /// two that no launch has insisted on, the older has the higher rank.
    void pass_on() {
        const bool insists = anchor_ && covers(own_.uses[*anchor_]) && !fits(best_);
        const bool inherits = anchor_ && rank_of(anchor()) != INT64_MIN && !insists;
        const std::int64_t rank = inherits  ? anchor().rank
                                  : insists ? ++aligner_.ranks_given_
                                            : -++aligner_.ranks_given_;
        const LaunchFootprint& cut = *best_.footprint;
        for (std::size_t index = 0; index < cut.uses.size(); ++index) {
            const Use& use = cut.uses[index];
            const Distribution* const known = best_.distributions[use.slot].get();
            const bool writes = use.access != Access::read;
            if (!follows_partition(cut, use) || !covers(own_.uses[index])) continue;
            if (known != nullptr && rank_of(*known) >= rank &&
                2 * known->all.size() >= size_of(own_.uses[index]) &&
                (rank_of(*known) > rank ||
                 ((known->is_from_writes || !writes) && fits(best_, index, *known))))
                continue;
            Distribution made{{}, {}, launch_.weights, rank, writes};
            Bytes total = 0;
            for (DeviceId device = 0; device < best_.partition.size(); ++device) {
                made.all.add(made.owned.emplace_back(use.extent.bytes(range_of(best_.partition, device))));
                total += made.owned.back().size();
            }
            if (total > 0 && real(total) <= (1 + tuning::most_misfit) * real(made.all.size()))
                best_.distributions[use.slot] = aligner_.intern(std::move(made));
        }
    }

    Aligner& aligner_;
    const Launch& launch_;
    const Cost cost_;
    const LaunchFootprint& own_;
    std::vector<double> weights_;  ///< The loop's, for the devices that can run this launch.
    std::optional<std::size_t> anchor_;
    Alignment best_;
    double least_cost_ = 0;
};

Alignment Aligner::align(const Launch& launch, Cost cost) {
    return Search(*this, launch, cost).run();
}

std::shared_ptr<const Distribution> Aligner::intern(Distribution distribution) {
    std::erase_if(known_, [](const auto& known) { return known.expired(); });
    for (const auto& known : known_) {
        std::shared_ptr<const Distribution> other = known.lock();
        if (other && other->rank == distribution.rank && *other == distribution) return other;
    }
    auto made = std::make_shared<const Distribution>(std::move(distribution));
    known_.push_back(made);
    return made;
}

}  // namespace chorus
