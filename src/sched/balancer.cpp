#include "sched/balancer.hpp"

#include <algorithm>
#include <bit>
#include <limits>

namespace chorus {
namespace {

using Site = KernelProfile::Site;

constexpr double ruled_out = std::numeric_limits<double>::infinity();

/// A buffer that every device only reads has no distribution to share with other launches.
bool joins_loop(const LaunchFootprint& footprint, const Use& use) {
    return use.access != Access::read || follows_partition(footprint, use);
}

void resolve(std::shared_ptr<Loop>& loop) {
    while (auto absorber = loop ? loop->absorbed_by.lock() : nullptr) loop = std::move(absorber);
}

}  // namespace

/// Works out one call's alignment and placement under its loop's present choice.
class Balancer::Decision {
public:
    Decision(Balancer& balancer, const Launch& launch, const std::shared_ptr<Loop>& loop, Site& site)
        : balancer_(balancer),
          policy_(balancer.policy_),
          devices_(balancer.planner_.devices()),
          launch_(launch),
          model_(*launch.profile.model),
          loop_(loop),
          site_(site),
          weights_(site.choice->weights),
          per_item_(model_.per_item(devices_)),
          backlog_(balancer.backlog(launch.view, *loop)),
          own_workload_(workload_of(*launch.footprint)) {}

    void align() {
        const bool is_eager = loop_->launches() == 0 && !site_.choice->device && !model_.is_measured();
        const StepCost balanced =
            CostModel(devices_, per_item_, own_workload_, backlog_).linearized(launch_.eligible, weights_);
        const Seconds at_best = is_splittable() ? balanced.split(balanced.level(false)) : 0;
        const Aligner::Launch described{
            launch_.footprint,   launch_.cuts,    launch_.eligible, weights_,
            site_.distributions, site_.rewritten, is_splittable(),  policy_.split == Split::always};
        site_.alignment = balancer_.aligner_.align(described, [&](const Alignment& way) {
            if (way.footprint != launch_.footprint && !fits(way)) return ruled_out;
            if (!policy_.shares.empty()) return cost_under_shares(way);
            return is_eager && is_splittable() && participants(way.partition) == 1 ? ruled_out
                                                                                   : seconds_of(way, at_best);
        });
    }

    std::shared_ptr<const Placement> place() const {
        auto placement = std::make_shared<Placement>();
        const Alignment& aligned = site_.alignment;
        Workload split =
            aligned.footprint == launch_.footprint ? own_workload_ : workload_of(*aligned.footprint);
        split.exchanged = std::max(split.exchanged, aligned.exchanged);
        const CostModel model(devices_, per_item_, split, backlog_);
        const Seconds split_time =
            model.seconds(aligned.partition) + (participants(aligned.partition) == 1
                                                    ? model.exchange_seconds(largest_share(aligned.partition))
                                                    : 0);
        placement->cost = model.linearized(launch_.eligible, weights_);
        if (participants(aligned.partition) == 1 ||
            distance(aligned.partition, weights_) > tuning::most_misfit) {
            std::ranges::fill(placement->cost.fixed, split_time);
            std::ranges::fill(placement->cost.slope, 0);
        }

        placement->eligible = launch_.eligible;
        placement->loop = loop_;
        placement->choice = site_.choice;
        placement->per_item = per_item_;
        placement->fixed = !policy_.shares.empty();
        placement->shares_devices = std::ranges::max(backlog_) > 0;
        if (const std::optional<DeviceId> chosen = site_.choice->device) {
            const DeviceId device = std::ranges::min(launch_.eligible, {}, [&](DeviceId d) {
                return std::pair(d != *chosen, placement->cost.alone[d]);
            });
            placement->footprint = launch_.footprint;
            placement->partition = all_on(device, devices_.size(), own_workload_.slices);
            placement->workload = own_workload_;
            placement->predicted = placement->cost.alone[device];
        } else {
            placement->footprint = aligned.footprint;
            placement->partition = aligned.partition;
            placement->workload = split;
            placement->predicted = split_time;
        }
        if (!site_.chunks || !site_.chunks->are_of(placement->footprint.get()))
            site_.chunks = std::make_shared<ChunkFootprints>(placement->footprint, devices_.size());
        placement->chunks = site_.chunks;
        if (is_splittable() && !placement->fixed) add_probes(*placement);
        // A split loop must learn what each of its kernels costs before it runs far ahead.
        placement->probing |=
            !model_.is_measured() && !site_.choice->device && !placement->fixed && devices_.size() > 1;
        placement->is_replicated = is_worth_replicating(*placement);
        return placement;
    }

private:
    bool is_splittable() const { return may_split(launch_); }

    Workload workload_of(const LaunchFootprint& cut) const {
        LaunchView view = launch_.view;
        view.footprint = &cut;
        Workload workload = Usage::workload(model_, view, site_.rewritten);
        const Planner& planner = balancer_.planner_;
        const auto pageable = [&](BufferId id) {
            return !planner.directory(id).host.pinned_for &&
                   planner.directory(id).size > tuning::largest_in_line;
        };
        const auto stages = [&](DeviceId device) { return devices_[device].memory.needs_pinned; };
        if (std::ranges::any_of(view.buffers, pageable) && std::ranges::any_of(launch_.eligible, stages))
            workload.staging_rate = policy_.pageable_rate;
        workload.peer_rate = planner.topology().peer_rate(launch_.eligible);
        workload.held_by_others = real(planner.demand().reuse_distance(view)) / real(workload.slices);
        // Another rank's launch is all that a share of a cluster's launch knows of its halos.
        if (cut.shape.is_part() && workload.border > 0) workload.exchanged = workload.needed.once;
        return workload;
    }

    /// Redundant computation in place of an all-gather. The inputs then go to every device, so they must not
    /// change.
    bool is_worth_replicating(const Placement& placement) const {
        const LaunchFootprint& cut = *placement.footprint;
        if (!launch_.profile.model->is_read_by_all || !launch_.view.is_deterministic || placement.probing ||
            cut.shape.is_part() || launch_.view.from_buffer_start || launch_.eligible.size() == 1)
            return false;
        for (std::size_t index = 0; index < cut.uses.size(); ++index) {
            const Use& use = cut.uses[index];
            const bool is_constant = use.access == Access::read && cut.written_hull(use.slot).empty() &&
                                     !site_.rewritten[use.slot] &&
                                     !Usage::expects_write(model_.host_traffic[index]);
            if (!is_constant && use.access != Access::overwrite) return false;
        }
        const Workload& workload = placement.workload;
        return std::ranges::all_of(launch_.eligible, [&](DeviceId device) {
            return devices_[device].device_class == devices_[launch_.eligible.front()].device_class &&
                   balancer_.planner_.demand().holds_all_buffers(Topology::memory_of(device)) &&
                   per_item_[device] * real(cut.shape.items()) <
                       CostModel::upload_seconds(devices_[device], workload,
                                                 workload.written.of(workload.slices));
        });
    }

    /// Only a launch's own cut is known to fit the devices slice by slice.
    bool fits(const Alignment& way) const {
        LaunchView view = launch_.view;
        view.footprint = way.footprint.get();
        return std::ranges::all_of(launch_.eligible, [&](DeviceId device) {
            return balancer_.planner_.demand()
                .memory_needed(device, view, range_of(way.partition, device))
                .has_value();
        });
    }

    /// No timing counts here. A launch keeps to the shares unless it touches only a thin part of its data.
    double cost_under_shares(const Alignment& way) const {
        double touched = 0;
        double distributed = 0;
        for (const Use& use : launch_.footprint->uses) {
            touched = std::max(touched, real(use.extent.size(launch_.footprint->shape.whole())));
            if (const auto& distribution = site_.distributions[use.slot])
                distributed = std::max(distributed, real(distribution->all.size()));
        }
        const double astray = distance(way.partition, eligible_weights());
        const double allowed =
            tuning::least_gain + real(launch_.eligible.size()) / real(way.footprint->shape.slices());
        const bool is_thin = touched * real(tuning::thin_part) < distributed;
        if (is_splittable() && !is_thin && (astray > allowed || participants(way.partition) == 1))
            return ruled_out;
        return (is_thin || is_splittable() ? way.exchanged : 0) + astray;
    }

    std::vector<double> eligible_weights() const {
        std::vector<double> weights(weights_.size());
        for (const DeviceId device : launch_.eligible) weights[device] = std::max(weights_[device], 1e-9);
        return weights;
    }

    /// If the loop's latest launch was this one, on this device alone, then its data is still there, whatever
    /// its distribution says.
    bool has_just_run_on(DeviceId device) const {
        const Placement* const last = launch_.profile.last.get();
        return last != nullptr && last->loop == loop_ && last->footprint == launch_.footprint &&
               launch_.profile.last_position + 1 == loop_->launches() &&
               last->partition[device] == last->workload.slices;
    }

    /// The largest ratio of a share to what the loop's weights ask for, which is high in a cut with few
    /// slices. Rounding to round ids costs up to `least_gain` on purpose, so that much does not count.
    double imbalance_of(const Alignment& way) const {
        const std::vector<double> weights = eligible_weights();
        const double slices_per_weight =
            real(way.footprint->shape.slices()) / std::reduce(weights.begin(), weights.end());
        double most = 1;
        for (const DeviceId device : launch_.eligible) {
            const double asked = std::max(weights[device] * slices_per_weight, 1.0);
            most = std::max(most, real(way.partition[device]) / asked - tuning::least_gain);
        }
        return most;
    }

    /// A split is taken at its best balance, less only what it strays from the loop's weights. Otherwise poor
    /// weights would keep the launch on one device, and would then never be corrected.
    Seconds seconds_of(const Alignment& way, Seconds at_best) const {
        Workload workload = own_workload_;
        workload.exchanged = way.exchanged;
        const CostModel model(devices_, per_item_, workload, backlog_);
        const DeviceId largest = largest_share(way.partition);
        if (participants(way.partition) == 1)
            return model.alone(largest) + (has_just_run_on(largest) ? 0 : model.exchange_seconds(largest));
        double rows = 0;
        for (const Use& use : way.footprint->uses) rows += real(use.extent.rows());
        const bool hides_halos = workload.border > 0 && way.exchanged <= workload.needed.once;
        return at_best * imbalance_of(way) +
               (hides_halos ? way.exchanged / devices_[largest].link.upload_rate
                            : model.exchange_seconds(largest)) +
               std::max(0.0, rows - workload.rows) * real(launch_.eligible.size()) *
                   tuning::host_time_per_row;
    }

    bool is_class_measured(DeviceId device) const {
        return std::ranges::any_of(launch_.eligible, [&](DeviceId other) {
            return devices_[other].device_class == devices_[device].device_class &&
                   model_.rates[other].is_known();
        });
    }

    /// An idle device may have been misjudged, or have become faster. It gets a small share once the loop's
    /// heaviest kernel has run long enough to afford that. Work stealing then evens it out.
    void add_probes(Placement& placement) const {
        Partition& partition = placement.partition;
        const Workload& workload = placement.workload;
        if (!model_.is_measured()) {
            placement.probing = true;
            placement.is_lazy = participants(partition) == 1 && !placement.footprint->has_private_copies();
            return;
        }
        const Partition planned = partition;
        const std::uint64_t share =
            std::max<std::uint64_t>(1, workload.slices / tuning::thin_part / launch_.eligible.size());
        const Seconds copying =
            CostModel(devices_, per_item_, workload, {}).private_copy_seconds(launch_.eligible.size());
        for (const DeviceId device : launch_.eligible) {
            const PerformanceModel::Timing& rate = model_.rates[device];
            if (planned[device] > 0) {
                placement.probing =
                    placement.probing || (participants(planned) > 1 && !is_class_measured(device));
                continue;
            }
            const bool has_a_working_twin = std::ranges::any_of(launch_.eligible, [&](DeviceId other) {
                return planned[other] > 0 && devices_[other].device_class == devices_[device].device_class &&
                       per_item_[other] == per_item_[device];
            });
            const Seconds cost =
                tuning::least_move_price + placement.predicted + copying +
                per_item_[device] *
                    std::max(workload.items_per_slice, real(devices_[device].efficient_items)) +
                2 * CostModel::upload_seconds(devices_[device], workload, workload.needed.of(share));
            const double patience =
                rate.is_trusted() ? tuning::retrial_patience : tuning::first_trial_patience;
            if (has_a_working_twin || !loop_->is_led_by(model_) ||
                model_.spent - rate.measured_at < patience * cost)
                continue;
            ensure_shares(partition, {&device, 1}, share);
            placement.probing = true;
        }
    }

    Balancer& balancer_;
    const Policy& policy_;
    const std::span<const DeviceTraits> devices_;
    const Launch& launch_;
    const PerformanceModel& model_;
    const std::shared_ptr<Loop>& loop_;
    Site& site_;
    const std::vector<double>& weights_;
    const std::vector<Seconds> per_item_;
    const std::vector<Seconds> backlog_;
    const Workload own_workload_;
};

bool Balancer::may_split(const Launch& launch) {
    return !launch.view.from_buffer_start && launch.footprint->shape.slices() > 1 &&
           launch.eligible.size() > 1;
}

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
        may_split(launch) && (model.last_loop.period > 0 ? model.last_loop.is_split : is_promising);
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
        const double items = real(std::max(shape.items(), devices[device].least_items(shape.group_items())));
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
    // On one device an alignment only predicts, so one that is a little out of date will do between powers of
    // two.
    const bool may_be_stale = loop->choice()->device && !std::has_single_bit(profile.launches);
    auto site = std::ranges::find_if(profile.sites, [&](const Site& known) {
        return known.footprint == launch.footprint && known.choice == loop->choice() &&
               known.eligible == launch.eligible &&
               (may_be_stale || (known.distributions == distributions && known.rewritten == rewritten));
    });
    if (site == profile.sites.end()) {
        if (profile.sites.size() >= tuning::calls_kept) profile.sites.pop_back();
        site = profile.sites.insert(
            profile.sites.begin(),
            {launch.footprint, loop->choice(), launch.eligible, std::move(distributions), rewritten, {}});
    }
    profile.sites.splice(profile.sites.begin(), profile.sites, site);

    // An alignment rests on timings, which settle as they add up.
    const bool aligns =
        !site->alignment.footprint || (policy_.shares.empty() && std::has_single_bit(site->launches));
    const Placement* const last = site->placement.get();
    const Seconds lifetime =
        tuning::shortest_sample * (launch.view.has_one_build ? tuning::idle_timing_factor : 1);
    if (!aligns && last != nullptr && last->loop == loop && profile.launches > tuning::first_timed_launches &&
        !last->probing && !last->shares_devices && real(++site->repeats) * last->predicted < lifetime)
        return *site;
    site->placement = nullptr;  // so that an exception leaves none that is out of date
    Decision decision(*this, launch, loop, *site);
    if (aligns) decision.align();
    site->placement = decision.place();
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
