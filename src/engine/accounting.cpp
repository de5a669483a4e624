#include "engine/accounting.hpp"

#include "core/tuning.hpp"

namespace chorus {
namespace {

void add_launch(KernelStats& kernel, const LaunchSpec& spec, const LaunchTotals& totals,
                std::span<const Bytes> traffic) {
    kernel.totals.add(totals);
    for (Slot slot = 0; slot < traffic.size(); ++slot) {
        if (traffic[slot] > 0)
            kernel.add_traffic(
                slot < spec.parameter_names.size() ? std::string_view(spec.parameter_names[slot]) : "",
                traffic[slot]);
    }
}

}  // namespace

void account(const StepGraph::Node& node, std::span<DeviceWork> work) {
    if (const auto* copy = std::get_if<step::Copy>(&node.step.action)) {
        if (copy->from.memory == copy->to.memory) return;
        if (!copy->to.is_on_host()) work[Topology::device_of(copy->to.memory)].bytes_in += copy->size;
        if (!copy->from.is_on_host()) work[Topology::device_of(copy->from.memory)].bytes_out += copy->size;
    } else if (const auto* run = std::get_if<step::Run>(&node.step.action)) {
        const LaunchDetails& launch = launch_of(node);
        if (launch.is_helper()) return;
        if (!run->is_replica)
            work[node.step.device].work_items += launch.footprint().shape.items(run->slices);
        work[node.step.device].busy_seconds +=
            node.completion.seconds ? *node.completion.seconds : launch.command(node.step, *run).expected;
    }
}

Bytes bytes_only_on_host(const Planner& planner, const LaunchView& launch) {
    const SliceRange whole = launch.footprint->shape.whole();
    Bytes total = 0;
    for (const Use& use : launch.footprint->uses) {
        const Directory& buffer = planner.directory(launch.buffers[use.slot]);
        if (use.access == Access::overwrite || buffer.on_host.empty()) continue;
        const ByteRange hull = use.extent.hull(whole);
        // Bytes in many ranges are halos, which devices hold too, and listing them would slow every step.
        if (buffer.on_host.has_more_ranges_in(hull, tuning::most_unfragmented_ranges)) continue;
        ByteSet only_there = buffer.on_host & hull;
        for (const Window& window : buffer.windows) only_there.remove(window.current);
        total += std::min(only_there.size(), use.extent.size(whole));
    }
    return total;
}

Seconds time_on_fastest(std::span<const DeviceWork> work, const Placement& placement,
                        std::span<const DeviceId> eligible) {
    Seconds fastest = placement.per_item[largest_share(placement.partition)];
    for (const DeviceId device : eligible) fastest = std::min(fastest, placement.per_item[device]);
    Seconds total = 0;
    for (std::size_t device = 0; device < work.size(); ++device) {
        const Seconds own = placement.per_item[device];
        total += work[device].busy_seconds * (own > fastest ? fastest / own : 1);
    }
    return total;
}

void Accounting::Costs::add(const Costs& other) {
    time = {time.end == 0 ? other.time.start : std::min(time.start, other.time.start),
            std::max(time.end, other.time.end)};
    elapsed += other.elapsed;
    computed_alone += other.computed_alone;
    fresh += other.fresh;
    traffic.resize(std::max(traffic.size(), other.traffic.size()));
    for (Slot slot = 0; slot < other.traffic.size(); ++slot) traffic[slot] += other.traffic[slot];
}

Accounting::Accounting(std::span<const DeviceTraits> devices, std::vector<std::string> names,
                       const Settings& settings)
    : devices_(devices), names_(std::move(names)), run_(settings.folder, settings.machine, names_) {
    if (settings.machine.predicted_devices > 0)
        predictor_.emplace(settings.machine.predicted_devices, devices.front().link);
}

void Accounting::step_finished(const StepGraph::Node& node, Seconds now) {
    account(node, run_.device_work());
    if (const auto* copy = std::get_if<step::Copy>(&node.step.action);
        copy != nullptr && !copy->to.is_on_host())
        last_upload_ = now;
}

void Accounting::close(Costs& costs, std::span<DeviceWork> work, Seconds now, bool is_timed) {
    costs.time.end = now;
    costs.elapsed = charge(costs.time);
    if (!is_timed) correct_estimate(work, costs);
}

/// Launches overlap, and a long one may outlast many short ones, so this keeps the union of their times. The
/// oldest parts are joined to bound its size, and their gaps are then taken to be evenly spread.
Seconds Accounting::charge(Span time) {
    Charged joined{time, time.length()};
    Seconds covered = 0;
    for (; !charged_.empty() && charged_.back().time.end > time.start; charged_.pop_back()) {
        const Charged& last = charged_.back();
        const Seconds within = last.time.start >= time.start
                                   ? last.seconds
                                   : last.seconds * (last.time.end - time.start) / last.time.length();
        covered += within;
        joined.time.start = std::min(time.start, last.time.start);
        joined.seconds += last.seconds - within;
    }
    if (charged_.size() == most_charged) {
        auto* const middle = charged_.begin() + most_charged / 2;
        Charged& oldest = charged_.front();
        for (const Charged& next : std::span(&oldest + 1, middle))
            oldest = {{oldest.time.start, next.time.end}, oldest.seconds + next.seconds};
        charged_.erase(charged_.begin() + 1, middle);
    }
    charged_.push_back(joined);
    return std::max(0.0, time.length() - covered);
}

Seconds Accounting::corrected(Seconds expected, const Costs& costs) const {
    const Seconds observed = std::min(costs.elapsed, costs.time.end - last_upload_);
    return observed < std::max(tuning::longest_untimed, tuning::outlier_factor * expected) ? expected
                                                                                           : observed;
}

/// Corrects an untimed launch's busy times, and the run's.
void Accounting::correct_estimate(std::span<DeviceWork> work, const Costs& costs) {
    const Seconds expected = std::ranges::max(work, {}, &DeviceWork::busy_seconds).busy_seconds;
    const Seconds observed = corrected(expected, costs);
    if (expected <= 0 || observed == expected) return;
    for (std::size_t device = 0; device < work.size(); ++device) {
        const Seconds more = work[device].busy_seconds * (observed / expected - 1);
        work[device].busy_seconds += more;
        run_.device_work()[device].busy_seconds += more;
    }
}

/// A launch that involved one device would have gone as it did. For any other, one device is given the
/// benefit of the doubt: its uploads overlap with its kernel, its downloads are free, and its memory has
/// room.
Seconds Accounting::time_alone(std::span<const DeviceWork> work, const Costs& costs, Seconds elapsed) const {
    const auto is_involved = [](const DeviceWork& own) { return own.work_items + own.bytes_out > 0; };
    if (std::ranges::count_if(work, is_involved) <= 1) return elapsed;
    const DeviceTraits& main = devices_[static_cast<std::size_t>(
        std::ranges::max_element(work, {}, &DeviceWork::work_items) - work.begin())];
    return std::max(costs.computed_alone, main.zero_copy ? 0 : main.link.transfer_time(costs.fresh, 0)) +
           main.link.command;
}

LaunchTotals Accounting::totals_of(const LaunchRequest& request, std::span<const DeviceWork> work,
                                   const Costs& costs) {
    const LaunchSpec& spec = *request.spec;
    LaunchTotals totals{.launches = 1, .elapsed = costs.elapsed};
    Seconds all_busy = 0;
    Seconds transfers = 0;
    double usable = 0;
    std::size_t used = 0;
    for (std::size_t device = 0; device < work.size(); ++device) {
        const DeviceWork& own = work[device];
        totals.seconds = std::max(totals.seconds, own.busy_seconds);
        totals.bytes_exchanged += own.bytes_in + own.bytes_out;
        all_busy += own.busy_seconds;
        transfers = std::max(transfers, devices_[device].link.transfer_time(own.bytes_in, own.bytes_out));
        if (own.work_items > 0) ++used;
        if (own.work_items > 0 || !devices_[device].is_deferred) ++usable;
    }
    totals.split_launches = used > 1 ? 1 : 0;
    // A driver may compile during a kernel's first launch, which it would do for one device too.
    if (spec.cached.stats == nullptr && run_.kernel(spec.name).totals.launches == 0)
        totals.elapsed = std::min(totals.elapsed, totals.seconds + transfers);

    const auto lost = [&](Loss loss) -> Seconds& { return totals.lost.at(static_cast<std::size_t>(loss)); };
    const Seconds computing = std::min(totals.seconds, totals.elapsed);
    // Frames and batches run whole, side by side, so it is their overlap that gains.
    const bool is_dealt = request.device.has_value();
    totals.alone =
        is_dealt ? std::max(costs.computed_alone, totals.elapsed) : time_alone(work, costs, totals.elapsed);
    lost(used > 1 ? Loss::imbalance : Loss::unsplit) =
        is_dealt ? 0 : std::max(0.0, computing - all_busy / std::max(usable, 1.0));
    lost(Loss::transfers) = std::min(transfers, totals.elapsed - computing);
    lost(Loss::overhead) = totals.elapsed - computing - lost(Loss::transfers);
    if (!predictor_) return totals;

    const auto [seconds, exchanged] = predictor_->predict(
        {spec.footprint, spec.cuts, request.buffers, spec.profile.get(), !spec.whole, costs.computed_alone});
    std::tie(totals.computed_alone, totals.predicted, totals.predicted_bytes) =
        std::tie(costs.computed_alone, seconds, exchanged);
    return totals;
}

/// A host that is out of memory loses figures, and no launch.
void Accounting::count(const LaunchRequest& request, std::span<const DeviceWork> work,
                       const Costs& costs) noexcept try {
    const LaunchSpec& spec = *request.spec;
    const LaunchTotals totals = totals_of(request, work, costs);
    KernelStats*& entry = spec.cached.stats;
    if (entry == nullptr) (entry = &run_.kernel(spec.name))->describe(spec);
    add_launch(*entry, spec, totals, costs.traffic);
    for (Interval& interval : intervals_) {
        KernelStats& kernel = interval.stats.kernel(spec.name);
        if (interval.described.insert(request.spec).second) kernel.describe(spec);
        add_launch(kernel, spec, totals, costs.traffic);
        if (interval.launches.size() < Interval::most_listed)
            interval.launches.push_back({&kernel, costs.time, {work.begin(), work.end()}});
    }
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
}

void Accounting::count_refusal(const std::string& kernel, std::string_view cause) noexcept try {
    run_.note_refusal(kernel, cause);
    for (Interval& interval : intervals_) interval.stats.note_refusal(kernel, cause);
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
}

void Accounting::forget(BufferId id) {
    if (predictor_) predictor_->forget(id);
}

Accounting::Interval& Accounting::begin_interval() {
    const std::span<const DeviceWork> work = run_.device_work();
    return intervals_.emplace_back(
        Interval{RunStats(std::nullopt, run_.shared().machine, names_), {work.begin(), work.end()}});
}

std::list<Accounting::Interval> Accounting::end_interval(const Interval& interval) {
    std::list<Interval> ended;
    ended.splice(ended.end(), intervals_,
                 std::ranges::find(intervals_, &interval, [](const Interval& each) { return &each; }));
    for (std::size_t device = 0; device < devices_.size(); ++device) {
        const DeviceWork& now = run_.device_work()[device];
        const DeviceWork& before = interval.work_before[device];
        ended.front().stats.device_work()[device] = {
            now.work_items - before.work_items, now.bytes_in - before.bytes_in,
            now.bytes_out - before.bytes_out, now.busy_seconds - before.busy_seconds};
    }
    return ended;
}

}  // namespace chorus
