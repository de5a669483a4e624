#include "page.hpp"

#include "trace/advice.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

namespace chorus::command_line {
namespace {

using namespace trace;
using PageJson = nlohmann::json;

// Beyond these, a browser takes many seconds to open the page.
constexpr std::size_t most_events = 1'000'000;
constexpr std::size_t most_tracks = 600;

constexpr std::string_view page_template =
#include "page.html.inc"
    ;
constexpr std::string_view page_style =
#include "page.css.inc"
    ;
constexpr std::string_view page_script =
#include "words.js.inc"
//
#include "track.js.inc"
//
#include "timeline.js.inc"
//
#include "summary.js.inc"
    ;

std::int64_t nanoseconds(Seconds time) {
    return std::llround(time * 1e9);
}

/// JavaScript's numbers would round a larger one.
PageJson exactly(std::uint64_t number) {
    return number < (1ULL << 53U) ? PageJson(number) : PageJson(std::to_string(number));
}

/// The events are flat, in the order of `Track.fields` in the script.
void add_tracks(const Run& run, Span part, std::size_t room, PageJson& data) {
    std::vector<PageJson::array_t> events(run.tracks.size());
    std::size_t count = 0;
    Span shown{std::max(part.start, run.events.front().span.start), 0};
    for (const Event& event : run.events) {
        if (event.span.end < part.start || event.span.start > part.end) continue;
        if (++count > room) {
            data["note"] =
                data["note"].get<std::string>() +
                fmt::format("The timeline has the first {} events. --from shows later ones. ", room);
            break;
        }
        shown.end = std::max(shown.end, std::min(event.span.end, part.end));
        const std::int64_t start = nanoseconds(event.span.start);
        events[event.track].insert(
            events[event.track].end(),
            {start, nanoseconds(event.span.end) - start, event.name, event.activity, exactly(event.begin),
             exactly(event.end), exactly(event.amount), event.placing, event.is_estimated ? 1 : 0});
    }
    data["start"] = nanoseconds(shown.start);
    data["end"] = nanoseconds(shown.end);

    PageJson& tracks = data["tracks"] = PageJson::array();
    for (std::size_t index = 0; index < events.size(); ++index) {
        const Track& track = run.tracks[index];
        if (events[index].empty()) continue;
        if (tracks.size() == most_tracks) {
            data["note"] = data["note"].get<std::string>() + fmt::format("It shows {} tracks.", most_tracks);
            break;
        }
        tracks.push_back(
            {{"name", run.ranks > 1 ? fmt::format("rank {}, {}", track.rank, track.name) : track.name},
             {"device", track.device == Event::none ? PageJson() : PageJson(track.device)}});
        tracks.back()["events"] = std::move(events[index]);
    }
}

PageJson devices_of(const Run& run, const Diagnosis& diagnosis) {
    const auto traffic = [](const Traffic& moved, double measured) {
        return PageJson{{"count", moved.bytes}, {"achieved", moved.rate()}, {"measured", measured}};
    };
    PageJson devices = PageJson::array();
    for (std::size_t index = 0; index < diagnosis.devices.size(); ++index) {
        const DeviceUse& use = diagnosis.devices[index];
        const DeviceFacts& facts = run.facts.devices[index];
        devices.push_back({{"name", facts.name},
                           {"busy", nanoseconds(use.busy)},
                           {"items", use.items},
                           {"power", use.power},
                           {"guessed", use.is_guessed},
                           {"up", traffic(use.up, facts.upload_rate)},
                           {"down", traffic(use.down, facts.download_rate)}});
    }
    return devices;
}

PageJson kernels_of(const Run& run, const Diagnosis& diagnosis) {
    PageJson::array_t kernels;
    for (std::size_t index = 0; index < run.kernels.size(); ++index) {
        const KernelUse& use = diagnosis.kernels[index];
        if (use.launches == 0 && use.items == 0) continue;
        kernels.push_back({{"name", run.kernels[index].name},
                           {"strategy", run.kernels[index].strategy},
                           {"reason", run.kernels[index].reason},
                           {"time", nanoseconds(use.seconds)},
                           {"launches", use.launches},
                           {"split", use.split_launches},
                           {"whole", use.whole_launches}});
    }
    std::ranges::stable_sort(kernels, std::greater(),
                             [](const PageJson& kernel) { return kernel.at("time").get<double>(); });
    return kernels;
}

PageJson summary_of(const Trace& trace, const Run& run, const Diagnosis& diagnosis) {
    PageJson data{{"title", headline(run, diagnosis)},
                  {"note", trace.is_cut_off ? "The trace is cut off. " : ""},
                  {"elapsed", nanoseconds(diagnosis.elapsed)},
                  {"ideal", nanoseconds(diagnosis.ideal)},
                  {"covered", PageJson::array()},
                  {"devices", devices_of(run, diagnosis)},
                  {"kernels", kernels_of(run, diagnosis)}};
    for (const Span span : diagnosis.covered)
        data["covered"].push_back({nanoseconds(span.start), nanoseconds(span.end)});
    for (const Cause cause : diagnosis.ranking())
        data["losses"].push_back({{"name", cause_names[static_cast<std::size_t>(cause)]},
                                  {"time", nanoseconds(diagnosis.loss(cause))}});
    for (const Advice& advice : advise(trace, run, diagnosis))
        data["advice"].push_back({{"heading", advice.heading}, {"text", advice.text}});
    return data;
}

/// With no `<` in it, no name can end the element that holds it.
std::string inert(const PageJson& data) {
    std::string text;
    for (const char c : data.dump(-1, ' ', false, PageJson::error_handler_t::replace))
        c == '<' ? text += "\\u003c" : text += c;
    return text;
}

}  // namespace

std::string make_page(const Trace& trace, std::span<const DiagnosedRun> runs, Span part) {
    PageJson data{{"names", trace.names}, {"activities", activity_names}, {"placings", placing_names}};
    for (const auto& [run, diagnosis] : runs) {
        data["runs"].push_back(summary_of(trace, *run, diagnosis));
        add_tracks(*run, part, most_events / runs.size(), data["runs"].back());
    }
    // From the back, so that nothing that was put in is searched.
    std::string page(page_template);
    const auto fill = [&](std::string_view mark, std::string_view text) {
        page.replace(page_template.find(mark), mark.size(), text);
    };
    fill("$SCRIPT", page_script);
    fill("$DATA", inert(data));
    fill("$STYLE", page_style);
    return page;
}

}  // namespace chorus::command_line
