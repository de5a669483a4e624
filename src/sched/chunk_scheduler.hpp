/// Assigns work to workers, chunk by chunk, as they ask for it: a launch's slices to devices, a long job's
/// ids to devices or ranks, or a stream's frames to devices.
///
/// In adaptive mode, chunks shrink towards the end (guided self-scheduling). In a launch, each device works
/// upwards through its share, and one that runs out steals the top of the share that would finish last. Work
/// stealing covers speeds not yet known, uneven work, and a device that another process has slowed. A long
/// job has no shares. Its chunks all come from the low end of one range, so that the finished ids stay nearly
/// contiguous. A frame is a chunk of one slice, and goes to the worker that would finish it first.
#pragma once

#include "base/small_vector.hpp"
#include "core/shape.hpp"
#include "core/traits.hpp"

#include <optional>
#include <span>

namespace chorus {

class ChunkScheduler {
public:
    struct WorkerConfig {
        DeviceId device_class = 0;
        SliceRange own;
        std::uint64_t most = UINT64_MAX;  ///< Slices per chunk, as pipelining or memory dictate.
        std::uint64_t efficient = 1;      ///< Smaller chunks waste the device.

        std::uint64_t busy = 1;          ///< Smaller chunks take no less time.
        std::uint64_t lower_border = 0;  ///< Slices at the ends of `own` that go first.
        std::uint64_t upper_border = 0;
        bool tapers = false;
        unsigned depth = tuning::plain_depth;  ///< Chunks in flight.

        Seconds overhead = 0;  ///< Per chunk.
        Seconds compute = 0;   ///< Per slice, like those below. 0 if unknown.
        Seconds transfer = 0;
        Seconds steal_cost = 0;  ///< For data that must come along with a slice, and go back later.
        Seconds guess = 0;  ///< Stands in for `compute`, in proportion, until the worker has had a chunk.
        Seconds setup = 0;  ///< Before its first chunk.
        bool overlaps = false;
        bool borders_last = false;    ///< The borders run after the rest, and not before it.
        bool chunks_overlap = false;  ///< Two kernels run at once, so only the sum of their times means much.
        Seconds usual = tuning::longest_chunk;  ///< The time of an adaptive chunk while the end is far.
        Seconds longest = 0;                    ///< A chunk's kernel is to take no longer. 0: no bound.
        std::uint64_t shortest = 0;  ///< That bound never cuts below this many slices, nor below `busy`.
    };

    ChunkScheduler(std::span<const WorkerConfig> configs, bool adaptive, bool even);

    /// All chunks but the job's last are whole groups, and last about `slice_time` or less.
    static ChunkScheduler for_long_job(std::span<const DeviceTraits> devices, std::uint64_t group,
                                       Seconds slice_time);

    /// For a long job: how many of the `left` ids this worker should take now. They count as assigned.
    std::uint64_t take(std::size_t index, std::uint64_t left, Seconds now);
    /// The others no longer count on this worker.
    void drop(std::size_t index);

    static ChunkScheduler for_stream(std::size_t workers);
    /// Sets the worker's time for a slice. With 0, the others do not count on it.
    void expect(std::size_t index, Seconds per_slice) { workers_[index].compute = per_slice; }
    /// How many waiting slices the other workers would finish before this one could finish one. A slow worker
    /// that takes the slice behind those holds up nothing.
    std::uint64_t left_to_others(std::size_t index, Seconds now) const;
    /// Counts a chunk as in flight. For a chunk of a share, call `assign` instead.
    void start(std::size_t index, std::uint64_t slices, Seconds now);
    unsigned in_flight(std::size_t index) const { return workers_[index].in_flight; }

    /// The slices that worker `index` should take now. Follow with `assign` for all or the first few.
    std::optional<SliceRange> offer(std::size_t index, Seconds now);
    void assign(std::size_t index, SliceRange slices, Seconds now);
    /// Drops the first slices of an offer, which need not run.
    void skip(std::size_t index, SliceRange slices);
    void finished(std::size_t index, std::uint64_t slices, std::optional<Seconds> compute, Seconds now);

    bool open() const { return unassigned_ > 0; }

    /// Whether the slices cost about the same. None if too few chunks were timed to say.
    std::optional<bool> seemed_even() const;

private:
    struct WorkerState : WorkerConfig {
        unsigned in_flight = 0;
        std::uint64_t slices_in_flight = 0;
        Seconds since = 0;  ///< When the device started its oldest chunk in flight.
        std::uint64_t largest_timed = 0;
        std::uint64_t assigned_from_share = 0;  ///< Since `own` was last replaced.
        bool has_assigned = false;
        bool measured_before = compute > 0;

        unsigned timed_chunks = 0;
        double timed_slices = 0;
        Seconds timed_seconds = 0;
        double cost_squares = 0;     ///< Summed over the timed slices.
        double previous_slices = 0;  ///< Of the last timed chunk, as is the next.
        Seconds previous_seconds = 0;
        SmallVector<SliceRange, 2> deferred{};
    };

    static Seconds per_slice(const WorkerState& worker, Seconds compute);
    static Seconds duration(const WorkerState& worker, std::uint64_t slices, Seconds per_slice);
    static Seconds free_in(const WorkerState& worker, Seconds now);
    static Seconds done_in(const WorkerState& worker, Seconds now);
    double speed(const WorkerState& worker) const;
    Seconds per_slice_of(const WorkerState& thief, const WorkerState& victim) const;

    bool steal(WorkerState& thief, Seconds now);
    bool better_left_to_another(const WorkerState& worker, std::uint64_t slices, Seconds now) const;
    std::uint64_t smallest_size(const WorkerState& worker) const;
    std::uint64_t guided_size(const WorkerState& worker, Seconds now) const;
    std::uint64_t next_size(const WorkerState& worker, Seconds now) const;

    SmallVector<WorkerState, 2> workers_;
    bool adaptive_;
    bool even_;
    std::uint64_t total_ = 0;
    std::uint64_t unassigned_ = 0;
    unsigned in_flight_ = 0;
};

}  // namespace chorus
