/// Learns each device's period, which is its time for one frame of a stream, and decides which devices take
/// part and how many frames must be under way. The ChunkScheduler then says who takes which frame.
#pragma once

#include "sched/ab_test.hpp"
#include "sched/chunk_scheduler.hpp"
#include "sched/estimate.hpp"

#include <vector>

namespace chorus {

class StreamBalancer {
public:
    struct WorkerConfig {
        Seconds compute = 1;   ///< A frame's kernels, by their performance models. Only the ratios count.
        Seconds transfer = 0;  ///< The least time that a frame keeps the device's link busy.
        unsigned depth = 2;    ///< Segments that the device must have queued never to stand idle.
        double share = 0;      ///< If positive for all workers, frames are assigned in these proportions.
    };

    struct Assignment {
        std::size_t position;  ///< Among the waiting frames, oldest first.
        std::size_t worker;
    };

    /// A segment is work that a device does for a frame without the host's help. `stops` counts the times
    /// that a frame comes back to the host.
    StreamBalancer(std::span<const WorkerConfig> configs, std::size_t stops);

    /// A frame that should start now. It counts as assigned, and its first segment as begun. `regardless`
    /// ignores whether devices have room, since frames that will never end may be taking that room.
    std::optional<Assignment> assign(std::size_t waiting, Seconds now, bool regardless);
    void frame_given_up(std::size_t index, Seconds now) { scheduler_.finished(index, 1, std::nullopt, now); }
    void segment_began(std::size_t index, Seconds now);
    void segment_ended(std::size_t index, Seconds now);
    void frame_ended(std::size_t index, Seconds in_kernels, Seconds now);

    /// The worker gets no more frames, unless all are dropped or shares are fixed. The engine reroutes those.
    void drop(std::size_t index);

    /// Forgets the frames that were assigned, and keeps the speeds.
    void restart(Seconds now);

    /// How many frames must be between source and sink to keep every useful device busy.
    std::size_t frames_wanted() const;

private:
    struct Speed {
        Estimate period{};  ///< Busy time per frame.
        Estimate in_kernels{};
        bool dropped = false;
        double patience = 0;  ///< Grows with each trial that came to nothing.
    };

    struct WorkerState : WorkerConfig {
        Speed speed{};
        std::size_t segments = 0;
        std::uint64_t assigned = 0;
        Seconds busy = 0;        ///< Since it last ended a frame.
        Seconds changed_at = 0;  ///< When a segment last began or ended.
        bool on_trial = false;
        bool minor = false;  ///< Much slower than the fastest, and all such devices together add little.
    };

    void estimate_periods();
    bool is_suspended(const WorkerState& worker) const { return worker.minor && !ab_test_.with_help(); }
    bool has_room(std::size_t index) const;
    std::optional<Assignment> by_shares(bool regardless) const;
    std::optional<Assignment> by_finish(std::size_t waiting, Seconds now, bool regardless) const;
    std::optional<std::size_t> due_for_trial(Seconds now) const;
    static void count_busy_time(WorkerState& worker, Seconds now);

    std::vector<WorkerState> workers_;
    std::size_t stops_;
    ChunkScheduler scheduler_;
    AbTest ab_test_;
    std::optional<Seconds> last_end_;
    std::vector<Seconds> periods_;  ///< By worker: measured, or else guessed from the others.
};

}  // namespace chorus
