#include "trace/event_writer.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>
#include <cmath>

namespace chorus::trace {
namespace {

constexpr std::size_t longest_text = 2000;
constexpr unsigned tracks_per_device = 3;

std::string_view name_of(Activity activity) {
    return activity_names[static_cast<std::size_t>(activity)];
}

unsigned device_track(std::uint32_t device, Activity activity) {
    const Activity queue = activity == Activity::memory ? Activity::compute : activity;
    return 1 + device * tracks_per_device + static_cast<unsigned>(queue);
}

}  // namespace

std::string quoted(std::string_view text) {
    return nlohmann::json(text.substr(0, longest_text))
        .dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

EventWriter::EventWriter(unsigned pid, const RuntimeFacts& facts)
    : pid_(pid), clock_offset_(facts.membership.clock_offset) {
    add_metadata("process_name", 0, "\"name\":" + trace::quoted(facts.program));
    std::string settings =
        fmt::format(R"("simulated":{},"fixed_shares":{},"cached":{},"overlap":{},"never_splits":{})",
                    facts.simulated, facts.fixed_shares, facts.cached, facts.overlap, facts.never_splits);
    if (facts.membership.cluster != 0)
        settings +=
            fmt::format(R"(,"cluster":{},"rank":{})", facts.membership.cluster, facts.membership.rank);
    add_metadata("chorus_runtime", 0, settings);
    for (std::uint32_t index = 0; index < facts.devices.size(); ++index) {
        const DeviceFacts& device = facts.devices[index];
        add_metadata("chorus_device", device_track(index, Activity::upload),
                     fmt::format(R"("name":{},"model":{},"nominal_speed":{:.6g},"upload_rate":{:.0f},)"
                                 R"("download_rate":{:.0f},"overlaps":{})",
                                 trace::quoted(device.name), device.model, device.nominal_speed,
                                 device.upload_rate, device.download_rate, device.overlaps));
        for (const Activity queue : {Activity::upload, Activity::compute, Activity::download})
            name_track(next_tid_++,
                       trace::quoted(fmt::format("{}: {} {}", index, device.name, name_of(queue))));
    }
}

void EventWriter::add_metadata(std::string_view name, unsigned tid, std::string_view arguments) {
    text_ += fmt::format(
        ",\n"
        R"({{"ph":"M","pid":{},"tid":{},"name":"{}","args":{{{}}}}})",
        pid_, tid, name, arguments);
}

void EventWriter::name_track(unsigned tid, std::string_view quoted_name) {
    add_metadata("thread_name", tid, fmt::format("\"name\":{}", quoted_name));
    add_metadata("thread_sort_index", tid, fmt::format("\"sort_index\":{}", tid));
}

void EventWriter::add(std::size_t number, const KernelFacts& kernel) {
    add_metadata(
        "chorus_kernel", 0,
        fmt::format(R"("kernel":{},"name":{},"strategy":{},"reason":{})", number, trace::quoted(kernel.name),
                    trace::quoted(kernel.strategy), trace::quoted(kernel.reason)));
}

unsigned EventWriter::host_track(const Record& record, Nanoseconds start, Nanoseconds end) {
    const bool is_stage = record.activity == Activity::stage;
    std::vector<Row>& rows = host_rows_[{record.activity, is_stage ? record.label : nullptr}];
    auto row = std::ranges::find_if(rows, [&](const Row& taken) { return taken.free_at <= start; });
    if (row == rows.end()) {
        row = rows.insert(row, {next_tid_++, 0});
        name_track(row->tid,
                   is_stage ? record.label->quoted : fmt::format("\"host {}\"", name_of(record.activity)));
    }
    row->free_at = end;
    return row->tid;
}

// With short kernels there is an event every few microseconds, which leaves no time for a format string.
void EventWriter::put(std::string_view prefix, std::uint64_t number) {
    std::array<char, 20> digits{};
    text_.append(prefix).append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
}

void EventWriter::put_microseconds(std::string_view prefix, Nanoseconds time) {
    const auto count = static_cast<std::uint64_t>(time);
    put(prefix, count / 1000);
    put("", 1000 + count % 1000);
    text_[text_.size() - 4] = '.';
}

void EventWriter::add(const Record& record) {
    const Nanoseconds start = std::llround(std::max(record.span.start + clock_offset_, 0.0) * 1e9);
    const Nanoseconds end =
        std::max<Nanoseconds>(start, std::llround((record.span.end + clock_offset_) * 1e9));
    const unsigned tid = is_on_device(record.activity) ? device_track(record.device, record.activity)
                                                       : host_track(record, start, end);
    text_ += ",\n";
    if (record.is_under_way)
        text_ += fmt::format(R"({{"ph":"M","pid":{},"name":"chorus_under_way","args":)", pid_);
    put(R"({"ph":"X","pid":)", pid_);
    put(",\"tid\":", tid);
    put_microseconds(",\"ts\":", start);
    put_microseconds(",\"dur\":", end - start);
    text_.append(R"(,"cat":")").append(name_of(record.activity)).append(R"(","name":)");
    text_.append(record.label->quoted);
    if (record.end > record.begin) add_arguments(record);
    text_ += record.is_under_way ? "}}" : "}";
}

void EventWriter::add_arguments(const Record& record) {
    if (record.activity == Activity::stage) {
        put(R"(,"args":{"frame":)", record.begin);
    } else {
        put(R"(,"args":{"range":[)", record.begin);
        put(",", record.end);
        put(record.activity == Activity::compute ? "],\"items\":" : "],\"bytes\":", record.amount);
    }
    if (record.buffer) put(",\"buffer\":", *record.buffer);
    if (record.activity == Activity::compute) {
        put(",\"dimension\":", record.dimension);
        put(",\"kernel\":", record.label->kernel);
        text_.append(R"(,"placed":")").append(placing_names[static_cast<std::size_t>(record.placing)]) += '"';
        if (record.is_first) text_ += ",\"first\":true";
    }
    if (is_on_device(record.activity) && !record.stamps) text_ += ",\"estimated\":true";
    text_ += '}';
}

}  // namespace chorus::trace
