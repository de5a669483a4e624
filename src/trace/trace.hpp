/// A trace file read back into memory, for diagnosis and display.
#pragma once

#include "trace/record.hpp"

#include <filesystem>

namespace chorus::trace {

struct Event {
    static constexpr std::uint32_t none = UINT32_MAX;

    Span span;  ///< From the start of the trace.
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
    std::uint64_t amount = 0;
    std::uint32_t name = 0;  ///< In the trace's `names`.
    std::uint32_t track = 0;
    std::uint32_t kernel = none;
    std::uint32_t buffer = none;
    Activity activity = Activity::program;
    Placing placing = Placing::whole;
    std::uint8_t dimension = 0;
    bool is_first = false;
    bool is_estimated = false;
};

struct Track {
    std::string name;
    std::uint32_t device = Event::none;
    std::uint32_t rank = 0;
};

/// What one runtime did, or one on each rank of a cluster.
struct Run {
    RuntimeFacts facts;
    std::vector<std::uint32_t> device_ranks;
    std::uint32_t ranks = 1;
    std::vector<Track> tracks;
    std::vector<KernelFacts> kernels;
    std::vector<Event> events;  ///< By start.
};

struct Trace {
    std::vector<std::string> names;
    std::vector<Run> runs;  ///< Each has at least one event.
    bool is_cut_off = false;
};

/// Throws, naming the file, if it is not a Chorus trace. A truncated trace yields the events that it has.
Trace read_trace(const std::filesystem::path& file);

}  // namespace chorus::trace
