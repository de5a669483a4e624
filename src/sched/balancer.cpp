#include "sched/balancer.hpp"

#include <algorithm>
#include <utility>

namespace chorus {
namespace {

/// Deciding takes microseconds, so short launches repeat a decision for about this long.
constexpr Seconds decision_interval = 0.5 * millisecond;
constexpr std::uint64_t launches_to_settle = 6;

constexpr double worth_moving = 0.02;
constexpr double surely_real = 0.2;

/// After a pause, the first few launches are slow on any device. That much is no reason to move.
constexpr Seconds least_regret = millisecond;
constexpr double worth_breaking_away = 0.1;
constexpr double heavier_than_leader = 1.5;

/// Whether the partition decides where this buffer's bytes live. One that all devices read whole ties nobody.
bool follows_partition(const LaunchFootprint& footprint, const Use& use) {
    return use.access != Access::read || use.extent.hull({0, 1}) != use.extent.hull(footprint.shape.whole());
}

/// Gives the devices to be measured a little, and leaves the rest where it is. Taking over evens it out.
Partition probe(Chooser& chooser, const Layout& layout, std::span<const DeviceIndex> unmeasured) {
    Partition partition = chooser.adopt(layout.partition.empty() ? chooser.ideal() : layout.partition);
    ensure_shares(partition, unmeasured, 1);
    for (const DeviceIndex device : unmeasured)
        ensure_shares(partition, {&device, 1}, chooser.telling_share(device));
    return partition;
}

/// Moves once the time lost by staying has reached the price of moving, which never costs more than twice
/// what knowing the future would.
void lead(const Chooser& chooser, std::uint64_t launches, Layout& layout, Placement& placement) {
    const Partition ideal = chooser.ideal();
    const Seconds current = chooser.estimate(placement.partition);
    const Seconds gain = current - chooser.estimate(ideal);
    layout.regret = gain > worth_moving * current ? layout.regret + gain * real(launches) : 0;
    if (layout.regret == 0) return;

    const Seconds price = chooser.price(ideal);
    if (layout.regret < least_regret) return;
    // A small gain may be only noise in the timings, so it has to last longer.
    if (layout.regret < (gain < surely_real * current ? 4 * price : price)) return;
    layout.regret = 0;
    placement.partition = ideal;
    placement.typical = placement.typical && price == 0;
}

/// A follower that goes its own way pays on every launch for two hand-overs, and for the data's trip there
/// and back.
void follow(const Chooser& chooser, const Layout& layout, Seconds round_trip, Placement& placement) {
    const Seconds staying = chooser.model().seconds(placement.partition);
    const Seconds least_gain =
        std::max(worth_breaking_away * staying,
                 worth_moving * layout.leader_weight / real(participants(placement.partition)));
    if (staying <= least_gain) return;
    const Partition ideal = chooser.ideal();
    const Seconds gain = staying - chooser.model().seconds(ideal);
    if (gain - 2 * round_trip > least_gain && gain - 2 * (round_trip + chooser.price(ideal)) > least_gain) {
        placement.partition = ideal;
    }
}

bool can_repeat(const Site& site, const Placement& last) {
    if (site.launches < launches_to_settle || last.probing || !last.typical) return false;
    if (last.layout_moves != last.layout->moves) return false;
    return last.fixed || real(site.repeats + 1) * last.predicted < decision_interval;
}

bool may_lead(const Site& site, const Layout& layout, Seconds weight) {
    const bool leader_is_gone =
        layout.following_launches > 16 && layout.following_weight > 2 * layout.leader_weight;
    return layout.leader == &site || leader_is_gone || weight > heavier_than_leader * layout.leader_weight;
}

}  // namespace

void Balancer::reset_buffer(BufferId id, Bytes initial_contents) {
    usage_.reset(id, initial_contents);
    if (id >= layouts_.size()) layouts_.resize(id + 1);
    layouts_[id].reset();
}

/// The layout of the job's largest buffer, which absorbs those of the others.
std::shared_ptr<Layout> Balancer::find_layout(const Job& job) {
    SmallVector<BufferId, 8> members;
    for (const Use& use : job.footprint->uses) {
        std::shared_ptr<Layout>& layout = layouts_[job.buffers[use.slot]];
        while (auto absorber = layout ? layout->absorbed_by.lock() : nullptr) layout = std::move(absorber);
        if (layout && follows_partition(*job.footprint, use)) members.push_back(job.buffers[use.slot]);
    }
    if (members.empty()) return nullptr;

    const auto size = [&](BufferId id) { return planner_.directory(id).size; };
    std::shared_ptr<Layout> found = layouts_[std::ranges::max(members, {}, size)];
    for (const BufferId id : members) {
        if (layouts_[id] != found) layouts_[id]->absorbed_by = found;
    }
    return found;
}

std::vector<Seconds> Balancer::backlog(const Job& job, const Layout& own) const {
    std::vector<Seconds> result(planner_.devices().size());
    for (const Layout* other : busy_layouts_) {
        // Work on the same buffers must be waited for wherever this launch runs.
        const auto shared = [&](BufferId id) { return layouts_[id].get() == other; };
        if (other == &own || !other->absorbed_by.expired() ||
            std::any_of(job.buffers.begin(), job.buffers.end(), shared))
            continue;
        const double launches = own.in_flight > 0 ? 1 : real(other->in_flight);
        for (DeviceIndex device = 0; device < result.size(); ++device)
            result[device] += other->load[device] * launches;
    }
    return result;
}

std::shared_ptr<const Placement> Balancer::place(Site& site, const Job& job,
                                                 const std::shared_ptr<const LaunchFootprint>& footprint,
                                                 const std::vector<DeviceIndex>& eligible) {
    const std::uint64_t rewritten = usage_.observe(site.history, job);
    std::shared_ptr<Layout> layout = find_layout(job);

    const Placement* const last = site.last.get();
    // One device leaves no partition to choose, so new buffers need no layout and no decision of their own.
    if (!layout && last != nullptr && planner_.devices().size() == 1) layout = last->layout;
    if (last != nullptr && last->footprint == footprint && last->eligible == eligible &&
        (last->layout == layout || footprint->uses.empty()) && site.last_rewritten == rewritten &&
        can_repeat(site, *last) && site.repeats < 256) {
        ++site.repeats;
    } else {
        auto placement = std::make_shared<Placement>();
        placement->footprint = footprint;
        placement->eligible = eligible;
        placement->layout = layout ? std::move(layout) : std::make_shared<Layout>();
        placement->workload = Usage::workload(*site.history, job, rewritten);
        const auto pageable = [&](BufferId id) {
            return !planner_.directory(id).pinned && planner_.directory(id).size > 64 * kibibyte;
        };
        const auto stages = [&](DeviceIndex device) { return planner_.devices()[device].needs_pinned; };
        if (std::ranges::any_of(job.buffers, pageable) && std::ranges::any_of(eligible, stages)) {
            placement->workload.staging_rate = policy_.pageable_rate;
        }
        decide(site, job, *placement);
        site.last = std::move(placement);
        site.last_rewritten = rewritten;
        site.repeats = 0;
    }

    Layout& joined = *site.last->layout;
    for (const Use& use : footprint->uses) {
        std::shared_ptr<Layout>& attached = layouts_[job.buffers[use.slot]];
        if (attached.get() != &joined && follows_partition(*footprint, use)) attached = site.last->layout;
    }
    joined.following_launches = site.last->leads ? 0 : joined.following_launches + 1;
    joined.following_weight = site.last->leads ? 0 : joined.following_weight + site.last->weight;
    if (joined.in_flight++ == 0) busy_layouts_.push_back(&joined);
    ++site.launches;
    return site.last;
}

std::shared_ptr<const Placement> Balancer::confine(Site& site,
                                                   const std::shared_ptr<const LaunchFootprint>& footprint,
                                                   const Job& job, DeviceIndex device) const {
    History& history = *site.history;
    if (history.habits.size() < footprint->uses.size()) history.habits.resize(footprint->uses.size());
    auto placement = std::make_shared<Placement>();
    placement->footprint = footprint;
    placement->partition = all_on(device, planner_.devices().size(), footprint->shape.slices());
    placement->workload = Usage::workload(history, job, 0);
    placement->per_item = history.per_item(planner_.devices());
    placement->predicted = placement->per_item[device] * real(footprint->shape.items());
    placement->fixed = placement->confined = true;
    ++site.confined_launches;
    return placement;
}

Partition Balancer::fixed_partition(const Chooser::Limits& limits, std::uint64_t slices) const {
    std::vector<double> weights(policy_.shares.size());
    for (const DeviceIndex device : limits.devices) weights[device] = policy_.shares[device];
    const auto heaviest =
        static_cast<DeviceIndex>(std::max_element(weights.begin(), weights.end()) - weights.begin());
    if (!limits.splittable) return all_on(heaviest, weights.size(), slices);

    Partition partition = divide(weights, slices);
    if (limits.must_split) ensure_shares(partition, limits.devices, 1);
    return partition;
}

bool Balancer::continue_trial(Site& site, Chooser& chooser, Placement& placement) const {
    if (site.trial.empty()) return false;
    const History& history = *site.history;
    const std::size_t arm = history.arm_index(planner_.devices(), site.trial);
    // Short launches take a few to warm the caches. Long ones stop at two, without waiting for the timings.
    const bool enough = history.arms[arm].per_item.full() ||
                        (site.trial_launches >= 2 &&
                         real(site.trial_launches) * site.last->predicted > 10 * History::shortest_sample);
    // The layout took the trial's partition when it began. One of other buffers may take it only for free.
    const bool on_arm = history.arm_index(planner_.devices(), placement.partition) == arm;
    if (enough || !placement.typical || (!on_arm && !chooser.is_free(site.trial))) {
        site.trial.clear();
        return false;
    }
    if (!on_arm) placement.partition = chooser.adopt(site.trial);
    ++site.trial_launches;
    return true;
}

void Balancer::decide(Site& site, const Job& job, Placement& placement) {
    History& history = *site.history;
    Layout& layout = *placement.layout;
    const std::uint64_t slices = placement.workload.slices;
    history.learn_traffic(placement.workload);

    const Chooser::Limits limits{placement.eligible,
                                 !job.unbiased && slices > 1 && placement.eligible.size() > 1,
                                 policy_.split == Split::always};
    Chooser chooser(planner_, job, history, placement.workload, backlog(job, layout), limits);
    placement.fixed = !policy_.shares.empty();
    placement.typical = !chooser.model().has_backlog();
    placement.partition = placement.fixed            ? fixed_partition(limits, slices)
                          : layout.partition.empty() ? chooser.adopt(chooser.ideal())
                                                     : chooser.adopt(layout.partition);
    placement.weight = chooser.weight();
    placement.leads = may_lead(site, layout, placement.weight);

    // A follower's first launch measures too, since it may turn out to be the heaviest.
    if (!placement.leads) site.trial.clear();
    const bool may_probe = !placement.fixed && (placement.leads || history.spent == 0);
    const std::vector<DeviceIndex> unmeasured = may_probe ? chooser.unmeasured() : std::vector<DeviceIndex>();
    if (!unmeasured.empty()) {
        placement.partition = probe(chooser, layout, unmeasured);
        if (history.rates[unmeasured.front()].vague) ++history.vague_probes;
        placement.probing = true;
        placement.typical = false;
    } else if (!placement.fixed && !placement.leads) {
        follow(chooser, layout, planner_.devices()[largest_share(placement.partition)].link.round_trip,
               placement);
    } else if (!placement.fixed && !continue_trial(site, chooser, placement)) {
        if (auto trial = chooser.trial()) {
            placement.typical = chooser.price(*trial) == 0;
            placement.partition = site.trial = std::move(*trial);
            site.trial_launches = placement.typical ? 1 : 0;
            history.arms[history.arm_index(planner_.devices(), site.trial)] = {{}, history.spent};
        } else {
            lead(chooser, site.repeats + 1, layout, placement);
        }
    }

    placement.arm = history.arm_index(planner_.devices(), placement.partition);
    placement.predicted = placement.leads ? chooser.estimate(placement.partition)
                                          : chooser.model().seconds(placement.partition);
    placement.per_item = chooser.model().per_item();
    layout.load.assign(placement.partition.size(), 0);
    const CostModel unhindered(planner_.devices(), placement.per_item, placement.workload, {});
    for (DeviceIndex device = 0; device < layout.load.size(); ++device) {
        layout.load[device] = unhindered.alone(device) * real(placement.partition[device]) / real(slices);
    }
    if (placement.leads && !placement.probing) {
        if (layout.leader != &site || layout.partition != placement.partition) ++layout.moves;
        layout.partition = placement.partition;
        layout.leader = &site;
        layout.leader_weight = placement.weight;
    }
    placement.layout_moves = layout.moves;
}

void Balancer::withdraw(const Placement& placement) {
    if (!placement.confined && --placement.layout->in_flight == 0)
        std::erase(busy_layouts_, placement.layout.get());
}

void Balancer::finished(Site& site, const Placement& placement, Seconds started, Seconds now) {
    if (placement.confined) return;
    Layout& layout = *placement.layout;
    const Seconds elapsed = now - std::max(started, layout.last_finish);
    layout.last_finish = now;
    withdraw(placement);

    site.history->spent += elapsed;
    layout.unaccounted += elapsed;
    if (!placement.leads) return;
    const Seconds step = std::exchange(layout.unaccounted, 0);
    if (placement.typical && !placement.fixed) {
        site.history->learn_elapsed(placement.arm, placement.partition, step,
                                    placement.footprint->shape.items());
    }
}

}  // namespace chorus
