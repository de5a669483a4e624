#pragma once

#include "analysis/launch_footprint.hpp"
#include "core/tuning.hpp"
#include "memory/copy_region.hpp"
#include "memory/directory.hpp"
#include "memory/forecast.hpp"
#include "memory/mover.hpp"
#include "memory/residency.hpp"
#include "memory/schedule.hpp"

#include <deque>
#include <span>
#include <vector>

namespace chorus {

struct BufferRange {
    BufferId buffer;
    ByteRange range;
};

/// A launch, as far as memory is concerned.
struct LaunchView {
    const LaunchFootprint* footprint = nullptr;
    std::span<const BufferId> buffers;  ///< By slot.
    Bytes alignment = 1;                ///< What the kernel assumes of its buffers.
    bool from_buffer_start = false;     ///< The original kernel runs, so windows must start where buffers do.
};

/// Slices that one device runs in one go.
struct PlannedChunk {
    LaunchView launch;  ///< With this device's private copies in place of the buffers that have them.
    DeviceId device = 0;
    SliceRange slices;
    SliceRange reach;        ///< The slices that new windows are made for, so that later chunks find them.
    bool pipelined = false;  ///< Its transfers are meant to overlap with its neighbours' kernels.
    std::uint32_t number = 0;
    Ticket run{};  ///< Going in, the run that this one is to follow. Coming out, its own.
};

/// Keeps every buffer coherent. Each call appends to `schedule()` the steps that carry it out, and assumes
/// that the steps of all earlier calls will be carried out too.
class Planner {
public:
    explicit Planner(Topology topology);
    Planner(const Planner&) = delete;
    Planner& operator=(const Planner&) = delete;

    const Topology& topology() const { return topology_; }
    std::span<const DeviceTraits> devices() const { return topology_.devices(); }

    Schedule& schedule() { return schedule_; }

    const Directory& directory(BufferId id) const { return buffers_[id]; }
    std::size_t buffer_count() const { return buffers_.size(); }

    /// The new buffer's contents are in its host memory, unless `fill` gives them.
    BufferId add_buffer(Bytes size, HostAllocation host, const Pattern& fill = nullptr);

    /// A buffer that stands for all of the program's own memory, with addresses for offsets. It is only ever
    /// an end of `take_in` and `give_out`, and orders them as any buffer would.
    BufferId add_address_space();
    /// After its steps the host memory is free to go. The id stays taken until `release_buffer` is called.
    void remove_buffer(BufferId id);
    HostMemory release_buffer(BufferId id);

    /// From now on the program may touch this buffer's host memory between commands without saying so.
    void share_with_host(BufferId id, HostSharing sharing) { buffers_[id].sharing = sharing; }
    /// Call after planning a command on these bytes. If they are shared, it leaves them on the host alone.
    void return_shared_bytes(BufferId id, ByteRange range);

    /// After its steps the host may touch these bytes.
    void host_access(BufferId id, const ByteSet& bytes, Access access);
    /// Orders all later uses of these ranges of host memory after all earlier uses of any of them.
    void order_host_uses(std::span<const BufferRange> ranges);
    void write_back(BufferId id, const ByteSet& bytes) { mover_.to_host(id, buffers_[id], bytes); }
    void fill(BufferId id, const ByteSet& bytes, const Pattern& pattern);
    void copy(const CopyRegion& region);
    /// The source must be on the host.
    void copy_on_host(const CopyRegion& region);
    /// Copies from the source's host memory, whatever that holds, to where the bytes are likely to be needed.
    void take_in(const CopyRegion& region, bool may_guess);
    /// Copies to the target's host memory, straight from wherever the bytes are.
    void give_out(const CopyRegion& region);
    /// Gives a private copy what these bytes of the buffer hold, on the host.
    void duplicate(BufferId source, const ByteSet& bytes, BufferId target);
    void merge(step::Merge merge);

    /// Brings to the host what these slices need from other devices, unless it can come directly.
    void publish(DeviceId device, const LaunchView& launch, SliceRange slices);

    /// Chunks given together are on different devices, and all read what the buffers held before the call.
    /// Each must fit its device.
    void run(std::span<PlannedChunk> chunks);

    /// Lets the forecast learn from a launch whose chunks have all been planned.
    void launch_planned(const LaunchView& launch, bool typical);

    bool is_zero_copy(DeviceId device, const LaunchView& launch, Slot slot) const;

    /// The bytes of a buffer that a device must hold in one window to run these slices.
    ByteRange span(const LaunchView& launch, Slot slot, SliceRange slices) const;

    /// The device memory that these slices need, or none if they cannot fit.
    std::optional<Bytes> memory_needed(DeviceId device, const LaunchView& launch, SliceRange slices) const;

    /// If the device cannot hold some slice of the job, or all of one that stays whole: its needs, by slot.
    std::vector<Bytes> excess_demand(DeviceId device, const LaunchView& launch) const;

    /// Copies the bytes, packed box after box, to memory that nothing else uses. They must be ready on the
    /// host.
    void save(BufferId id, const ByteSet& bytes, BufferId address_space, std::byte* to);
    /// Whether the bytes are in the host's memory now, and not merely planned to be.
    bool is_ready_on_host(BufferId id, const ByteSet& bytes);

    // After a failure, when no step is under way. Only `reset` adds steps.
    void drop_memory(MemoryId memory);
    /// After an exception, any step may have been dropped and any table left half changed. This distrusts
    /// `written` everywhere, and each other copy that a task from `first_task` on was to add to or evict.
    void reset(std::uint64_t first_task, const std::set<BufferId>& written);
    void forget_rings() { mover_.forget_rings(); }
    /// These bytes did not arrive in those places.
    void distrust(BufferId id, const ByteSet& on_host, const ByteSet& on_devices);
    /// The bytes that these calls have left nowhere.
    ByteSet orphans(BufferId id) const;
    /// The bytes hold the pattern again, or without one what the host's memory holds.
    void restored(BufferId id, const ByteSet& bytes, const Pattern& pattern);

private:
    void copy_rows(const CopyRegion& region);
    void copy_rows_to_host(const CopyRegion& region);
    bool copy_on_device(const Window& holder, const CopyRegion& region);
    void take_in_rows(const CopyRegion& region);
    void fetch_rows(const CopyRegion& region);
    Forecast::Needs likely_needs(BufferId id);
    bool has_ample_memory(MemoryId memory) const;
    void gather(const PlannedChunk& chunk);

    const Topology topology_;
    Schedule schedule_;
    std::deque<Directory> buffers_;
    std::vector<BufferId> unused_;
    Bytes total_bytes_ = 0;
    std::deque<BlockTable> blocks_;  ///< By memory.
    Mover mover_;
    Residency residency_;
    Forecast forecast_;

    // For each chunk and slot of the current `run`. Kept between calls to spare allocations.
    std::vector<Residency::Request> requests_;
    std::vector<Touched> touched_;
};

}  // namespace chorus
