/// Works out from a trace where a run's time went. Ideal scaling is every device computing all the time at
/// its observed speed. Each idle moment of a device is charged to one cause, weighted by the device's
/// `power`, so that the ideal time and the losses add up to the elapsed time.
#pragma once

#include "trace/trace.hpp"

#include <limits>

namespace chorus::trace {

/// What keeps a device from computing.
enum class Cause : std::uint8_t {
    link,
    host_copies,
    program,
    imbalance,
    whole_launches,
    builds,
    latency,
    network
};
inline constexpr std::array<std::string_view, 8> cause_names{
    "link",    "host copies", "the program's own work", "imbalance", "whole launches", "builds",
    "latency", "network"};

struct Traffic {
    Bytes bytes = 0;
    Seconds seconds = 0;
    std::uint64_t copies = 0;

    double rate() const { return seconds > 0 ? real(bytes) / seconds : 0; }
};

struct DeviceUse {
    Seconds busy = 0;
    std::uint64_t items = 0;
    Traffic up;
    Traffic down;
    double power = 0;         ///< Its fraction of the combined speed of all devices.
    bool is_guessed = false;  ///< It ran no kernel that others ran too, so its power is the nominal one.
    Seconds lost_to_imbalance = 0;
};

struct KernelUse {
    std::uint64_t launches = 0;
    std::uint64_t whole_launches = 0;
    std::uint64_t split_launches = 0;
    std::uint64_t items = 0;
    Seconds seconds = 0;  ///< Of all devices together.
    Seconds whole_seconds = 0;
};

struct Diagnosis {
    std::vector<Span> covered;  ///< The time that is diagnosed, as sorted disjoint spans.
    Seconds elapsed = 0;
    Seconds ideal = 0;
    double estimated = 0;  ///< The fraction of the kernels' time that has no timestamps.
    std::array<Seconds, cause_names.size()> losses{};
    std::vector<DeviceUse> devices;
    std::vector<KernelUse> kernels;

    Seconds loss(Cause cause) const { return losses[static_cast<std::size_t>(cause)]; }
    /// The largest loss first.
    std::vector<Cause> ranking() const;
    /// How much of the span is covered.
    Seconds overlap(Span span) const;
};

inline constexpr Span all_time{0, std::numeric_limits<Seconds>::infinity()};

Diagnosis diagnose(const Run& run, Span part = all_time);

}  // namespace chorus::trace
