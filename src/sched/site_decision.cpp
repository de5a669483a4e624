#include "sched/site_decision.hpp"

#include <algorithm>
#include <limits>

namespace chorus {
namespace {

constexpr double ruled_out = std::numeric_limits<double>::infinity();

class SiteDecision {
public:
    SiteDecision(KernelProfile::Site& site, SiteContext context)
        : policy_(context.policy),
          planner_(context.planner),
          devices_(planner_.devices()),
          launch_(context.launch),
          model_(*launch_.profile.model),
          loop_(context.loop),
          site_(site),
          weights_(site.choice->weights),
          per_item_(model_.per_item(devices_)),
          backlog_(std::move(context.backlog)),
          own_workload_(workload_of(*launch_.footprint)) {}

    void align(Aligner& aligner) {
        const bool is_eager = loop_->launches() == 0 && !site_.choice->device && !model_.is_measured();
        const StepCost balanced =
            CostModel(devices_, per_item_, own_workload_, backlog_).linearized(launch_.eligible, weights_);
        const Seconds at_best = launch_.may_split() ? balanced.split(balanced.level(false)) : 0;
        const std::vector<double> extra = extra_input();
        const Aligner::Launch described{
            launch_.footprint,   launch_.cuts,    launch_.eligible,    weights_,
            site_.distributions, site_.rewritten, launch_.may_split(), policy_.split == Split::always};
        site_.alignment = aligner.align(described, [&](const Alignment& way) {
            if (way.footprint != launch_.footprint && !fits(way)) return ruled_out;
            if (!policy_.shares.empty()) return cost_under_shares(way);
            return is_eager && launch_.may_split() && participants(way.partition) == 1
                       ? ruled_out
                       : seconds_of(way, at_best, extra);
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
        if (launch_.may_split() && !placement->fixed) add_probes(*placement);
        // A split loop must learn what each of its kernels costs before it runs far ahead.
        placement->probing |=
            !model_.is_measured() && !site_.choice->device && !placement->fixed && devices_.size() > 1;
        placement->is_replicated = is_worth_replicating(*placement);
        return placement;
    }

private:
    Workload workload_of(const LaunchFootprint& cut) const {
        LaunchView view = launch_.view;
        view.footprint = &cut;
        Workload workload = Usage::workload(model_, view, site_.rewritten);
        const auto pageable = [&](BufferId id) {
            return !planner_.directory(id).host.pinned_for &&
                   planner_.directory(id).size > tuning::largest_in_line;
        };
        const auto stages = [&](DeviceId device) { return devices_[device].memory.needs_pinned; };
        if (std::ranges::any_of(view.buffers, pageable) && std::ranges::any_of(launch_.eligible, stages))
            workload.staging_rate = policy_.pageable_rate;
        workload.peer_rate = planner_.topology().peer_rate(launch_.eligible);
        workload.held_by_others = real(planner_.demand().reuse_distance(view)) / real(workload.slices);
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
                   planner_.demand().holds_all_buffers(Topology::memory_of(device)) &&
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
            return planner_.demand().memory_needed(device, view, range_of(way.partition, device)).has_value();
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
        if (launch_.may_split() && !is_thin && (astray > allowed || participants(way.partition) == 1))
            return ruled_out;
        return (is_thin || launch_.may_split() ? way.exchanged : 0) + astray;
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

    /// By device: how many more bytes of inputs with no distribution it lacks than the device that lacks
    /// fewest. The results of a launch that ran whole have no distribution, so only the directories say where
    /// they are. A split is not charged for such inputs, so this may only decide between single devices.
    std::vector<double> extra_input() const {
        std::vector<double> bytes(devices_.size());
        for (const Use& use : launch_.footprint->uses) {
            if (site_.choice->device || use.access == Access::overwrite || site_.distributions[use.slot])
                continue;
            const Directory& buffer = planner_.directory(launch_.view.buffers[use.slot]);
            const ByteSet needed = buffer.absent_from_host(use.extent.hull(launch_.footprint->shape.whole()));
            for (const DeviceId device : launch_.eligible)
                bytes[device] += real(buffer.absent_from(Topology::memory_of(device), needed).size());
        }
        const double fewest =
            bytes[std::ranges::min(launch_.eligible, {}, [&](DeviceId d) { return bytes[d]; })];
        for (double& own : bytes) own -= fewest;
        return bytes;
    }

    /// The largest ratio of a share to what the loop's weights ask for, which is high in a cut with few
    /// slices. The Aligner moves each boundary to a multiple of a power of two, at a cost of up to
    /// `least_gain`, so that much does not count.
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
    Seconds seconds_of(const Alignment& way, Seconds at_best, std::span<const double> extra) const {
        const DeviceId largest = largest_share(way.partition);
        const bool is_whole = participants(way.partition) == 1;
        Workload workload = own_workload_;
        workload.exchanged = way.exchanged + (is_whole ? extra[largest] : 0);
        const CostModel model(devices_, per_item_, workload, backlog_);
        if (is_whole)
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

    const Policy& policy_;
    const Planner& planner_;
    const std::span<const DeviceTraits> devices_;
    const Balancer::Launch& launch_;
    const PerformanceModel& model_;
    const std::shared_ptr<Loop>& loop_;
    KernelProfile::Site& site_;
    const std::vector<double>& weights_;
    const std::vector<Seconds> per_item_;
    const std::vector<Seconds> backlog_;
    const Workload own_workload_;
};

}  // namespace

std::shared_ptr<const Placement> decide_site(KernelProfile::Site& site, SiteContext context,
                                             Aligner* aligner) {
    SiteDecision decision(site, std::move(context));
    if (aligner != nullptr) decision.align(*aligner);
    return decision.place();
}

}  // namespace chorus
