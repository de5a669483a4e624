/// Formats one runtime's records as JSON in the Trace Event format, which Perfetto and Chrome can show.
#pragma once

#include "trace/record.hpp"

#include <map>
#include <utility>

namespace chorus::trace {

/// `text` as a JSON string. Invalid UTF-8 is replaced, and a very long text is cut.
std::string quoted(std::string_view text);

class EventWriter {
public:
    EventWriter(unsigned pid, const RuntimeFacts& facts);

    void add(std::size_t number, const KernelFacts& kernel);
    /// The record's span must be final.
    void add(const Record& record);

    /// The output since the last call of `clear`.
    std::string_view text() const { return text_; }
    void clear() { text_.clear(); }

private:
    using Nanoseconds = std::int64_t;

    /// Viewers cannot show overlapping events on one track, so concurrent host work takes several rows.
    struct Row {
        unsigned tid;
        Nanoseconds free_at;
    };

    void add_metadata(std::string_view name, unsigned tid, std::string_view arguments);
    void name_track(unsigned tid, std::string_view quoted_name);
    unsigned host_track(const Record& record, Nanoseconds start, Nanoseconds end);
    void add_arguments(const Record& record);
    void put(std::string_view prefix, std::uint64_t number);
    void put_microseconds(std::string_view prefix, Nanoseconds time);

    const unsigned pid_;
    const Seconds clock_offset_;
    unsigned next_tid_ = 1;
    std::map<std::pair<Activity, const Label*>, std::vector<Row>> host_rows_;
    std::string text_;
};

}  // namespace chorus::trace
