/// A kernel launch as the engine receives it: a spec that repeated launches share, plus
/// this launch's arguments.
#pragma once

#include "analysis/inference.hpp"
#include "engine/task.hpp"
#include "providers/command.hpp"
#include "providers/source.hpp"
#include "sched/balancer.hpp"
#include "trace/record.hpp"

#include <chorus/kernel.hpp>

#include <memory>
#include <string>
#include <vector>

namespace chorus {

class HelperKernels;
struct KernelStats;

struct ThrottledProfile : KernelProfile, Throttle {
    using KernelProfile::KernelProfile;
};

/// Set under the engine's lock. A copy starts empty, because specs are copied without that
/// lock, then changed.
struct SpecCache {
    SpecCache() = default;
    SpecCache(const SpecCache& /*other*/) {}
    SpecCache& operator=(const SpecCache&) = delete;

    const trace::Label* label = nullptr;
    KernelStats* stats = nullptr;
    std::shared_ptr<const ChunkFootprint> as_one_chunk;
};

/// The facts about a launch that stay the same when it is repeated with other buffers and values.
struct LaunchSpec {
    std::string name;
    std::shared_ptr<ThrottledProfile> profile;
    std::shared_ptr<const LaunchFootprint> footprint;
    OtherCuts cuts;
    std::vector<DeviceId> eligible;                      ///< Each can hold any one slice, or all if `whole`.
    std::vector<std::shared_ptr<DeviceKernel>> kernels;  ///< By device.
    Bytes alignment = 1;
    Storage storage;
    bool whole = false;  ///< The launch is one chunk, on windows with a base offset of 0.
    bool stateful =
        false;  ///< Some effects are in no footprint, so the first device runs all that have them.
    bool has_one_build = false;     ///< The program is built for one device only.
    bool is_provisional = false;    ///< The kernel runs as written, and has not been analysed yet.
    bool needs_analysis = false;    ///< It runs as written, on a buffer whose elements an `int` cannot count.
    bool may_print = false;         ///< As `Inference` has it.
    bool may_be_replayed = false;   ///< The kept answer of `runs_as_plain_calls`.
    bool is_deterministic = false;  ///< As `LaunchView` has it.
    bool is_helper = false;         ///< The kernel is Chorus's own.
    /// Whether an inspection would tighten the footprint, and whether no device can run the launch until it
    /// has.
    enum class Inspection : std::uint8_t { useless, useful, needed } inspection = Inspection::useless;
    std::shared_ptr<const HelperKernels> helpers;  ///< Null unless a split would use them.
    Strategy strategy = Strategy::disjoint;
    std::string reason;   ///< Why the strategy is not `disjoint`.
    std::string mistake;  ///< A bug that the analysis found in the call. It is also in `notes`.
    std::vector<std::string> notes;
    std::vector<std::string> slot_names;  ///< By slot: its first argument, in words.

    // For the trace and the report.
    std::vector<std::string> parameter_names;  ///< By slot.
    std::shared_ptr<const Source> source;
    std::string memory_note;  ///< Which buffers stay on the host, and why. It is also in `notes`.
    Bytes unmet_memory = 0;   ///< With that note: what a device would need to hold them.
    mutable SpecCache cached;

    /// The explanation to give if the launch runs on one device.
    std::string why_whole() const;

    /// Whether each share is a plain kernel call, which may share a command with others. It may wait for a
    /// compiler.
    bool runs_as_plain_calls() const;

    bool operator==(const LaunchSpec& other) const {
        return *footprint == *other.footprint && storage == other.storage && cuts == other.cuts &&
               std::tie(profile, eligible, kernels, whole, needs_analysis, may_print, inspection, strategy,
                        notes) == std::tie(other.profile, other.eligible, other.kernels, other.whole,
                                           other.needs_analysis, other.may_print, other.inspection,
                                           other.strategy, other.notes);
    }
};

struct LaunchRequest {
    std::shared_ptr<const LaunchSpec> spec{};
    SmallVector<BufferId> buffers{};  ///< By slot.
    Operands operands{};
    std::vector<std::shared_ptr<const detail::Combiner>> combiners{};  ///< By slot, or empty.

    std::optional<SliceRange> only{};  ///< For verification: the only slices that the one chunk runs.

    std::optional<DeviceId> device{};  ///< The eligible device that must run the whole launch.

    /// The launch includes the download of slot 0, so a failure during that download makes it run again.
    bool delivers_first_slot = false;
    bool is_counted = true;  ///< False for a launch that only repeats one of the program's.
    bool profiled = false;   ///< The time on each device is measured, not estimated.

    /// The first argument that names each slot.
    SmallVector<std::size_t> first_arguments() const;

    LaunchView view() const {
        return {spec->footprint.get(), buffers,        spec->alignment,       spec->whole,
                spec->has_one_build,   &spec->storage, spec->is_deterministic};
    }
};

}  // namespace chorus
