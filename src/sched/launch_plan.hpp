/// Carries one launch from its placement to its end: cuts the shares into chunks, passes them to the planner,
/// and learns from their timings. Time comes in as an argument, so that it can be simulated.
#pragma once

#include "memory/planner.hpp"
#include "memory/private_copies.hpp"
#include "sched/balancer.hpp"
#include "sched/chunk_scheduler.hpp"
#include "sched/share_fit.hpp"

#include <chorus/launch.hpp>

#include <absl/functional/function_ref.h>
#include <optional>
#include <vector>

namespace chorus {

class LaunchPlan {
public:
    /// One device's share, and how its chunks have gone so far.
    struct Share : ShareFit {
        DeviceId device = 0;
        SliceRange owned;

        bool lacks_bytes = false;  ///< Some bytes may have to cross a link before it can run.
        bool pipelined = false;
        bool borders_first = false;
        bool borders_last = false;
        SliceRange interior{};  ///< With `borders_last`: the slices between the borders.
        Ticket last_run{};

        unsigned in_flight = 0;
        std::uint64_t items = 0;
        unsigned timed_chunks = 0;
        double timed_items = 0;
        Seconds compute = 0;
        Seconds finished_at = 0;
    };

    /// `placement` is what the balancer has just given for this launch. `finished` has the slices that ran
    /// before a failure, in order. They are left out.
    LaunchPlan(Planner& planner, Balancer& balancer, KernelProfile& profile, const LaunchView& launch,
               std::shared_ptr<const Placement> placement, Seconds now,
               std::vector<SliceRange> finished = {});

    const Placement& placement() const { return *placement_; }
    std::span<const Share> shares() const { return shares_; }

    /// A split whose footprint has private copies needs them before `assign`. They go by share, and must
    /// outlive it.
    void use_private_copies(PrivateCopies& copies) { private_ = &copies; }

    /// The buffers that this device runs on, by slot.
    std::span<const BufferId> buffers(DeviceId device) const;

    /// Whether the launch's kernels are timed. Launches so short that timing would slow them rarely are.
    bool timed() const { return timed_ || adaptive_ || cut_by_time_; }

    /// A card's compute units fall idle one by one as a kernel ends. So where a share is cut for balance or
    /// for time, each chunk starts before the last has ended, if the device can do that.
    bool chunks_overlap(DeviceId device) const;

    /// Whether these slices are a border that may run as soon as its halo has come, beside the interior.
    bool runs_beside_interior(DeviceId device, SliceRange slices) const;

    /// Whether other devices, or the chunk scheduler, wait for this chunk's kernel to end.
    bool urgent(std::uint32_t chunk) const;

    /// Plans every chunk that a device can take now. Planning a split takes long enough to leave devices
    /// idle, so it calls `start_planned` after each chunk.
    void assign(Seconds now, absl::FunctionRef<void()> start_planned);
    bool open() const { return scheduler_.open(); }
    std::size_t chunk_count() const { return chunks_.size(); }

    /// Sends these bytes back to the host chunk by chunk, because someone is waiting for them.
    void write_back(Slot slot, ByteRange range);

    Seconds expected_compute(DeviceId device, SliceRange slices) const;
    void chunk_finished(std::uint32_t chunk, std::optional<Seconds> compute, Seconds now);

    /// Learns from the launch, and fills in the report's time and balance.
    void finish(Seconds now, LaunchReport& report);

private:
    struct AssignedChunk {
        std::size_t share;
        SliceRange slices;
    };

    ChunkScheduler make_scheduler();
    bool waits_for_measurement(const Share& share) const;
    void learn_rate(const Share& share);
    Seconds cost_of_a_cut(DeviceId id) const;
    bool may_adapt() const;
    bool worth_adapting() const;
    std::optional<bool> went_as_expected() const;
    bool needs_time_bound(const Share& share, std::optional<Seconds> per_slice, std::uint64_t busy) const;
    void configure_static_chunks(Share& share, ChunkScheduler::WorkerConfig& config, Seconds compute) const;
    std::shared_ptr<const ChunkFootprint> footprint_of(SliceRange slices) const;
    bool lacks_bytes(DeviceId device, SliceRange slices) const;
    bool predicts_halos(const DeviceTraits& device) const;
    void defer_borders(const Share& share, ChunkScheduler::WorkerConfig& config, Seconds compute) const;
    ChunkScheduler::WorkerConfig make_config(Share& share);

    bool may_stream_by_choice() const;

    std::uint64_t slices_per_chunk(const Share& share) const;
    double counted_items(DeviceId device, SliceRange slices) const;

    bool skip_finished(std::size_t index, SliceRange& slices);
    PlannedChunk take(std::size_t index, SliceRange slices, Seconds now);
    void send_halos_to_host();
    void plan_replicas();
    void send_results_back(const PlannedChunk& chunk);
    void send_halo_ahead(SliceRange slices, const Share& share);

    Planner& planner_;
    Balancer& balancer_;
    KernelProfile& profile_;
    LaunchView launch_;
    std::shared_ptr<const Placement> placement_;
    std::vector<SliceRange> finished_;
    Seconds started_;
    bool timed_;
    bool adaptive_ = false;
    bool cut_by_time_ = false;
    bool owes_replicas_ = false;

    // Staging threads take a CPU device's cores for milliseconds at a time, so its timings say nothing then.
    // To measure it, the cards wait until it has finished a few chunks.
    bool staging_takes_cores_ = false;
    unsigned quiet_chunks_ = 0;
    bool together_;  ///< Each device has one chunk, and all are planned in one call.
    SmallVector<Share, 2> shares_;
    SmallVector<ByteRange> wanted_;  ///< By slot: what the host will read.
    SmallVector<AssignedChunk> chunks_;
    ChunkScheduler scheduler_;
    PrivateCopies* private_ = nullptr;
};

}  // namespace chorus
