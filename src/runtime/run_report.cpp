#include "runtime/run_report.hpp"

#include "base/text.hpp"
#include "core/tuning.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

namespace chorus {
namespace {

constexpr std::string_view other_buffers = "(other buffers)";
constexpr std::array<std::string_view, loss_count> loss_keys{"unsplit", "imbalance", "transfers", "overhead"};
constexpr std::array<std::string_view, loss_count> loss_words{
    "launches that ran on one device", "devices that waited for each other", "transfers",
    "starting launches and waiting for them"};

/// A loop that would lose by a split stays on one device.
double predicted_gain(const LaunchTotals& totals) {
    return totals.predicted > 0 ? std::max(1.0, totals.computed_alone / totals.predicted) : 1;
}

}  // namespace

void RunReport::Kernel::add(const KernelStats& entry) {
    totals.add(entry.totals);
    for (const auto& [argument, bytes] : entry.traffic) {
        if (bytes > 0)
            traffic[argument.front() == '\0' ? std::string(other_buffers) : RunStats::text_of(argument)] +=
                bytes;
    }
    if (memory_note.empty()) memory_note = RunStats::text_of(entry.memory_note);
    if (entry.severity < severity) return;
    least_memory = std::max(entry.severity == severity ? least_memory : 0, entry.least_memory);
    severity = entry.severity;
    strategy = entry.strategy;
    program = RunStats::text_of(entry.program);
    why_whole = RunStats::text_of(entry.why_whole);
    why_costly = RunStats::text_of(entry.why_costly);
    source_line = RunStats::text_of(entry.source_line);
}

std::string RunReport::Kernel::reason() const {
    if (!stayed_whole()) return why_costly;
    if (why_costly.empty() || why_whole.find(why_costly) != std::string::npos) return why_whole;
    return fmt::format("{}, and {}", why_whole, why_costly);
}

std::string RunReport::Kernel::busiest_argument() const {
    return traffic.empty()
               ? ""
               : std::ranges::max_element(traffic, {}, [](const auto& entry) { return entry.second; })->first;
}

void RunReport::add(const RunStats::SharedStats& shared) {
    passed_verifications_ += shared.passed_verifications;
    failed_verifications_ += shared.failed_verifications;
    machine_ = {std::max(machine_.device_count, shared.machine.device_count),
                std::max(machine_.predicted_devices, shared.machine.predicted_devices),
                machine_.has_clones || shared.machine.has_clones};
    for (std::size_t position = 0; position < shared.machine.device_count; ++position) {
        const std::string name = RunStats::text_of(shared.device_names[position]);
        const auto known = std::ranges::find_if(devices_, [&](const SelectedDevice& device) {
            return device.name == name && device.position == position;
        });
        chorus::add(
            (known != devices_.end() ? *known : devices_.emplace_back(SelectedDevice{name, position})).work,
            shared.work[position]);
    }
    for (const KernelStats& entry : std::span(shared.kernels).first(shared.kernel_count)) {
        const std::string name = RunStats::text_of(entry.name);
        kernels_.try_emplace(name, Kernel{name}).first->second.add(entry);
    }
}

LaunchTotals RunReport::totals() const {
    LaunchTotals all;
    for (const auto& [name, kernel] : kernels_) all.add(kernel.totals);
    return all;
}

std::vector<RunReport::Kernel> RunReport::ranked() const {
    std::vector<Kernel> list;
    list.reserve(kernels_.size());
    for (const auto& [name, kernel] : kernels_) list.push_back(kernel);
    std::ranges::stable_sort(list, std::greater(), [&](const Kernel& kernel) {
        const LaunchTotals& own = kernel.totals;
        return std::pair(own.refused_launches, machine_.predicted_devices > 0 ? own.predicted
                                               : machine_.device_count > 1    ? own.all_lost()
                                                                              : own.elapsed);
    });
    return list;
}

std::optional<double> RunReport::gain() const {
    const LaunchTotals all = totals();
    if (machine_.has_clones || machine_.device_count < 2 || all.elapsed == 0) return std::nullopt;
    return all.alone / all.elapsed;
}

/// A step is what happens between two launches of the kernel that computes longest.
Bytes RunReport::predicted_bytes_per_step() const {
    const auto heaviest = std::ranges::max_element(
        kernels_, {}, [](const auto& entry) { return entry.second.totals.computed_alone; });
    return heaviest == kernels_.end()
               ? 0
               : totals().predicted_bytes / std::max<std::uint64_t>(1, heaviest->second.totals.launches);
}

/// Most kernels belong to a library, so this names only options.
std::string RunReport::advice_for(const Kernel& kernel) const {
    const LaunchTotals& own = kernel.totals;
    if (!kernel.memory_note.empty())
        return fmt::format(
            "It would run from a device's own memory if that held {}. Smaller inputs would do that too.",
            format_bytes(kernel.least_memory));
    // A kernel that was split only in trials already runs whole.
    if (2 * own.split_launches > own.launches && gain() && own.elapsed > tuning::outlier_factor * own.alone)
        return fmt::format("It was slower than on one device. Try --whole {}.", kernel.name);
    if (kernel.strategy > Strategy::reduce && !kernel.source_line.empty())
        return "No option changes that. --dump FOLDER writes its source and this launch, to show to its "
               "authors.";
    return {};
}

std::string RunReport::verdict() const {
    const LaunchTotals all = totals();
    if (all.launches == 0) return {};
    std::string text = fmt::format("chorus: the launches took {}", format_seconds(all.elapsed));
    if (const std::optional<double> times = gain()) {
        text += std::abs(*times - 1) < 2 * tuning::least_gain
                    ? ", about as long as on the best single device"
                    : fmt::format(", about {:.1f} times as {} as on the best single device",
                                  std::max(*times, 1 / *times), *times > 1 ? "fast" : "long");
    } else {
        text += machine_.device_count == 1 ? " on one device"
                                           : " on clones, which share a device and so show no gain";
    }
    text += '\n';
    if (machine_.predicted_devices > 0) {
        return text + fmt::format(
                          "  On {} such devices its kernels would run about {:.1f} times as fast, and each "
                          "would receive {} a step\n",
                          machine_.predicted_devices, predicted_gain(all),
                          format_bytes(predicted_bytes_per_step()));
    }
    if (machine_.device_count == 1) return text + "  --predict N says what N such devices would gain\n";

    const auto worst = static_cast<std::size_t>(std::ranges::max_element(all.lost) - all.lost.begin());
    if (all.lost[worst] < tuning::negligible_loss * all.elapsed) return text;
    const auto culprit = std::ranges::max_element(
        kernels_, {}, [&](const auto& entry) { return entry.second.totals.lost[worst]; });
    return text + fmt::format("  The largest loss is {} to {}, most of all in {}\n",
                              format_seconds(all.lost[worst]), loss_words[worst], printable(culprit->first));
}

std::string RunReport::describe(const Kernel& kernel) const {
    const LaunchTotals& own = kernel.totals;
    const std::string reason = printable(first_line(kernel.reason()));
    if (own.launches == 0 && own.refused_launches > 0)
        return fmt::format("  {}: {} refused: {}\n", kernel.name, own.refused_launches, reason);

    std::string text = fmt::format("  {}: {}, {} moved", kernel.name, format_seconds(own.elapsed),
                                   format_bytes(own.bytes_exchanged));
    if (kernel.traffic.size() > 1)
        text += fmt::format(" (most for {})", printable(kernel.busiest_argument()));
    if (own.refused_launches > 0) text += fmt::format(", {} refused", own.refused_launches);
    if (machine_.device_count > 1) {
        text += fmt::format(", {} of {} split", own.split_launches, own.launches);
        if (!kernel.stayed_whole()) text += fmt::format(" ({})", kernel.strategy_name());
        if (!reason.empty()) text += ", because " + reason;
    } else if (machine_.predicted_devices > 0) {
        text += fmt::format(", would gain {:.1f} times and receive {} a launch", predicted_gain(own),
                            format_bytes(own.predicted_bytes / own.launches));
        if (!kernel.why_costly.empty())
            text += fmt::format(" ({}), because {}", name_of(kernel.strategy),
                                printable(first_line(kernel.why_costly)));
    }
    text += '\n';
    const bool has_reason = machine_.device_count > 1 || machine_.predicted_devices > 0;
    if (has_reason && !kernel.source_line.empty())
        text += fmt::format("      {}\n", printable(kernel.source_line.substr(0, 100)));
    if (!kernel.memory_note.empty() && reason.find(kernel.memory_note) == std::string::npos)
        text += fmt::format("    Note: {}\n", printable(kernel.memory_note));
    return text;
}

std::string RunReport::summary() const {
    constexpr std::size_t most_listed = 8;
    if (devices_.empty()) return "chorus: the program opened no OpenCL device\n";
    const LaunchTotals all = totals();
    std::uint64_t items = 0;
    for (const SelectedDevice& device : devices_) items += device.work.work_items;

    std::string text =
        verdict() + fmt::format("chorus: {} of {} launches were split{}\n", all.split_launches, all.launches,
                                all.refused_launches > 0
                                    ? fmt::format(", and {} more were refused", all.refused_launches)
                                    : "");
    for (const auto& [name, position, work] : devices_) {
        text +=
            fmt::format("  {:3.0f}% of the work-items, {:.3f} s busy, {} in, {} out: {}\n",
                        100 * real(work.work_items) / real(std::max<std::uint64_t>(items, 1)),
                        work.busy_seconds, format_bytes(work.bytes_in), format_bytes(work.bytes_out), name);
    }
    const std::vector<Kernel> list = ranked();
    bool has_advised = false;
    for (const Kernel& kernel : std::span(list).first(std::min(list.size(), most_listed))) {
        text += describe(kernel);
        const std::string advice =
            has_advised || kernel.totals.elapsed < tuning::negligible_loss * all.elapsed ? ""
                                                                                         : advice_for(kernel);
        if (!advice.empty()) text += fmt::format("    {}\n", printable(advice));
        has_advised = has_advised || !advice.empty();
    }
    if (list.size() > most_listed) {
        LaunchTotals rest;
        for (const Kernel& kernel : std::span(list).subspan(most_listed)) rest.add(kernel.totals);
        text += fmt::format("  and {} more kernels with {} in all, which --report lists\n",
                            list.size() - most_listed, format_seconds(rest.elapsed));
    }
    if (passed_verifications_ > 0) text += fmt::format("  passed verifications: {}\n", passed_verifications_);
    if (failed_verifications_ > 0) text += fmt::format("  failed verifications: {}\n", failed_verifications_);
    return text;
}

nlohmann::ordered_json RunReport::as_json(const Kernel& kernel) const {
    const LaunchTotals& own = kernel.totals;
    nlohmann::ordered_json entry{{"name", kernel.name},
                                 {"program", kernel.program},
                                 {"launches", own.launches},
                                 {"split_launches", own.split_launches},
                                 {"strategy", kernel.strategy_name()},
                                 {"refused_launches", own.refused_launches},
                                 {"seconds", own.seconds},
                                 {"lost_seconds", own.all_lost()},
                                 {"bytes_exchanged", own.bytes_exchanged},
                                 {"bytes_by_argument", kernel.traffic},
                                 {"least_memory", kernel.least_memory}};
    if (kernel.stayed_whole() || !kernel.why_costly.empty()) entry["reason"] = kernel.reason();
    for (const auto& [key, text] : {std::pair("source_line", kernel.source_line),
                                    {"note", kernel.memory_note},
                                    {"advice", advice_for(kernel)}}) {
        if (!text.empty()) entry[key] = text;
    }
    if (machine_.predicted_devices > 0)
        entry["prediction"] = {
            {"gain", predicted_gain(own)},
            {"bytes_per_launch", own.predicted_bytes / std::max<std::uint64_t>(own.launches, 1)}};
    return entry;
}

nlohmann::ordered_json RunReport::as_json() const {
    const LaunchTotals all = totals();
    nlohmann::ordered_json report{{"version", 1}, {"seconds", all.elapsed}};
    if (const std::optional<double> times = gain()) report["gain"] = *times;
    for (std::size_t loss = 0; loss < loss_count; ++loss)
        report["lost_seconds"][std::string(loss_keys[loss])] = all.lost[loss];
    if (machine_.predicted_devices > 0)
        report["prediction"] = {{"devices", machine_.predicted_devices},
                                {"gain", predicted_gain(all)},
                                {"bytes_per_step", predicted_bytes_per_step()}};

    std::vector<Kernel> list = ranked();
    std::ranges::sort(list, [](const Kernel& a, const Kernel& b) {
        return std::tie(b.totals.launches, a.name) < std::tie(a.totals.launches, b.name);
    });
    report["kernels"] = nlohmann::ordered_json::array();
    for (const Kernel& kernel : list) report["kernels"].push_back(as_json(kernel));
    report["devices"] = nlohmann::ordered_json::array();
    for (const auto& [name, position, work] : devices_) {
        report["devices"].push_back({{"name", name},
                                     {"work_items", work.work_items},
                                     {"bytes_in", work.bytes_in},
                                     {"bytes_out", work.bytes_out},
                                     {"busy_seconds", work.busy_seconds}});
    }
    return report;
}

std::string RunReport::json() const {
    return as_json().dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + '\n';
}

}  // namespace chorus
