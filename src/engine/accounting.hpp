/// Counts each finished launch for the report: for the whole run, and for any interval that is being
/// measured. Use it under the engine's lock.
#pragma once

#include "engine/run_stats.hpp"
#include "exec/executor.hpp"
#include "sched/balancer.hpp"
#include "sched/predictor.hpp"

#include <list>
#include <set>

namespace chorus {

/// Adds what a finished step moved or computed to the devices' totals.
void account(const StepGraph::Node& node, std::span<DeviceWork> work);

/// The bytes that a launch needs and no device has, which a single device would have to receive too.
Bytes bytes_only_on_host(const Planner& planner, const LaunchView& launch);

/// The time that the fastest eligible device would take for the kernel calls of all.
Seconds time_on_fastest(std::span<const DeviceWork> work, const Placement& placement,
                        std::span<const DeviceId> eligible);

class Accounting {
public:
    struct Settings {
        std::optional<std::string> folder{};  ///< As for `RunStats`.
        RunStats::Machine machine{};
    };

    /// What a launch has cost.
    struct Costs {
        Span time{};                   ///< From its first step to its last.
        Seconds elapsed = 0;           ///< The part of that time which no earlier launch has been charged.
        Seconds computed_alone = 0;    ///< Its kernel's time on the fastest device.
        Bytes fresh = 0;               ///< Bytes that it needed and only the host had.
        SmallVector<Bytes> traffic{};  ///< By slot, and then for all other buffers. Empty if there was none.

        void add(const Costs& other);
    };

    /// The launches between two calls of a program, with their places in time.
    struct Interval {
        static constexpr std::size_t most_listed = 20'000;

        struct Launch {
            const KernelStats* kernel;
            Span time;
            SmallVector<DeviceWork, 2> work;
        };

        RunStats stats;
        std::vector<DeviceWork> work_before;
        std::vector<Launch> launches{};
        std::set<std::shared_ptr<const LaunchSpec>> described{};
    };

    Accounting(std::span<const DeviceTraits> devices, std::vector<std::string> names,
               const Settings& settings);

    RunStats& run() { return run_; }

    /// The part of this time that has not been charged yet. It must end no earlier than any before it.
    Seconds charge(Span time);
    /// Call for each step that has succeeded.
    void step_finished(const StepGraph::Node& node, Seconds now);
    /// Fills in the times of a launch that has just ended. The busy times of one that is not timed may be
    /// corrected.
    void close(Costs& costs, std::span<DeviceWork> work, Seconds now, bool is_timed);
    /// Untimed work is taken to be as long as expected, unless the host's clock shows that it took far
    /// longer, as when an argument has raised a loop's count. Call after `close`.
    Seconds corrected(Seconds expected, const Costs& costs) const;
    void count(const LaunchRequest& request, std::span<const DeviceWork> work, const Costs& costs) noexcept;
    void count_refusal(const std::string& kernel, std::string_view cause) noexcept;
    void forget(BufferId id);

    Interval& begin_interval();
    /// The result holds the interval, and nothing else.
    std::list<Interval> end_interval(const Interval& interval);

private:
    void correct_estimate(std::span<DeviceWork> work, const Costs& costs);
    LaunchTotals totals_of(const LaunchRequest& request, std::span<const DeviceWork> work,
                           const Costs& costs);
    Seconds time_alone(std::span<const DeviceWork> work, const Costs& costs, Seconds elapsed) const;

    const std::span<const DeviceTraits> devices_;
    const std::vector<std::string> names_;
    RunStats run_;
    std::optional<Predictor> predictor_;
    std::list<Interval> intervals_;

    struct Charged {
        Span time;
        Seconds seconds;  ///< Less than the length of `time` if that has gaps.
    };
    static constexpr std::size_t most_charged = 256;
    SmallVector<Charged, most_charged> charged_;  ///< They are in order, and do not overlap.
    Seconds last_upload_ = 0;
};

}  // namespace chorus
