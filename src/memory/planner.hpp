/// The planner keeps every buffer coherent across memories. Each call appends to `schedule()` the steps that
/// carry it out, and assumes that the steps of all earlier calls will be carried out too.
#pragma once

#include "memory/chunk_footprint.hpp"
#include "memory/demand.hpp"
#include "memory/directory.hpp"
#include "memory/forecast.hpp"
#include "memory/mover.hpp"
#include "memory/residency.hpp"
#include "memory/schedule.hpp"
#include "memory/transfer_planner.hpp"

#include <deque>
#include <span>
#include <vector>

namespace chorus {

struct BufferRange {
    BufferId buffer;
    ByteRange range;
};

/// A chunk, as the planner takes it.
struct PlannedChunk {
    LaunchView launch;  ///< With this device's private copies in place of the buffers that have them.
    DeviceId device = 0;
    SliceRange slices;
    SliceRange reach;        ///< The slices that new windows are made for, so that later chunks find them.
    bool pipelined = false;  ///< Its transfers are meant to overlap with its neighbours' kernels.
    /// Its data cannot stay until it is needed again, so its new windows are the first to be evicted.
    bool is_transient = false;
    std::uint32_t number = 0;
    Ticket run{};  ///< In: the Run step that this chunk must follow. Out: its own Run step.
    const LaunchDetails* helper = nullptr;  ///< These two are as in `step::Run`.
    bool is_replica = false;
    std::shared_ptr<const ChunkFootprint> footprint{};  ///< The planner works it out if it is null.
};

class Planner {
public:
    explicit Planner(Topology topology);
    Planner(const Planner&) = delete;
    Planner& operator=(const Planner&) = delete;

    const Topology& topology() const { return topology_; }
    std::span<const DeviceTraits> devices() const { return topology_.devices(); }

    Schedule& schedule() { return schedule_; }
    TransferPlanner& transfers() { return transfers_; }
    const Demand& demand() const { return demand_; }

    const Directory& directory(BufferId id) const { return buffers_[id]; }
    std::size_t buffer_count() const { return buffers_.size(); }
    Bytes memory_in_use(MemoryId memory) const { return blocks_[memory].used(); }

    /// The new buffer's contents are in its host memory, unless `fill` gives them.
    BufferId add_buffer(Bytes size, HostAllocation host, const Pattern& fill = nullptr);

    /// A buffer that stands for all of the program's own memory, with addresses for offsets. It is only ever
    /// one end of a copy to or from the program, and orders such copies as any buffer would.
    BufferId add_address_space();
    /// Once this call's steps have run, the host memory may be freed. `release_buffer` then frees the id.
    void remove_buffer(BufferId id);
    HostMemory release_buffer(BufferId id);

    /// From now on the program may touch this buffer's host memory between commands without saying so.
    void share_with_host(BufferId id, HostSharing sharing) { buffers_[id].sharing = sharing; }
    void set_purpose(BufferId id, Purpose purpose) { buffers_[id].purpose = purpose; }
    /// Nobody has a pointer into the buffer's pageable host memory, until `host_access` is called for it.
    void hide_from_host(BufferId id) { buffers_[id].is_hidden = true; }
    /// Whether it is time to `trim_host_copy`, now that a launch has left this buffer on the devices.
    bool is_due_for_trimming(BufferId id);
    /// Frees the host's RAM behind the bytes that devices hold.
    void trim_host_copy(BufferId id);

    /// Call after planning a command on these bytes. Shared bytes end up current only on the host.
    void return_shared_bytes(BufferId id, ByteRange range);

    /// Once this call's steps have run, the host may touch these bytes.
    void host_access(BufferId id, const ByteSet& bytes, Access access);
    /// Orders all later uses of these ranges of host memory after all earlier uses of any of them.
    void order_host_uses(std::span<const BufferRange> ranges);
    void write_back(BufferId id, const ByteSet& bytes) { mover_.to_host(id, buffers_[id], bytes); }
    void pin_rings_ahead(MemoryId memory) { mover_.pin_rings_ahead(memory); }
    void merge(step::Merge merge);

    /// Bytes of a buffer that a device goes on holding through a merge, since it applies the same changes
    /// itself.
    struct Replica {
        DeviceId device;
        ByteSet bytes;
    };
    /// The changes lie in `bytes` of the target. `lists` has the bytes in use of each source.
    void merge_change_lists(step::Merge merge, const ByteSet& bytes, std::span<const ByteRange> lists,
                            std::span<const Replica> replicas);

    /// Gives the device the window that these slices need of one buffer, and brings it the bytes.
    void prefetch(DeviceId device, const LaunchView& launch, Slot slot, SliceRange slices,
                  const ByteSet& bytes);

    /// Brings to the host what these slices need from other devices, unless it can come directly.
    void send_halos_to_host(DeviceId device, const LaunchView& launch, SliceRange slices);

    /// Chunks given together are on different devices, and all read what the buffers held before the call.
    /// Each must fit its device.
    void run(std::span<PlannedChunk> chunks);

    /// Notes the launch's place in the order of uses, from which come the reuse distances.
    void launch_begun(const LaunchView& launch);
    /// Lets the forecast learn from a launch whose chunks have all been planned.
    void launch_planned(const LaunchView& launch, bool typical);

    /// Packs the bytes, box after box, into memory that nothing else uses. They must be ready on the host.
    void save(BufferId id, const ByteSet& bytes, BufferId address_space, std::byte* to);
    /// Whether the bytes are in the host's memory now, and not merely planned to be.
    bool is_ready_on_host(BufferId id, const ByteSet& bytes);

    // These are for recovery from a failure, when no step is under way. Only `reset` adds steps.
    void drop_memory(MemoryId memory);
    /// After an exception, any step may have been dropped and any table left half changed. This invalidates
    /// the `written` buffers everywhere, and each other copy that a task from `first_task` on was to change.
    void reset(std::uint64_t first_task, const std::set<BufferId>& written);
    void forget_rings() { mover_.forget_rings(); }
    /// Invalidates bytes that did not arrive on the host, or on the devices.
    void invalidate(BufferId id, const ByteSet& on_host, const ByteSet& on_devices);
    /// The bytes that recovery has left with no valid copy.
    ByteSet unheld_bytes(BufferId id) const;
    /// Marks the bytes as holding `pattern` or, if that is null, as current on the host.
    void restored(BufferId id, const ByteSet& bytes, const Pattern& pattern);

private:
    void find_windows(const PlannedChunk& chunk);
    void gather(const PlannedChunk& chunk);
    void record_use(const Place& place, const SlotFootprint& footprint, bool is_replica);

    const Topology topology_;
    Schedule schedule_;
    std::deque<Directory> buffers_;
    std::vector<BufferId> unused_;
    Bytes total_bytes_ = 0;
    std::uint64_t launches_ = 0;
    Demand demand_{topology_, buffers_, total_bytes_};
    std::deque<BlockTable> blocks_;  ///< By memory.
    Mover mover_;
    Residency residency_;
    Forecast forecast_;
    TransferPlanner transfers_{topology_, buffers_, blocks_, demand_, mover_, residency_, forecast_};

    // For each chunk and slot of the current `run`. Kept between calls to spare allocations.
    std::vector<Residency::Request> requests_;
};

}  // namespace chorus
