#include "base/error.hpp"
#include "base/text.hpp"
#include "trace/trace.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstdio>
#include <map>
#include <memory>
#include <ranges>
#include <unordered_map>

namespace chorus::trace {
namespace {

using nlohmann::json;

constexpr int deepest_nesting = 32;
constexpr std::size_t most_devices = 65536;
constexpr double latest_microsecond = 1e18;
constexpr unsigned queues = 3;

template <std::size_t size>
std::optional<std::uint8_t> position_in(const std::array<std::string_view, size>& words, const json& word) {
    const auto found = std::ranges::find(words, word.get_ref<const std::string&>());
    if (found == words.end()) return std::nullopt;
    return static_cast<std::uint8_t>(found - words.begin());
}

std::uint64_t whole_number(const json& value) {
    if (!value.is_number_unsigned()) fail("a count is no whole number");
    return value;
}

double measure(const json& value) {
    const double number = value;
    if (number < 0 || number > latest_microsecond) fail("{} is no possible time or rate", number);
    return number;
}

/// Builds a Trace from one event at a time, so that the whole JSON tree is never in memory. Ignores whatever
/// a later version or another tool has added.
class Gatherer {
public:
    void add(const json& event) {
        const json& phase = event.value("ph", json());
        if (phase == "M") add_metadata(event, event.value("name", ""), event.value("args", json::object()));
        if (phase == "X") add_work(event);
    }

    Trace finish() {
        for (const auto& [track, event] : std::exchange(under_way_, {})) {
            add_work(event);
            trace_.is_cut_off = true;
        }
        name_early_copies();
        Seconds origin = latest_microsecond;
        std::erase_if(trace_.runs, [](const Run& run) { return run.events.empty(); });
        for (Run& run : trace_.runs) {
            std::ranges::stable_sort(run.events, {}, [](const Event& event) { return event.span.start; });
            origin = std::min(origin, run.events.front().span.start);
        }
        for (Run& run : trace_.runs) {
            for (Event& event : run.events) event.span = {event.span.start - origin, event.span.end - origin};
        }
        return std::move(trace_);
    }

private:
    /// What is known about one `pid` of the trace.
    struct Process {
        std::string name;
        std::optional<std::size_t> run;
        std::uint32_t rank = 0;
        std::map<std::uint64_t, std::uint32_t> devices;  ///< By `tid`, as are the tracks.
        std::map<std::uint64_t, std::uint32_t> tracks;
        std::map<std::uint64_t, std::uint32_t> kernels;
    };

    /// A buffer is named at its first launch, after its first copies. Gives those copies the later name.
    void name_early_copies() {
        for (Run& run : trace_.runs) {
            std::map<std::pair<std::uint32_t, std::uint32_t>, std::uint32_t> latest;
            for (Event& event : std::views::reverse(run.events)) {
                if (event.buffer == Event::none) continue;
                const std::pair buffer(run.tracks[event.track].rank, event.buffer);
                const std::uint32_t later = latest.try_emplace(buffer, event.name).first->second;
                if (trace_.names[event.name] == unnamed_buffer) event.name = later;
            }
        }
    }

    void begin_run(Process& process, const json& arguments) {
        process.run = trace_.runs.size();
        if (arguments.contains("cluster")) {
            process.run =
                clusters_.try_emplace(whole_number(arguments.at("cluster")), *process.run).first->second;
            if (whole_number(arguments.at("rank")) >= most_devices) fail("a rank is over {}", most_devices);
            process.rank = arguments.at("rank");
        }
        if (process.run == trace_.runs.size())
            trace_.runs.emplace_back().facts = {process.name,
                                                {},
                                                arguments.at("simulated"),
                                                arguments.at("fixed_shares"),
                                                arguments.at("cached"),
                                                arguments.at("overlap"),
                                                arguments.value("never_splits", false)};
        Run& run = trace_.runs[*process.run];
        run.ranks = std::max(run.ranks, process.rank + 1);
    }

    void add_metadata(const json& event, const std::string& kind, const json& arguments) {
        if (!event.value("pid", json()).is_number_unsigned()) return;
        Process& process = processes_[event.at("pid")];
        if (kind == "process_name") process.name = arguments.at("name");
        if (kind == "chorus_runtime" && !process.run) begin_run(process, arguments);
        if (!process.run) return;

        Run& run = trace_.runs[*process.run];
        if (kind == "chorus_device") {
            if (run.facts.devices.size() == most_devices) fail("it has over {} devices", most_devices);
            for (unsigned queue = 0; queue < queues; ++queue)
                process.devices[whole_number(event.at("tid")) + queue] = count_of(run.facts.devices);
            run.facts.devices.push_back(
                {arguments.at("name"), static_cast<unsigned>(whole_number(arguments.at("model"))),
                 measure(arguments.at("nominal_speed")), measure(arguments.at("upload_rate")),
                 measure(arguments.at("download_rate")), arguments.at("overlaps")});
            run.device_ranks.push_back(process.rank);
        } else if (kind == "thread_name") {
            const std::uint64_t tid = whole_number(event.at("tid"));
            const auto device = process.devices.find(tid);
            process.tracks[tid] = count_of(run.tracks);
            run.tracks.push_back({arguments.at("name"),
                                  device == process.devices.end() ? Event::none : device->second,
                                  process.rank});
        } else if (kind == "chorus_under_way") {
            under_way_[{*process.run, look_up(process.tracks, arguments.at("tid"), "track")}] = arguments;
        } else if (kind == "chorus_kernel") {
            const KernelFacts kernel{arguments.at("name"), arguments.at("strategy"), arguments.at("reason")};
            const auto [entry, is_new] = kernels_.try_emplace({*process.run, kernel}, count_of(run.kernels));
            if (is_new) run.kernels.push_back(kernel);
            process.kernels[whole_number(arguments.at("kernel"))] = entry->second;
        }
    }

    void add_work(const json& given) {
        const auto pid = given.find("pid");
        const auto known =
            pid != given.end() && pid->is_number_unsigned() ? processes_.find(*pid) : processes_.end();
        if (known == processes_.end() || !known->second.run) return;
        const auto activity = position_in(activity_names, given.at("cat"));
        if (!activity) return;
        const Process& process = known->second;
        Run& run = trace_.runs[*process.run];

        const Seconds start = measure(given.at("ts")) * microsecond;
        Event event{{start, start + measure(given.at("dur")) * microsecond}};
        event.activity = static_cast<Activity>(*activity);
        event.track = look_up(process.tracks, given.at("tid"), "track");
        if (is_on_device(event.activity) != (run.tracks[event.track].device != Event::none))
            fail("it is on the wrong kind of track");
        const auto [name, is_new] = names_.try_emplace(given.at("name"), count_of(trace_.names));
        if (is_new) trace_.names.push_back(name->first);
        event.name = name->second;
        if (event.activity == Activity::compute || given.contains("args"))
            read_arguments(process, given.at("args"), event);
        run.events.push_back(event);
        under_way_.erase({*process.run, event.track});
    }

    static void read_arguments(const Process& process, const json& arguments, Event& event) {
        if (event.activity == Activity::stage) {
            event.begin = whole_number(arguments.at("frame"));
            event.end = event.begin + 1;
            return;
        }
        if (!arguments.contains("range") && event.activity != Activity::compute) return;
        event.begin = whole_number(arguments.at("range").at(0));
        event.end = whole_number(arguments.at("range").at(1));
        event.amount = whole_number(arguments.at(event.activity == Activity::compute ? "items" : "bytes"));
        event.is_estimated = arguments.value("estimated", false);
        if (arguments.contains("buffer"))
            event.buffer = static_cast<std::uint32_t>(whole_number(arguments.at("buffer")));
        if (event.activity != Activity::compute) return;
        event.kernel = look_up(process.kernels, arguments.at("kernel"), "kernel");
        event.placing = static_cast<Placing>(position_in(placing_names, arguments.at("placed")).value_or(0));
        event.dimension = static_cast<std::uint8_t>(whole_number(arguments.at("dimension")) % 3);
        event.is_first = arguments.value("first", false);
    }

    static std::uint32_t look_up(const std::map<std::uint64_t, std::uint32_t>& table, const json& key,
                                 std::string_view what) {
        const auto found = table.find(whole_number(key));
        if (found == table.end()) fail("its {} was never described", what);
        return found->second;
    }

    template <class List>
    static std::uint32_t count_of(const List& list) {
        return static_cast<std::uint32_t>(list.size());
    }

    Trace trace_;
    std::map<std::uint64_t, Process> processes_;
    std::map<std::uint64_t, std::size_t> clusters_;
    std::map<std::pair<std::size_t, KernelFacts>, std::uint32_t> kernels_;
    std::unordered_map<std::string, std::uint32_t> names_;
    std::map<std::pair<std::size_t, std::uint32_t>, json> under_way_;  ///< By run and track.
};

std::string_view without_code(const json::exception& error) {
    const std::string_view text = error.what();
    return text.substr(text.find("] ") + 2, 200);
}

std::string_view why_not_json(std::FILE* input) {
    if (std::ftell(input) == 0) return "it is empty";
    std::array<char, 2> start{};
    const bool has_start =
        std::fseek(input, 0, SEEK_SET) == 0 && std::fread(start.data(), start.size(), 1, input) == 1;
    return has_start && is_utf16({start.data(), start.size()}) ? "it is in UTF-16. Save it as UTF-8"
                                                               : "it is not JSON";
}

class Parser {
public:
    Trace parse(std::FILE* input) {
        bool is_cut_off = false;
        try {
            std::ignore = json::parse(input, std::ref(*this));
        } catch (const json::exception& error) {
            is_cut_off = std::feof(input) != 0;
            if (!has_version_) fail("is no trace: {}", why_not_json(input));
            if (!is_cut_off) fail("is damaged: {}", without_code(error));
        }
        if (!has_version_) fail("is no trace of Chorus's. A run with --trace FILE writes one");
        try {
            Trace trace = gatherer_.finish();
            trace.is_cut_off = trace.is_cut_off || is_cut_off;
            return trace;
        } catch (const json::exception& error) {
            fail("is damaged: {}", without_code(error));
        }
    }

    /// The JSON parser's callback. False drops the value, so only the current event is kept in memory.
    bool operator()(int depth, json::parse_event_t step, json& value) {
        using Step = json::parse_event_t;
        constexpr int event_depth = 2;
        if (depth > deepest_nesting) fail("is no trace: it is nested over {} deep", deepest_nesting);
        if (step == Step::key && depth == 1) section_ = value;
        if (step == Step::key && depth == 2) field_ = value;
        if (step == Step::value && depth == 2 && section_ == "otherData" && field_ == "chorus_trace") {
            if (value != format_version)
                fail("is a trace of version {}, and this Chorus reads version {}", value.dump(),
                     format_version);
            has_version_ = true;
        }
        if (step == Step::object_end && depth == event_depth && section_ == "traceEvents") take(value);
        return depth > event_depth || step == Step::key || step == Step::object_start ||
               step == Step::array_start;
    }

private:
    void take(const json& event) {
        ++events_;
        try {
            gatherer_.add(event);
        } catch (const json::exception& error) {
            fail("is damaged at event {}: {}", events_, without_code(error));
        } catch (const Error& error) {
            fail("is damaged at event {}: {}", events_, error.what());
        }
    }

    Gatherer gatherer_;
    std::string section_;
    std::string field_;
    bool has_version_ = false;
    std::size_t events_ = 0;
};

}  // namespace

Trace read_trace(const std::filesystem::path& file) {
    std::error_code unknown;
    if (std::filesystem::is_directory(file, unknown)) fail("{} is a folder, not a trace", file.string());
    // An editor may have made the text longer.
    if (const Bytes size = std::filesystem::file_size(file, unknown); !unknown && size > 4 * largest_trace)
        fail("{} is over the limit of {}", file.string(), format_bytes(4 * largest_trace));
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> input(std::fopen(file.c_str(), "re"), std::fclose);
    if (!input) fail("cannot read {}: {}", file.string(), std::generic_category().message(errno));
    try {
        return Parser().parse(input.get());
    } catch (const Error& error) {
        fail("{} {}", file.string(), error.what());
    }
}

}  // namespace chorus::trace
