/// The records that a runtime makes for a trace, and the names that the trace file has for them.
#pragma once

#include "base/clock.hpp"
#include "base/units.hpp"

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace chorus::trace {

inline constexpr unsigned format_version = 1;
inline constexpr Bytes largest_trace = gibibyte;
inline constexpr std::string_view unnamed_buffer = "a buffer";

enum class Activity : std::uint8_t {
    // On a device.
    upload,
    compute,
    download,
    memory,  ///< A fill or a copy within the device.
    // On the host.
    staging,
    merging,
    build,    ///< Also other one-time costs: opening devices, pinning memory.
    stage,    ///< A stream's source, sink or host stage.
    program,  ///< Chorus has been given nothing to do.
    network,  ///< Bytes on their way between ranks, or a wait for them.
    focus,    ///< Where a trace has these, the time outside them is not diagnosed.
};

/// The `cat` of an event, by activity.
inline constexpr std::array<std::string_view, 11> activity_names{"upload",  "compute", "download", "memory",
                                                                 "staging", "merging", "build",    "stage",
                                                                 "program", "network", "focus"};

constexpr bool is_on_device(Activity activity) {
    return activity <= Activity::memory;
}

/// How the launch that a chunk belongs to was placed on the devices.
enum class Placing : std::uint8_t {
    split,
    whole,
    assigned,  ///< Whole, as one of many frames or batches that the devices take in turn.
};

inline constexpr std::array<std::string_view, 3> placing_names{"split", "whole", "dealt"};

struct DeviceFacts {
    std::string name;
    unsigned model = 0;  ///< Identifies the device class.
    double nominal_speed = 1;
    double upload_rate = 0;  ///< Bytes per second, as measured when it was opened.
    double download_rate = 0;
    bool overlaps = false;
};

/// A runtime's place in a cluster.
struct Membership {
    unsigned cluster = 0;  ///< The `pid` of rank 0, or 0 outside a cluster.
    unsigned rank = 0;
    Seconds clock_offset = 0;  ///< From this machine's clock to the first rank's.
};

struct RuntimeFacts {
    std::string program{};
    std::vector<DeviceFacts> devices{};
    bool simulated = false;
    bool fixed_shares = false;
    bool cached = true;
    bool overlap = true;
    bool never_splits = false;
    Membership membership{};
};

/// Describes the launches of one kernel that have the same strategy and reason.
struct KernelFacts {
    std::string name;
    std::string strategy;
    std::string reason;  ///< Why any of them stays whole.

    auto operator<=>(const KernelFacts&) const = default;
};

/// A name that many records share. Their recorder owns it.
struct Label {
    std::string quoted;  ///< As a JSON string.
    std::size_t kernel = 0;
};

struct Record {
    Activity activity;
    const Label* label = nullptr;

    /// On the host's clock. For a device's command: from its submission until the host learns of its end.
    Span span{};
    std::optional<Span> stamps{};  ///< On the device's own clock.
    Seconds expected = 0;

    std::uint32_t device = 0;
    std::uint64_t begin = 0;  ///< Of bytes, of global ids along `dimension`, or of frames.
    std::uint64_t end = 0;
    std::uint64_t amount = 0;  ///< Bytes or work-items.
    std::optional<std::uint32_t> buffer{};

    // Of a kernel.
    std::uint8_t dimension = 0;
    Placing placing = Placing::whole;
    bool is_first = false;      ///< Set on one chunk of each launch.
    bool is_under_way = false;  ///< A provisional record, in case the final one never comes.
    /// A driver may compile the kernel again when it first runs each variant.
    std::uint64_t variant = 0;
};

}  // namespace chorus::trace
