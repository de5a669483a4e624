#pragma once

#include "analysis/inference.hpp"
#include "providers/command.hpp"
#include "sched/balancer.hpp"
#include "trace/record.hpp"

#include <chorus/kernel.hpp>

#include <deque>
#include <memory>
#include <string>
#include <vector>
#include "engine/task.hpp"

namespace chorus {

struct ThrottledProfile : KernelProfile, Throttle {
    using KernelProfile::KernelProfile;
};

/// Is set under the engine's lock. A copy starts empty, since it is made without that lock and then changed.
struct CachedLabel {
    CachedLabel() = default;
    CachedLabel(const CachedLabel& /*other*/) {}
    CachedLabel& operator=(const CachedLabel&) = delete;

    const trace::Label* value = nullptr;
};

/// All about a launch that stays the same when it is repeated with other buffers and values.
struct LaunchSpec {
    std::string name;
    std::shared_ptr<ThrottledProfile> profile;
    std::shared_ptr<const LaunchFootprint> footprint;
    std::vector<DeviceId> eligible;                      ///< Each can hold any one slice, or all if `whole`.
    std::vector<std::shared_ptr<DeviceKernel>> kernels;  ///< By device.
    Bytes alignment = 1;
    bool whole = false;     ///< It runs in one chunk, on windows that start where the buffers do.
    bool stateful = false;  ///< It has effects that no footprint shows, so it always runs on the same device.
    Strategy strategy = Strategy::disjoint;
    std::string reason;   ///< Why it is not `disjoint`.
    std::string mistake;  ///< What the source shows to be wrong with it. It is also among the notes.
    std::vector<std::string> notes;
    std::vector<std::string> slot_names;  ///< The first argument of each, in words.

    // For a trace.
    std::vector<std::string> parameter_names;  ///< By slot.
    mutable CachedLabel label;

    /// What would keep a launch on one device.
    std::string why_whole() const;

    bool operator==(const LaunchSpec& other) const {
        return *footprint == *other.footprint &&
               std::tie(profile, eligible, kernels, whole, strategy, notes) ==
                   std::tie(other.profile, other.eligible, other.kernels, other.whole, other.strategy,
                            other.notes);
    }
};

struct LaunchRequest {
    std::shared_ptr<const LaunchSpec> spec{};
    SmallVector<BufferId> buffers{};  ///< By slot.
    Operands operands{};
    std::vector<std::shared_ptr<const detail::Combiner>>
        combiners{};  ///< By slot; empty if none accumulates.

    std::optional<SliceRange> only{};  ///< Of a launch in one chunk, only these slices run. It is for checks.

    std::optional<DeviceId> device{};  ///< One of the eligible, which is to run all of it.

    /// It is not over until what it writes in slot 0 is on the host, so a failure on the way has it run
    /// again.
    bool delivers_first_slot = false;
    bool profiled = false;  ///< Its time on each device is measured, not estimated.

    /// The first argument that names each slot.
    SmallVector<std::size_t> first_arguments() const;

    LaunchView view() const { return {spec->footprint.get(), buffers, spec->alignment, spec->whole}; }
};

}  // namespace chorus
