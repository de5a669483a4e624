#include "job.hpp"

#include "providers/provider.hpp"
#include "ranks/ranks.hpp"

#include <algorithm>

namespace chorus::bench {
namespace {

struct Single {
    std::string name;
    Options options;
};

/// One of each kind of device. A whole CPU gets back the cores that it had left to the cards.
std::vector<Single> singles_of(const Options& options, bool cards_only) {
    const std::vector<PhysicalDevice> members = enumerate_devices(options);
    std::vector<Single> singles;
    for (std::size_t index = 0; members.size() > 1 && index < members.size(); ++index) {
        const PhysicalDevice& member = members[index];
        if (member.traits.device_class != index || (cards_only && !member.traits.memory.needs_pinned))
            continue;
        Single& single = singles.emplace_back(Single{member.info.name, options});
        single.options.shares.clear();
        single.options.split = Split::automatic;
        if (std::ranges::count(members, member.hardware, &PhysicalDevice::hardware) == 1) {
            single.options.devices = std::to_string(member.info.index);
        } else {
            single.options.shares.resize(members.size());
            single.options.shares[index] = 1;
        }
    }
    return singles;
}

Json device_shares(const Runtime& runtime, const std::vector<DeviceWork>& before, std::size_t runs) {
    const std::vector<DeviceWork> after = runtime.work();
    std::uint64_t items = 0;
    for (std::size_t device = 0; device < after.size(); ++device)
        items += after[device].work_items - before[device].work_items;

    Json devices = Json::array();
    for (std::size_t device = 0; device < after.size(); ++device) {
        devices.push_back(
            {{"name", runtime.devices()[device].name},
             {"share", real(after[device].work_items - before[device].work_items) / real(items)},
             {"bytes_in", (after[device].bytes_in - before[device].bytes_in) / runs},
             {"bytes_out", (after[device].bytes_out - before[device].bytes_out) / runs}});
    }
    return devices;
}

}  // namespace

std::uint64_t side_factor() {
    constexpr double most = 6;
    // A cluster's ranks are counted as two cores each, since they have not divided their machines yet.
    const std::uint64_t cores = ranks::count() > 1 ? 2 * ranks::count() : allowed_cores().size();
    return static_cast<std::uint64_t>(std::clamp(std::round(std::sqrt(real(cores) / 2)), 1.0, most));
}

void add_rival_figures(const Contest::Entry& rival, const Contest::Entry& chorus, Json& figures) {
    figures[rival.name + "_seconds"] = rival.seconds();
    figures["speedup_over_" + rival.name] = rival.seconds() / chorus.seconds();
    if (!rival.setting.empty()) figures[rival.name + "_setting"] = rival.setting;
}

Json measure(const std::string& name, Job& job, const Request& request) {
    Contest contest;
    Options traced = request.options;
    traced.trace = request.trace;
    const Runtime runtime(traced);
    runtime.wait();  // opens the devices, whose drivers' memory is not the job's
    const Bytes resident_before = resident_bytes();
    const Seconds warm_up_time = runtime.devices().size() > 1 ? 1.2 : 0.3;
    Contest::Entry& all = contest.add("chorus", job.on_chorus(runtime), warm_up_time);
    const Bytes host_bytes = saturating_subtract(resident_bytes(), resident_before);

    const std::vector<Single> singles = singles_of(request.options, job.needs_a_card());
    for (const Single& single : singles) contest.add(single.name, job.on_chorus(Runtime(single.options)));
    if (request.options.memory_limit != 0) {
        Options uncapped = request.options;
        uncapped.memory_limit = 0;
        contest.add("uncapped", job.on_chorus(Runtime(uncapped)));
    }
    all.focus_in(runtime, name);
    if (!request.trace.empty())
        contest.add("untraced", job.on_chorus(Runtime(request.options)), warm_up_time);
    if (request.baselines) job.add_rivals(contest, request);

    const std::vector<DeviceWork> before = runtime.work();
    contest.run(request.budget);
    const Json devices = device_shares(runtime, before, all.times.size());
    contest.verify([&](std::span<const std::byte> result) { job.check(result); });

    const auto first_single = contest.entries().begin() + 1;
    const auto first_rival = first_single + std::ssize(singles);
    const Contest::Entry& best =
        singles.empty() ? all
                        : *std::ranges::min_element(first_single, first_rival, {}, &Contest::Entry::seconds);
    Json figures{{"job", name},
                 {"size", job.size()},
                 {"seconds", all.seconds()},
                 {"speedup_over_best_single", best.seconds() / all.seconds()},
                 {"balance", Contest::median(all.balances)},
                 {"best_single", singles.empty() ? runtime.devices().front().name : best.name},
                 {"best_single_seconds", best.seconds()},
                 {"runs", all.times.size()},
                 {"devices", devices},
                 {"host_cores", all.processor_time / all.wall_time},
                 {"host_bytes", host_bytes},
                 {"data_bytes", job.data_bytes()}};
    for (auto rival = first_rival; rival != contest.entries().end(); ++rival)
        add_rival_figures(*rival, all, figures);
    job.conclude(contest, request, figures);
    return figures;
}

}  // namespace chorus::bench
