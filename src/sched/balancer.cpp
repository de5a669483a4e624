#include "sched/balancer.hpp"

#include "core/tuning.hpp"

namespace chorus {
namespace {

/// Whether the partition decides where this use's bytes live. It does not if every device reads them all.
bool follows_partition(const LaunchFootprint& footprint, const Use& use) {
    return use.access != Access::read || use.extent.hull({0, 1}) != use.extent.hull(footprint.shape.whole());
}

/// Gives each unmeasured device a small share and leaves the rest in place. Work stealing evens it out.
Partition probe(PartitionChooser& chooser, const Distribution& distribution,
                std::span<const DeviceId> unmeasured) {
    Partition partition =
        chooser.adopt(distribution.partition.empty() ? chooser.ideal() : distribution.partition);
    ensure_shares(partition, unmeasured, 1);
    for (const DeviceId device : unmeasured)
        ensure_shares(partition, {&device, 1}, chooser.probe_share(device));
    return partition;
}

/// Ski rental: the leader moves the data once the time lost by staying has reached the price of moving. That
/// never costs more than twice what knowing the future would.
void lead(const PartitionChooser& chooser, std::uint64_t launches, Distribution& distribution,
          Placement& placement) {
    const Partition ideal = chooser.ideal();
    const Seconds current = chooser.estimate(placement.partition);
    const Seconds gain = current - chooser.estimate(ideal);
    distribution.regret =
        gain > tuning::worth_moving * current ? distribution.regret + gain * real(launches) : 0;
    if (distribution.regret == 0) return;

    const Seconds price = chooser.price(ideal);
    if (distribution.regret < tuning::least_regret) return;
    // A small gain may be only noise in the timings, so it has to last longer.
    if (distribution.regret <
        (gain < tuning::surely_real * current ? tuning::doubtful_gain_price * price : price))
        return;
    distribution.regret = 0;
    placement.partition = ideal;
    placement.typical = placement.typical && price == 0;
}

/// A follower that leaves the leader's partition pays two round trips on every launch, and moves the data
/// there and back. So it leaves only for a gain beyond that.
void follow(const PartitionChooser& chooser, const Distribution& distribution, Seconds round_trip,
            Placement& placement) {
    const Seconds staying = chooser.model().seconds(placement.partition);
    const Seconds least_gain =
        std::max(tuning::worth_breaking_away * staying,
                 tuning::worth_moving * distribution.leader_weight / real(participants(placement.partition)));
    if (staying <= least_gain) return;
    const Partition ideal = chooser.ideal();
    const Seconds gain = staying - chooser.model().seconds(ideal);
    if (gain - 2 * round_trip > least_gain && gain - 2 * (round_trip + chooser.price(ideal)) > least_gain) {
        placement.partition = ideal;
    }
}

bool can_repeat(const KernelProfile& profile, const Placement& last) {
    if (profile.launches < tuning::launches_to_settle || last.probing || !last.typical) return false;
    if (last.distribution_moves != last.distribution->moves) return false;
    return last.fixed || real(profile.repeats + 1) * last.predicted < tuning::decision_interval;
}

bool may_lead(const KernelProfile& profile, const Distribution& distribution, Seconds weight) {
    const bool leader_is_gone =
        distribution.following_launches > tuning::launches_without_leader &&
        distribution.following_weight > tuning::weight_without_leader * distribution.leader_weight;
    return distribution.leader == &profile || leader_is_gone ||
           weight > tuning::heavier_than_leader * distribution.leader_weight;
}

}  // namespace

/// The distribution of the launch's largest buffer, which absorbs those of its other buffers.
std::shared_ptr<Distribution> Balancer::find_distribution(const LaunchView& launch) {
    SmallVector<BufferId, 8> distributed;
    for (const Use& use : launch.footprint->uses) {
        std::shared_ptr<Distribution>& distribution = usage_.distribution(launch.buffers[use.slot]);
        while (auto absorber = distribution ? distribution->absorbed_by.lock() : nullptr)
            distribution = std::move(absorber);
        if (distribution && follows_partition(*launch.footprint, use))
            distributed.push_back(launch.buffers[use.slot]);
    }
    if (distributed.empty()) return nullptr;

    const auto size = [&](BufferId id) { return planner_.directory(id).size; };
    std::shared_ptr<Distribution> found = usage_.distribution(std::ranges::max(distributed, {}, size));
    for (const BufferId id : distributed) {
        if (usage_.distribution(id) != found) usage_.distribution(id)->absorbed_by = found;
    }
    return found;
}

std::vector<Seconds> Balancer::backlog(const LaunchView& launch, const Distribution& own) {
    std::vector<Seconds> result(planner_.devices().size());
    for (const Distribution* other : busy_distributions_) {
        // Work on the same buffers must be waited for wherever this launch runs.
        const auto shared = [&](BufferId id) { return usage_.distribution(id).get() == other; };
        if (other == &own || !other->absorbed_by.expired() ||
            std::any_of(launch.buffers.begin(), launch.buffers.end(), shared))
            continue;
        const double launches = own.in_flight > 0 ? 1 : real(other->in_flight);
        for (DeviceId device = 0; device < result.size(); ++device)
            result[device] += other->load[device] * launches;
    }
    return result;
}

std::shared_ptr<const Placement> Balancer::place(KernelProfile& profile, const LaunchView& launch,
                                                 const std::shared_ptr<const LaunchFootprint>& footprint,
                                                 const std::vector<DeviceId>& eligible) {
    const std::uint64_t rewritten = usage_.observe(profile.history, launch);
    std::shared_ptr<Distribution> distribution = find_distribution(launch);

    const Placement* const last = profile.last.get();
    // With one device there is no partition to choose, so new buffers reuse the last decision.
    if (!distribution && last != nullptr && (planner_.devices().size() == 1 || launch.has_one_build))
        distribution = last->distribution;
    if (last != nullptr && last->footprint == footprint && last->eligible == eligible &&
        (last->distribution == distribution || footprint->uses.empty()) &&
        profile.last_rewritten == rewritten && can_repeat(profile, *last) &&
        profile.repeats < tuning::most_repeats) {
        ++profile.repeats;
    } else {
        auto placement = std::make_shared<Placement>();
        placement->footprint = footprint;
        placement->eligible = eligible;
        placement->distribution = distribution ? std::move(distribution) : std::make_shared<Distribution>();
        placement->workload = Usage::workload(*profile.history, launch, rewritten);
        const auto pageable = [&](BufferId id) {
            return !planner_.directory(id).host.pinned_for &&
                   planner_.directory(id).size > tuning::unnoticed_staging;
        };
        const auto stages = [&](DeviceId device) { return planner_.devices()[device].memory.needs_pinned; };
        if (std::ranges::any_of(launch.buffers, pageable) && std::ranges::any_of(eligible, stages)) {
            placement->workload.staging_rate = policy_.pageable_rate;
        }
        placement->workload.peer_rate = planner_.topology().peer_rate(eligible);
        decide(profile, launch, *placement);
        profile.last = std::move(placement);
        profile.last_rewritten = rewritten;
        profile.repeats = 0;
    }

    Distribution& joined = *profile.last->distribution;
    for (const Use& use : footprint->uses) {
        std::shared_ptr<Distribution>& attached = usage_.distribution(launch.buffers[use.slot]);
        if (attached.get() != &joined && follows_partition(*footprint, use))
            attached = profile.last->distribution;
    }
    joined.following_launches = profile.last->leads ? 0 : joined.following_launches + 1;
    joined.following_weight = profile.last->leads ? 0 : joined.following_weight + profile.last->weight;
    if (joined.in_flight == 0) busy_distributions_.push_back(&joined);
    ++joined.in_flight;
    ++profile.launches;
    return profile.last;
}

std::shared_ptr<const Placement> Balancer::confine(KernelProfile& profile,
                                                   const std::shared_ptr<const LaunchFootprint>& footprint,
                                                   const LaunchView& launch, DeviceId device) const {
    History& history = *profile.history;
    if (history.host_traffic.size() < footprint->uses.size())
        history.host_traffic.resize(footprint->uses.size());
    auto placement = std::make_shared<Placement>();
    placement->footprint = footprint;
    placement->partition = all_on(device, planner_.devices().size(), footprint->shape.slices());
    placement->workload = Usage::workload(history, launch, 0);
    placement->per_item = history.per_item(planner_.devices());
    placement->predicted = placement->per_item[device] * real(footprint->shape.items());
    placement->fixed = placement->confined = true;
    ++profile.confined_launches;
    return placement;
}

Partition Balancer::fixed_partition(const PartitionChooser::Limits& limits, std::uint64_t slices) const {
    std::vector<double> weights(policy_.shares.size());
    for (const DeviceId device : limits.devices) weights[device] = policy_.shares[device];
    const auto heaviest =
        static_cast<DeviceId>(std::max_element(weights.begin(), weights.end()) - weights.begin());
    if (!limits.splittable) return all_on(heaviest, weights.size(), slices);

    Partition partition = divide(weights, slices);
    if (limits.must_split) ensure_shares(partition, limits.devices, 1);
    return partition;
}

bool Balancer::continue_trial(KernelProfile& profile, PartitionChooser& chooser, Placement& placement) const {
    if (profile.trial.empty()) return false;
    const History& history = *profile.history;
    const std::size_t arm = history.arm_index(planner_.devices(), profile.trial);
    // Short launches need several to warm the caches. Long ones stop at two, without awaiting the timings.
    const bool enough =
        history.arms[arm].per_item.full() || (profile.trial_launches >= tuning::least_trial_launches &&
                                              real(profile.trial_launches) * profile.last->predicted >
                                                  tuning::samples_per_trial * tuning::shortest_sample);
    // The distribution that began the trial has its partition already. A launch on other buffers may join the
    // trial only if that moves no data.
    const bool on_arm = history.arm_index(planner_.devices(), placement.partition) == arm;
    if (enough || !placement.typical || (!on_arm && !chooser.is_free(profile.trial))) {
        profile.trial.clear();
        return false;
    }
    if (!on_arm) placement.partition = chooser.adopt(profile.trial);
    ++profile.trial_launches;
    return true;
}

void Balancer::decide(KernelProfile& profile, const LaunchView& launch, Placement& placement) {
    History& history = *profile.history;
    Distribution& distribution = *placement.distribution;
    const std::uint64_t slices = placement.workload.slices;
    history.learn_traffic(placement.workload);

    const PartitionChooser::Limits limits{
        placement.eligible, !launch.from_buffer_start && slices > 1 && placement.eligible.size() > 1,
        policy_.split == Split::always};
    PartitionChooser chooser(planner_, launch, history, placement.workload, backlog(launch, distribution),
                             limits);
    placement.fixed = !policy_.shares.empty();
    placement.typical = !chooser.model().has_backlog();
    placement.partition = placement.fixed                  ? fixed_partition(limits, slices)
                          : distribution.partition.empty() ? chooser.adopt(chooser.ideal())
                                                           : chooser.adopt(distribution.partition);
    placement.weight = chooser.weight();
    placement.leads = may_lead(profile, distribution, placement.weight);

    // A follower's first launch measures too, since it may turn out to be the heaviest.
    if (!placement.leads) profile.trial.clear();
    const bool may_probe = !placement.fixed && (placement.leads || history.spent == 0);
    const std::vector<DeviceId> unmeasured = may_probe ? chooser.unmeasured() : std::vector<DeviceId>();
    if (!unmeasured.empty()) {
        placement.partition = probe(chooser, distribution, unmeasured);
        if (history.rates[unmeasured.front()].too_short) ++history.remeasurements;
        placement.probing = true;
        placement.typical = false;
    } else if (!placement.fixed && !placement.leads) {
        follow(chooser, distribution, planner_.devices()[largest_share(placement.partition)].link.round_trip,
               placement);
    } else if (!placement.fixed && !continue_trial(profile, chooser, placement)) {
        if (auto trial = chooser.trial()) {
            placement.typical = chooser.price(*trial) == 0;
            placement.partition = profile.trial = std::move(*trial);
            profile.trial_launches = placement.typical ? 1 : 0;
            history.arms[history.arm_index(planner_.devices(), profile.trial)] = {{}, history.spent};
        } else {
            lead(chooser, profile.repeats + 1, distribution, placement);
        }
    }

    placement.arm = history.arm_index(planner_.devices(), placement.partition);
    placement.predicted = placement.leads ? chooser.estimate(placement.partition)
                                          : chooser.model().seconds(placement.partition);
    placement.per_item = chooser.model().per_item();
    distribution.load.assign(placement.partition.size(), 0);
    const CostModel unhindered(planner_.devices(), placement.per_item, placement.workload, {});
    for (DeviceId device = 0; device < distribution.load.size(); ++device) {
        distribution.load[device] =
            unhindered.alone(device) * real(placement.partition[device]) / real(slices);
    }
    if (placement.leads && !placement.probing) {
        if (distribution.leader != &profile || distribution.partition != placement.partition)
            ++distribution.moves;
        distribution.partition = placement.partition;
        distribution.leader = &profile;
        distribution.leader_weight = placement.weight;
    }
    placement.distribution_moves = distribution.moves;
}

void Balancer::withdraw(const Placement& placement) {
    if (!placement.confined && --placement.distribution->in_flight == 0)
        std::erase(busy_distributions_, placement.distribution.get());
}

void Balancer::withdraw_all() {
    for (Distribution* distribution : std::exchange(busy_distributions_, {})) distribution->in_flight = 0;
}

void Balancer::finished(KernelProfile& profile, const Placement& placement, Seconds started, Seconds now) {
    if (placement.confined) return;
    Distribution& distribution = *placement.distribution;
    const Seconds elapsed = now - std::max(started, distribution.last_finish);
    distribution.last_finish = now;
    withdraw(placement);

    profile.history->spent += elapsed;
    distribution.unaccounted += elapsed;
    if (!placement.leads) return;
    const Seconds step = std::exchange(distribution.unaccounted, 0);
    if (placement.typical && !placement.fixed) {
        profile.history->learn_elapsed(placement.arm, placement.partition, step,
                                       placement.footprint->shape.items());
    }
}

}  // namespace chorus
