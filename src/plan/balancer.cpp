#include "plan/balancer.hpp"

#include <algorithm>

namespace chorus {
namespace {

/// Deciding takes microseconds, so short launches repeat a decision for about this long.
constexpr Seconds decision_interval = 0.5 * millisecond;
constexpr std::uint64_t launches_to_settle = 6;

constexpr double worth_moving = 0.02;
constexpr double worth_breaking_away = 0.1;
constexpr double heavier_than_leader = 1.25;
constexpr std::uint64_t leadership_lapses_after = 16;

/// Whether the partition decides where this buffer's bytes live. One that all devices read whole ties nobody.
bool follows_partition(const LaunchFootprint& footprint, const Use& use) {
    return use.access != Access::read || use.extent.hull({0, 1}) != use.extent.hull(footprint.shape.whole());
}

/// Gives the devices to be measured a little, and leaves the rest where it is. Taking over evens it out.
Partition probe(Chooser& chooser, const Layout& layout, std::span<const DeviceIndex> unmeasured,
                std::uint64_t slices) {
    Partition partition = chooser.adopt(layout.partition.empty() ? chooser.ideal() : layout.partition);
    ensure_shares(partition, unmeasured, 1);
    ensure_shares(partition, unmeasured, slices / (16 * partition.size()));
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
    if (layout.regret < price) return;
    layout.regret = 0;
    placement.partition = ideal;
    placement.typical = placement.typical && price == 0;
}

/// A follower that goes its own way pays for the data's trip there and back on every launch.
void follow(const Chooser& chooser, Placement& placement) {
    const Partition ideal = chooser.ideal();
    if (ideal == placement.partition) return;
    const Seconds staying = chooser.estimate(placement.partition) * (1 - worth_breaking_away);
    if (chooser.estimate(ideal) < staying && chooser.estimate(ideal) + 2 * chooser.price(ideal) < staying) {
        placement.partition = ideal;
    }
}

}  // namespace

void Balancer::reset_buffer(BufferId id, Bytes initial_contents) {
    usage_.reset(id, initial_contents);
    if (id >= layouts_.size()) layouts_.resize(id + 1);
    layouts_[id].reset();
}

std::shared_ptr<Layout> Balancer::find_layout(const Job& job) const {
    std::shared_ptr<Layout> found;
    Bytes largest = 0;
    for (const Use& use : job.footprint->uses) {
        const BufferId id = job.buffers[use.slot];
        if (!layouts_[id] || planner_.directory(id).size <= largest) continue;
        if (!follows_partition(*job.footprint, use)) continue;
        found = layouts_[id];
        largest = planner_.directory(id).size;
    }
    return found;
}

std::vector<Seconds> Balancer::backlog(const Job& job, const Layout& own) const {
    std::vector<Seconds> result(planner_.devices().size());
    for (const Layout* other : busy_layouts_) {
        // Work on the same buffers must be waited for wherever this launch runs.
        const auto shared = [&](BufferId id) { return layouts_[id].get() == other; };
        if (other == &own || std::any_of(job.buffers.begin(), job.buffers.end(), shared)) continue;
        const double launches = own.in_flight > 0 ? 1 : real(other->in_flight);
        for (DeviceIndex device = 0; device < result.size(); ++device)
            result[device] += other->load[device] * launches;
    }
    return result;
}

bool Balancer::can_repeat(const Site& site, const Placement& last) const {
    if (site.launches < launches_to_settle || last.probing || !last.typical) return false;
    return last.fixed || real(site.repeats + 1) * last.predicted < decision_interval;
}

std::shared_ptr<const Placement> Balancer::place(Site& site, const Job& job,
                                                 const std::shared_ptr<const LaunchFootprint>& footprint,
                                                 const std::vector<DeviceIndex>& eligible) {
    const std::uint64_t rewritten = usage_.observe(site.history, job);
    std::shared_ptr<Layout> layout = find_layout(job);

    const Placement* const last = site.last.get();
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
        const auto pageable = [&](BufferId id) { return !planner_.directory(id).pinned; };
        if (std::any_of(job.buffers.begin(), job.buffers.end(), pageable)) {
            placement->workload.pageable_rate = policy_.pageable_rate;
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
    joined.launches_since_leader = joined.leader == &site ? 0 : joined.launches_since_leader + 1;
    if (joined.in_flight++ == 0) busy_layouts_.push_back(&joined);
    ++site.launches;
    return site.last;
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
    const Seconds staying = chooser.estimate(placement.partition);
    const bool leads = layout.leader == &site || layout.launches_since_leader > leadership_lapses_after ||
                       staying > heavier_than_leader * layout.leader_seconds;

    if (!site.trial.empty() && history.arms[history.arm_index(planner_.devices(), site.trial)].trusted()) {
        site.trial.clear();
    }
    const std::vector<DeviceIndex> unmeasured =
        placement.fixed ? std::vector<DeviceIndex>() : chooser.unmeasured();
    if (!unmeasured.empty()) {
        placement.partition = probe(chooser, layout, unmeasured, slices);
        placement.probing = true;
        placement.typical = false;
    } else if (placement.fixed) {
        site.trial.clear();
    } else if (!site.trial.empty() && placement.typical) {
        placement.partition = chooser.adopt(site.trial);
        if (history.arm_index(planner_.devices(), placement.partition) !=
            history.arm_index(planner_.devices(), site.trial)) {
            site.trial.clear();  // this launch cannot take that arm
        }
    } else if (auto trial = chooser.trial(leads)) {
        placement.typical = chooser.price(*trial) == 0;
        placement.partition = site.trial = std::move(*trial);
        History::Arm& arm = history.arms[history.arm_index(planner_.devices(), site.trial)];
        arm = {{}, history.spent};
    } else if (leads) {
        lead(chooser, site.repeats + 1, layout, placement);
    } else {
        follow(chooser, placement);
    }

    placement.arm = history.arm_index(planner_.devices(), placement.partition);
    placement.predicted = chooser.estimate(placement.partition);
    placement.per_item = history.per_item(planner_.devices());
    layout.load.assign(placement.partition.size(), 0);
    const CostModel unhindered(planner_.devices(), placement.per_item, placement.workload, {});
    for (DeviceIndex device = 0; device < layout.load.size(); ++device) {
        layout.load[device] = unhindered.alone(device) * real(placement.partition[device]) / real(slices);
    }
    if (leads && !placement.probing) {
        layout.partition = placement.partition;
        layout.leader = &site;
        layout.leader_seconds = placement.predicted;
    }
}

void Balancer::finished(Site& site, const Placement& placement, Seconds started, Seconds now) {
    Layout& layout = *placement.layout;
    const Seconds elapsed = now - std::max(started, layout.last_finish);
    layout.last_finish = now;
    if (--layout.in_flight == 0) std::erase(busy_layouts_, &layout);

    site.history->spent += elapsed;
    if (placement.typical && !placement.fixed) {
        site.history->learn_elapsed(placement.arm, elapsed, placement.footprint->shape.items());
    }
}

}  // namespace chorus
