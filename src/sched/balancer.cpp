#include "sched/balancer.hpp"

#include "sched/site_decision.hpp"

#include <algorithm>
#include <bit>

namespace chorus {
namespace {

using Site = KernelProfile::Site;

/// Whether the launch and the buffer always belong to one loop. An input that every device reads does not
/// depend on the partition, so it links launches only where `is_quicker_than_its_input` holds.
bool joins_loop(const LaunchFootprint& footprint, const Use& use) {
    return use.access != Access::read || follows_partition(footprint, use);
}

void resolve(std::shared_ptr<Loop>& loop) {
    while (auto absorber = loop ? loop->absorbed_by.lock() : nullptr) loop = std::move(absorber);
}

}  // namespace

/// A new loop starts as its kernel's last loop ended. Without one, it is split if its first launch is large
/// enough for all devices. Its data then comes from the host, and so costs no more to spread than to send to
/// one device.
std::shared_ptr<Loop> Balancer::make_loop(const Launch& launch) const {
    const std::span<const DeviceTraits> devices = planner_.devices();
    const PerformanceModel& model = *launch.profile.model;
    const bool must_split = policy_.split == Split::always || !policy_.shares.empty();
    const std::vector<Seconds> per_item = model.per_item(devices);
    std::vector<double> weights =
        policy_.shares.empty() ? level(std::vector<Seconds>(devices.size()), per_item) : policy_.shares;
    const double total = std::reduce(weights.begin(), weights.end());
    for (double& weight : weights) weight /= total;

    std::uint64_t efficient_items = 0;
    for (const DeviceId device : launch.eligible) efficient_items += devices[device].efficient_items;
    const Workload workload = Usage::workload(model, launch.view, {});
    const CostModel costs(devices, per_item, workload, {});
    const bool is_promising = launch.footprint->shape.items() >= efficient_items &&
                              costs.private_copy_seconds(launch.eligible.size()) < tuning::least_move_price;
    const bool splits =
        launch.may_split() && (model.last_loop.period > 0 ? model.last_loop.is_split : is_promising);
    Loop::Choice choice{std::move(weights), std::nullopt};
    if (!splits && !must_split) {
        // Loops that start on the same device cost least to join, so the first of the best class is taken.
        const auto class_of = [&](DeviceId device) { return devices[device].device_class; };
        const DeviceId best =
            std::ranges::min(launch.eligible, {}, [&](DeviceId device) { return costs.alone(device); });
        choice.device = *std::ranges::find(launch.eligible, class_of(best), class_of);
    }
    return std::make_shared<Loop>(devices, std::make_shared<const Loop::Choice>(std::move(choice)),
                                  must_split);
}

/// Whether the launch would end sooner than this input could reach it from another device. It then gains
/// nothing by running apart from the kernel that wrote the input.
bool Balancer::is_quicker_than_its_input(const Launch& launch, const Use& use) const {
    const Shape& shape = launch.footprint->shape;
    const std::span<const DeviceTraits> devices = planner_.devices();
    const double bytes = real(use.extent.hull(shape.whole()).size());
    return std::ranges::any_of(launch.eligible, [&](DeviceId device) {
        const Estimate& rate = launch.profile.model->rates[device];
        const double items = devices[device].counted_items(shape.items(), shape.group_items());
        return rate.is_known() && rate.mean * items < CostModel::exchange_seconds(devices, device, bytes);
    });
}

/// The oldest loop of the launch's buffers, which absorbs the others.
std::shared_ptr<Loop> Balancer::find_loop(const Launch& launch, const SmallVector<bool>& rewritten) {
    SmallVector<const std::shared_ptr<Loop>*, 8> loops;
    for (const Use& use : launch.footprint->uses) {
        std::shared_ptr<Loop>& loop = usage_.home(launch.view.buffers[use.slot]).loop;
        resolve(loop);
        if (loop && (joins_loop(*launch.footprint, use) ||
                     (rewritten[use.slot] && is_quicker_than_its_input(launch, use))))
            loops.push_back(&loop);
    }
    if (!loops.empty()) {
        const std::shared_ptr<Loop>& found =
            *std::ranges::max(loops, {}, [](const auto* loop) { return (*loop)->launches(); });
        for (const std::shared_ptr<Loop>* loop : loops) {
            if (*loop == found) continue;
            found->absorb(**loop);
            (*loop)->absorbed_by = found;
        }
        return found;
    }
    // A kernel that makes a new buffer in each round stays with the loop that it ran in, unless that is busy
    // on its own.
    std::shared_ptr<Loop> last = launch.profile.last ? launch.profile.last->loop : nullptr;
    const Loop* const as_placed = last.get();
    resolve(last);
    const bool has_no_choice = planner_.devices().size() == 1 || launch.view.has_one_build;
    const bool is_a_part =
        last && (last.get() != as_placed || !last->choice()->device || launch.footprint->uses.empty());
    if (last && (has_no_choice || is_a_part)) return last;
    // A loop on a copy starts where the copy lies. It is a loop of its own, since copies of one buffer may
    // serve independent jobs.
    for (const BufferId id : launch.view.buffers) {
        std::shared_ptr<Loop>& origin = usage_.home(id).origin;
        resolve(origin);
        if (origin) return origin->make_loop_for_copy();
    }
    if (!last) return make_loop(launch);
    return std::make_shared<Loop>(planner_.devices(), last->choice(), false);
}

std::vector<Seconds> Balancer::backlog(const LaunchView& launch, const Loop& own) {
    std::vector<Seconds> result(planner_.devices().size());
    for (const Loop* other : busy_loops_) {
        // Work on the same buffers must be waited for wherever this launch runs.
        const auto shared = [&](BufferId id) { return usage_.home(id).loop.get() == other; };
        if (other == &own || !other->absorbed_by.expired() || std::ranges::any_of(launch.buffers, shared))
            continue;
        const double launches = own.in_flight > 0 ? 1 : real(other->in_flight);
        for (DeviceId device = 0; device < other->load.size(); ++device)
            result[device] += other->load[device] * launches;
    }
    return result;
}

Site& Balancer::site_for(const Launch& launch, const std::shared_ptr<Loop>& loop,
                         const SmallVector<bool>& rewritten) {
    KernelProfile& profile = launch.profile;
    Distributions distributions(launch.view.buffers.size());
    for (Slot slot = 0; slot < distributions.size() && !policy_.is_reproducible; ++slot) {
        const BufferId id = launch.view.buffers[slot];
        distributions[slot] = usage_.home(id).distribution;
        if (!distributions[slot] && slot < profile.model->wanted.size())
            distributions[slot] = profile.model->wanted[slot];
    }
    // On one device an alignment only predicts, so one that is out of date will do until it is renewed.
    const bool is_alone = loop->choice()->device.has_value();
    auto site = std::ranges::find_if(profile.sites, [&](const Site& known) {
        return known.footprint == launch.footprint && known.choice == loop->choice() &&
               known.eligible == launch.eligible &&
               (is_alone || (known.distributions == distributions && known.rewritten == rewritten));
    });
    if (site == profile.sites.end()) {
        if (profile.sites.size() >= tuning::calls_kept) profile.sites.pop_back();
        site =
            profile.sites.insert(profile.sites.begin(), {launch.footprint, loop->choice(), launch.eligible});
    }
    profile.sites.splice(profile.sites.begin(), profile.sites, site);

    // An alignment rests on timings, which settle as they add up, so it is renewed at intervals that double.
    // It takes as long as a short launch, so a loop on one device must first have run long enough.
    const bool can_afford =
        !is_alone || real(site->launches) * loop->mean_launch_time() >= tuning::shortest_sample;
    const bool aligns = !site->alignment.footprint ||
                        (policy_.shares.empty() && std::has_single_bit(site->launches) && can_afford);
    const Placement* const last = site->placement.get();
    // Only new timings change a placement, and the more devices take part, the rarer those are.
    const auto lifetime = [&] {
        return tuning::shortest_sample *
               real(launch.view.has_one_build ? tuning::idle_timing_factor : participants(last->partition));
    };
    if (!aligns && last != nullptr && last->loop == loop && profile.launches > tuning::first_timed_launches &&
        !last->probing && !last->shares_devices && real(++site->repeats) * last->predicted < lifetime())
        return *site;
    if (aligns) {
        site->alignment = {};
        site->distributions = std::move(distributions);
        site->rewritten = rewritten;
    }
    site->placement = nullptr;  // so that an exception leaves none that is out of date
    site->placement = decide_site(*site, {policy_, planner_, launch, loop, backlog(launch.view, *loop)},
                                  aligns ? &aligner_ : nullptr);
    site->repeats = 0;
    return *site;
}

void Balancer::count_resident_bytes(const Launch& launch, Loop& loop) {
    for (std::size_t index = 0; index < launch.footprint->uses.size(); ++index) {
        const Use& use = launch.footprint->uses[index];
        const HostTraffic& traffic = launch.profile.model->host_traffic[index];
        if (std::exchange(usage_.home(launch.view.buffers[use.slot]).counted_in_step, loop.step_number()) ==
            loop.step_number())
            continue;
        const double travels_anyway =
            use.access == Access::overwrite ? traffic.read_back.mean : traffic.renewed.mean;
        loop.add_resident((1 - travels_anyway) * real(use.extent.size(launch.footprint->shape.whole())));
    }
}

std::shared_ptr<const Placement> Balancer::place(const Launch& launch) {
    KernelProfile& profile = launch.profile;
    const SmallVector<bool> rewritten = usage_.observe(*profile.model, launch.view);
    const std::shared_ptr<Loop> loop = find_loop(launch, rewritten);
    Site* site = &site_for(launch, loop, rewritten);

    const bool recurs = profile.last && profile.last->loop == loop;
    profile.follows_itself = !recurs || profile.last_position + 1 == loop->launches();

    const bool has_choice =
        policy_.shares.empty() && planner_.devices().size() > 1 && !launch.view.has_one_build;
    if (has_choice) loop->note_kernel(profile.model, real(launch.footprint->shape.items()), recurs);
    if (!has_choice || !profile.model->is_measured()) {
        loop->add_unknown();
    } else {
        count_resident_bytes(launch, *loop);
        loop->add({site->placement->cost, profile.model, real(launch.footprint->shape.items()),
                   recurs ? loop->launches() - profile.last_position : 0});
        if (loop->choice() != site->choice) site = &site_for(launch, loop, rewritten);
    }

    const Placement& placement = *site->placement;
    for (const Use& use : launch.footprint->uses) {
        const BufferId id = launch.view.buffers[use.slot];
        const auto& distribution = site->alignment.distributions[use.slot];
        if (distribution != site->distributions[use.slot] || !usage_.home(id).distribution)
            usage_.distribute(id, distribution);
        if (usage_.home(id).loop != loop && joins_loop(*launch.footprint, use)) usage_.home(id).loop = loop;
    }
    for (const Use& use : placement.footprint->uses) {
        if (use.access == Access::read && rewritten[use.slot] && participants(placement.partition) > 1 &&
            !follows_partition(*placement.footprint, use))
            usage_.read_by_all(launch.view.buffers[use.slot], use.extent.size({0, 1}));
    }
    usage_.launched(profile.model, launch.view);
    loop->load.resize(placement.partition.size());
    for (DeviceId device = 0; device < loop->load.size(); ++device)
        loop->load[device] = placement.per_item[device] * placement.workload.items_per_slice *
                             real(placement.partition[device]);
    if (loop->in_flight == 0) busy_loops_.push_back(loop.get());
    ++loop->in_flight;
    ++site->launches;
    ++profile.launches;
    profile.last_position = loop->launches() - 1;
    return profile.last = site->placement;
}

std::shared_ptr<const Placement> Balancer::confine(KernelProfile& profile,
                                                   const std::shared_ptr<const LaunchFootprint>& footprint,
                                                   const LaunchView& launch, DeviceId device) const {
    PerformanceModel& model = *profile.model;
    if (model.host_traffic.size() < footprint->uses.size()) model.host_traffic.resize(footprint->uses.size());
    auto placement = std::make_shared<Placement>();
    placement->footprint = footprint;
    placement->partition = all_on(device, planner_.devices().size(), footprint->shape.slices());
    placement->workload = Usage::workload(model, launch, {});
    placement->per_item = model.per_item(planner_.devices());
    placement->predicted = placement->per_item[device] * real(footprint->shape.items());
    placement->fixed = placement->confined = true;
    ++profile.confined_launches;
    return placement;
}

void Balancer::withdraw(const Placement& placement) {
    if (!placement.confined && --placement.loop->in_flight == 0)
        std::erase(busy_loops_, placement.loop.get());
}

void Balancer::withdraw_all() {
    for (Loop* loop : std::exchange(busy_loops_, {})) loop->in_flight = 0;
}

void Balancer::finished(KernelProfile& profile, const Placement& placement, Seconds started, Seconds now,
                        bool was_shared) {
    if (placement.confined) return;
    Loop& loop = *placement.loop;
    const Seconds elapsed = now - std::max(started, std::exchange(loop.last_finish, now));
    withdraw(placement);
    profile.model->spent += elapsed;
    if (placement.choice != loop.choice()) return;
    if (placement.is_lazy && was_shared && loop.choice()->device)
        loop.choose({loop.choice()->weights, std::nullopt});
    if (placement.probing || placement.shares_devices) return loop.discard_sample();
    loop.learn(*profile.model, real(placement.footprint->shape.items()), elapsed);
}

}  // namespace chorus
