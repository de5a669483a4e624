/// The balancer places each launch. It finds the launch's loop, has the Aligner fit the launch to the loop's
/// data, and tells the loop what the launch costs, split or alone. The loop's choice then decides between
/// those.
#pragma once

#include "memory/chunk_footprint.hpp"
#include "sched/loop.hpp"
#include "sched/usage.hpp"

#include <chorus/options.hpp>

#include <list>

namespace chorus {

/// What the user has overridden, and what the host can do.
struct Policy {
    Split split = Split::automatic;
    std::vector<double> shares{};  ///< Empty: adapt.
    Bytes piece_size = 0;
    double pageable_rate = 10e9;  ///< Bytes per second through the staging threads.
    Seconds slice_time = Options().slice_time;
    Seconds deadline = 0;
    bool keep_host_copy = false;
    bool has_spare_core = true;    ///< Some core is free of CPU devices.
    bool is_reproducible = false;  ///< Each launch is cut by the shares alone, whatever has run before.
};

/// Where a launch runs.
struct Placement {
    std::shared_ptr<const LaunchFootprint> footprint;  ///< The cut that `partition` counts slices of.
    std::shared_ptr<ChunkFootprints> chunks;           ///< Of `footprint`. Null if the launch is confined.
    std::vector<DeviceId> eligible;
    std::shared_ptr<Loop> loop;
    std::shared_ptr<const Loop::Choice> choice;
    Partition partition;
    Workload workload;
    std::vector<Seconds> per_item;  ///< By device.
    StepCost cost;
    Seconds predicted = 0;
    bool fixed = false;    ///< No device may steal another's slices.
    bool probing = false;  ///< Some device's speed is not known.
    /// Nothing is known of the kernel, so it starts on one device. The others steal if it turns out to be
    /// long.
    bool is_lazy = false;
    /// Each device also computes the others' shares, which takes less time than receiving their results
    /// would.
    bool is_replicated = false;
    bool confined = false;        ///< The caller chose its device, and has other work to overlap it with.
    bool shares_devices = false;  ///< Another loop is running too.
};

/// The balancer's state for the launches of one kernel at about one size.
struct KernelProfile {
    explicit KernelProfile(std::size_t devices) : model(std::make_shared<KernelRecord>(devices)) {}

    /// A call as it recurs in a loop, with what has been decided for it.
    struct Site {
        std::shared_ptr<const LaunchFootprint> footprint;
        std::shared_ptr<const Loop::Choice> choice;
        std::vector<DeviceId> eligible;
        // The alignment, and what it was made for.
        Distributions distributions{};
        SmallVector<bool> rewritten{};
        Alignment alignment{};
        std::shared_ptr<const Placement> placement{};
        std::shared_ptr<ChunkFootprints> chunks{};  ///< They outlast a placement.
        std::uint64_t launches = 0;
        std::uint64_t repeats = 0;  ///< Launches that have reused `placement`.
    };

    std::shared_ptr<KernelRecord> model;
    std::list<Site> sites;  ///< The most recently used first.
    std::shared_ptr<const Placement> last;
    std::uint64_t last_position = 0;  ///< Of the last launch, in its loop.
    bool follows_itself = true;       ///< No other kernel of its loop ran between its last two launches.
    std::uint64_t launches = 0;
    std::uint64_t confined_launches = 0;  ///< Not counted in `launches`.
    std::uint64_t replayed = 0;           ///< Launches that have been replayed since the last that was timed.
    double merged_part = 1;               ///< As `LaunchView` has it, by what the latest merge has sent.
    std::uint64_t merged_at = 0;          ///< The value of `launches` at that merge.
};

class Balancer {
public:
    struct Launch {
        KernelProfile& profile;
        LaunchView view;
        const std::shared_ptr<const LaunchFootprint>& footprint;
        const OtherCuts& cuts;
        const std::vector<DeviceId>& eligible;

        bool may_split() const {
            return !view.from_buffer_start && footprint->shape.slices() > 1 && eligible.size() > 1;
        }
    };

    Balancer(const Planner& planner, Policy policy) : planner_(planner), policy_(std::move(policy)) {}

    const Policy& policy() const { return policy_; }
    Usage& usage() { return usage_; }

    /// A call that recurs with the same `footprint` object usually reuses its placement. Each call is paired
    /// with one of `finished` or `withdraw`.
    std::shared_ptr<const Placement> place(const Launch& launch);

    /// Places all of the launch on one device. That measures the device's rate, and changes no loop.
    std::shared_ptr<const Placement> confine(KernelProfile& profile,
                                             const std::shared_ptr<const LaunchFootprint>& footprint,
                                             const LaunchView& launch, DeviceId device) const;

    /// `was_shared` says that several devices took part.
    void finished(KernelProfile& profile, const Placement& placement, Seconds started, Seconds now,
                  bool was_shared);
    /// Call in place of `finished` for a launch whose time is not to be learned from.
    void withdraw(const Placement& placement);
    /// After a failure, no launch is in flight.
    void withdraw_all();

private:
    bool is_quicker_than_its_input(const Launch& launch, const Use& use) const;
    std::shared_ptr<Loop> find_loop(const Launch& launch, const SmallVector<bool>& rewritten);
    std::shared_ptr<Loop> make_loop(const Launch& launch) const;
    std::vector<Seconds> backlog(const LaunchView& launch, const Loop& own);
    void count_resident_bytes(const Launch& launch, Loop& loop);
    KernelProfile::Site& site_for(const Launch& launch, const std::shared_ptr<Loop>& loop,
                                  const SmallVector<bool>& rewritten);

    const Planner& planner_;
    Policy policy_;
    Usage usage_;
    Aligner aligner_;
    std::vector<Loop*> busy_loops_;
};

}  // namespace chorus
