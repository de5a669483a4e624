#include "trace/diagnosis.hpp"

#include <algorithm>
#include <map>

namespace chorus::trace {
namespace {

std::vector<Span> time_to_cover(const Run& run, Span part) {
    std::vector<Span> spans;
    Span whole = run.events.front().span;
    for (const Event& event : run.events) {
        whole.end = std::max(whole.end, event.span.end);
        if (event.activity != Activity::focus) continue;
        if (spans.empty() || spans.back().end < event.span.start) spans.push_back(event.span);
        spans.back().end = std::max(spans.back().end, event.span.end);
    }
    if (spans.empty()) spans.push_back(whole);
    for (Span& span : spans) span = {std::max(span.start, part.start), std::min(span.end, part.end)};
    std::erase_if(spans, [](Span span) { return span.length() <= 0; });
    return spans;
}

/// Calls `visit(event, seconds, amount)` with as much of each event as is covered.
template <class Visit>
void for_each_covered(const Run& run, const Diagnosis& diagnosis, Visit visit) {
    constexpr Seconds tick = 1e-9;  // so that an event of no length counts too
    for (const Event& event : run.events) {
        const Span span{event.span.start, std::max(event.span.end, event.span.start + tick)};
        const Seconds inside = diagnosis.overlap(span);
        if (inside <= 0) continue;
        const bool is_whole = inside >= span.length() * (1 - 1e-9);
        visit(event, diagnosis.overlap(event.span),
              is_whole ? event.amount
                       : static_cast<std::uint64_t>(real(event.amount) * (inside / span.length())));
    }
}

void add_up(const Run& run, Diagnosis& diagnosis) {
    Seconds in_kernels = 0;
    for_each_covered(run, diagnosis, [&](const Event& event, Seconds seconds, std::uint64_t amount) {
        if (!is_on_device(event.activity)) return;
        DeviceUse& device = diagnosis.devices[run.tracks[event.track].device];
        if (event.activity == Activity::upload || event.activity == Activity::download) {
            Traffic& traffic = event.activity == Activity::upload ? device.up : device.down;
            traffic = {traffic.bytes + amount, traffic.seconds + seconds, traffic.copies + 1};
            return;
        }
        device.busy += seconds;
        if (event.activity != Activity::compute) return;
        in_kernels += seconds;
        if (event.is_estimated) diagnosis.estimated += seconds;
        device.items += amount;
        KernelUse& kernel = diagnosis.kernels[event.kernel];
        kernel.items += amount;
        kernel.seconds += seconds;
        if (event.placing == Placing::whole) kernel.whole_seconds += seconds;
        if (!event.is_first) return;
        ++kernel.launches;
        if (event.placing == Placing::whole) ++kernel.whole_launches;
        if (event.placing == Placing::split) ++kernel.split_launches;
    });
    if (in_kernels > 0) diagnosis.estimated /= in_kernels;
}

/// Sets each device's `power` by comparing its device class with the busiest device's, on the kernels that
/// both ran. Devices of one class count as equal, since uneven work would make one of them look slow.
void weigh_devices(const Run& run, Diagnosis& diagnosis) {
    struct Work {
        double items = 0;
        Seconds seconds = 0;
    };
    const std::vector<DeviceFacts>& devices = run.facts.devices;
    std::map<unsigned, std::map<std::uint32_t, Work>> work;  // by device class and kernel
    for_each_covered(run, diagnosis, [&](const Event& event, Seconds seconds, std::uint64_t items) {
        if (event.activity != Activity::compute) return;
        Work& done = work[devices[run.tracks[event.track].device].model][event.kernel];
        done = {done.items + real(items), done.seconds + seconds};
    });
    const auto busiest = std::ranges::max_element(diagnosis.devices, {}, &DeviceUse::items);
    const DeviceFacts& reference = devices[static_cast<std::size_t>(busiest - diagnosis.devices.begin())];

    double total = 0;
    for (std::size_t index = 0; index < devices.size(); ++index) {
        Seconds own = 0;
        Seconds on_reference = 0;
        for (const auto& [kernel, done] : work[devices[index].model]) {
            const auto shared = work[reference.model].find(kernel);
            if (shared == work[reference.model].end() || shared->second.items == 0) continue;
            own += done.seconds;
            on_reference += done.items * shared->second.seconds / shared->second.items;
        }
        DeviceUse& use = diagnosis.devices[index];
        use.is_guessed = own == 0 || on_reference == 0;
        use.power = use.is_guessed ? (devices[index].nominal_speed + 1e-9) / (reference.nominal_speed + 1e-9)
                                   : on_reference / own;
        total += use.power;
    }
    for (DeviceUse& use : diagnosis.devices) use.power /= total;
}

/// A sweep line over a run's events, which charges each interval to computing or to a cause of idling.
class Sweep {
public:
    Sweep(const Run& run, Diagnosis& diagnosis)
        : run_(run), diagnosis_(diagnosis), devices_(run.facts.devices.size()), hosts_(run.ranks) {}

    void charge_all() {
        std::vector<const Event*> by_end;
        by_end.reserve(run_.events.size());
        for (const Event& event : run_.events) by_end.push_back(&event);
        std::ranges::sort(by_end, {}, [](const Event* event) { return event->span.end; });

        walk(by_end, [&](Seconds seconds) {
            for (Host& host : hosts_) host.copying_time += host.copying() ? seconds : 0;
            for (Device& device : devices_) device.moving_time += device.moving > 0 ? seconds : 0;
        });
        walk(by_end, [&](Seconds seconds) { charge(seconds); });
    }

private:
    struct Device {
        int computing = 0;
        int moving = 0;
        Seconds moving_time = 0;
    };

    struct Host {
        std::array<int, activity_names.size()> under_way{};
        Seconds copying_time = 0;

        int count(Activity activity) const { return under_way[static_cast<std::size_t>(activity)]; }
        bool has(Activity activity) const { return count(activity) > 0; }
        bool copying() const { return has(Activity::staging) || has(Activity::merging); }
    };

    /// Calls `pass` with the covered length of each stretch in which nothing starts or ends.
    template <class Pass>
    void walk(const std::vector<const Event*>& by_end, Pass pass) {
        Seconds time = run_.events.front().span.start;
        auto next = run_.events.begin();
        for (auto ending = by_end.begin(); ending != by_end.end();) {
            const bool starts = next != run_.events.end() && next->span.start <= (*ending)->span.end;
            const Seconds then = starts ? next->span.start : (*ending)->span.end;
            if (const Seconds seconds = diagnosis_.overlap({time, then}); seconds > 0) pass(seconds);
            time = then;
            starts ? count(*next++, 1) : count(**ending++, -1);
        }
    }

    void count(const Event& event, int change) {
        const Track& track = run_.tracks[event.track];
        const auto activity = static_cast<std::size_t>(event.activity);
        hosts_[track.rank].under_way[activity] += change;
        anywhere_.under_way[activity] += change;
        if (!is_on_device(event.activity)) return;
        const bool moves = event.activity == Activity::upload || event.activity == Activity::download;
        (moves ? devices_[track.device].moving : devices_[track.device].computing) += change;
        if (event.activity == Activity::compute) running_[static_cast<std::size_t>(event.placing)] += change;
    }

    bool is_running(Placing placing) const { return running_[static_cast<std::size_t>(placing)] > 0; }

    /// Blames the device's own transfers and builds first, then the other devices' work, then the hosts'.
    Cause cause_of_idling(std::size_t index) const {
        const Device& device = devices_[index];
        const Host& host = hosts_[run_.device_ranks[index]];
        // A staged transfer keeps both host and link busy. The one that is busy for longer is the bottleneck.
        if (device.moving > 0)
            return host.copying() && host.copying_time > device.moving_time ? Cause::host_copies
                                                                            : Cause::link;
        if (host.has(Activity::build)) return Cause::builds;
        if (is_running(Placing::whole)) return Cause::whole_launches;
        if (host.copying()) return Cause::host_copies;
        if (is_running(Placing::assigned) && host.has(Activity::stage)) return Cause::program;
        if (is_running(Placing::split) || is_running(Placing::assigned)) return Cause::imbalance;
        if (anywhere_.has(Activity::upload) || anywhere_.has(Activity::download)) return Cause::link;
        if (anywhere_.has(Activity::build)) return Cause::builds;
        if (anywhere_.copying()) return Cause::host_copies;
        // A rank's engine has nothing to do while that rank waits for the network.
        if (anywhere_.count(Activity::program) > anywhere_.count(Activity::network) ||
            anywhere_.has(Activity::stage))
            return Cause::program;
        return anywhere_.has(Activity::network) ? Cause::network : Cause::latency;
    }

    void charge(Seconds seconds) {
        for (std::size_t index = 0; index < devices_.size(); ++index) {
            DeviceUse& use = diagnosis_.devices[index];
            if (devices_[index].computing > 0) {
                diagnosis_.ideal += use.power * seconds;
                continue;
            }
            const Cause cause = cause_of_idling(index);
            diagnosis_.losses[static_cast<std::size_t>(cause)] += use.power * seconds;
            if (cause == Cause::imbalance) use.lost_to_imbalance += use.power * seconds;
        }
    }

    const Run& run_;
    Diagnosis& diagnosis_;
    std::vector<Device> devices_;
    std::vector<Host> hosts_;  ///< By rank.
    Host anywhere_;
    std::array<int, placing_names.size()> running_{};
};

}  // namespace

Seconds Diagnosis::overlap(Span span) const {
    Seconds total = 0;
    for (auto part = std::ranges::upper_bound(covered, span.start, {}, &Span::end);
         part != covered.end() && part->start < span.end; ++part)
        total += std::min(part->end, span.end) - std::max(part->start, span.start);
    return total;
}

std::vector<Cause> Diagnosis::ranking() const {
    std::vector<Cause> causes;
    causes.reserve(losses.size());
    for (std::size_t index = 0; index < losses.size(); ++index) causes.push_back(static_cast<Cause>(index));
    std::ranges::stable_sort(causes, std::greater(), [&](Cause cause) { return loss(cause); });
    return causes;
}

Diagnosis diagnose(const Run& run, Span part) {
    Diagnosis diagnosis;
    diagnosis.covered = time_to_cover(run, part);
    diagnosis.devices.resize(run.facts.devices.size());
    diagnosis.kernels.resize(run.kernels.size());
    for (const Span span : diagnosis.covered) diagnosis.elapsed += span.length();
    if (run.facts.devices.empty()) return diagnosis;
    add_up(run, diagnosis);
    weigh_devices(run, diagnosis);
    Sweep(run, diagnosis).charge_all();
    return diagnosis;
}

}  // namespace chorus::trace
