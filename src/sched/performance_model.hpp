/// What has been measured of one kernel's launches at about one size. It is kept between runs.
#pragma once

#include "core/traits.hpp"
#include "sched/backoff.hpp"
#include "sched/estimate.hpp"

#include <span>
#include <vector>

namespace chorus {

/// How the program tends to treat one buffer argument between launches, as fractions of its bytes.
struct HostTraffic {
    Estimate renewed{1};      ///< Written by the host.
    Estimate read_back{0.5};  ///< Read by the host, of what the kernel wrote.
};

struct PerformanceModel {
    struct Timing : Estimate {
        Seconds measured_at = 0;  ///< On the clock of `spent`.
    };

    /// How the loop that the kernel last ran in has turned out.
    struct LastLoop {
        std::uint64_t period =
            0;  ///< Launches in a step. 0 if the kernel has never been in a loop that recurred.
        bool is_split = false;
    };

    explicit PerformanceModel(std::size_t devices) : rates(devices), loop_times(devices + 1) {}

    std::vector<Timing> rates;  ///< By device: the kernel's own time for each work-item.
    /// The cost model cannot see shared buses or the host's own work. So the lead of a loop keeps the whole
    /// loop's real time for each of its own work-items: alone on each device class, and last when split.
    std::vector<Timing> loop_times;
    std::vector<HostTraffic> host_traffic;  ///< By use.
    Seconds spent = 0;
    int evenness = 0;  ///< Positive if all slices have lately cost about the same.
    LastLoop last_loop;
    Backoff speculation;

    bool is_measured() const { return std::ranges::any_of(rates, &Timing::is_known); }
    bool even() const { return evenness > 0; }

    /// Each device's time per item: its class's, or else a guess from another class by nominal speed.
    std::vector<Seconds> per_item(std::span<const DeviceTraits> devices) const;

    void learn_rate(DeviceId device, Seconds compute, double items);
    /// For a launch on one device. If that has become much faster, then the work is lighter or the machine
    /// less busy than when the idle devices were timed, perhaps in an earlier run. So their timings follow.
    void learn_rate_alone(DeviceId device, Seconds compute, double items);
    void learn_evenness(bool even);
};

}  // namespace chorus
