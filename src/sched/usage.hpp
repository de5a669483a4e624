/// Watches what the host and the kernels do to each buffer between launches, to tell the traffic that will
/// recur from the traffic that is paid once.
#pragma once

#include "memory/planner.hpp"
#include "sched/cost_model.hpp"
#include "sched/distribution.hpp"
#include "sched/performance_model.hpp"

#include <memory>

namespace chorus {

class Loop;

/// The part of a kernel's profile that buffers refer to.
struct KernelRecord : PerformanceModel {
    using PerformanceModel::PerformanceModel;

    /// By slot: what later launches have wanted of this kernel's results. A new buffer in that place starts
    /// with it.
    Distributions wanted;
    /// Every device of a split has read all of what this kernel last wrote.
    bool is_read_by_all = false;
};

class Usage {
public:
    /// Where a buffer belongs. All of it is empty until a launch or a copy has used the buffer.
    struct Home {
        std::shared_ptr<Loop> loop;
        std::shared_ptr<const Distribution> distribution;
        std::shared_ptr<Loop> origin;  ///< The loop whose data was last copied into the buffer.
        std::uint64_t counted_in_step = UINT64_MAX;
    };

    void reset(BufferId id, Bytes initial_contents);
    void host_wrote(BufferId id, Bytes bytes) { buffers_[id].host_wrote += bytes; }
    void host_read(BufferId id, Bytes bytes);
    /// For a copy that fills most of its target, and is made where the bytes are. An exact copy, which fills
    /// all of the target from the same offsets, also passes on the source's distribution.
    void copied(BufferId source, BufferId target, bool is_exact);

    Home& home(BufferId id) { return buffers_[id].home; }
    /// Also tells the kernel that wrote the buffer.
    void distribute(BufferId id, const std::shared_ptr<const Distribution>& distribution);

    /// Tells the kernel that wrote the buffer that every device reads these bytes.
    void read_by_all(BufferId id, Bytes bytes);

    /// Learns from what happened before this launch. Returns, by slot, whether a kernel has written the
    /// buffer since this one last read it.
    SmallVector<bool> observe(KernelRecord& kernel, const LaunchView& launch);
    /// Starts watching what the launch writes.
    void launched(const std::shared_ptr<KernelRecord>& kernel, const LaunchView& launch);

    static Workload workload(const PerformanceModel& model, const LaunchView& launch,
                             std::span<const bool> rewritten);

    /// Whether results are so sure to be read that each chunk may as well send them back at once.
    static bool expects_read(const HostTraffic& traffic) {
        return traffic.read_back.mean > tuning::expected_read_back;
    }

    /// Whether the host more often than not writes the buffer between launches.
    static bool expects_write(const HostTraffic& traffic) { return traffic.renewed.mean >= 0.5; }

private:
    struct Watch {
        Bytes host_wrote = 0;
        // The last launch that wrote the buffer.
        std::shared_ptr<KernelRecord> writer;
        std::size_t use = 0;
        Slot slot = 0;
        Bytes written = 0;  ///< 0 once it is known how much of it the host reads.
        Bytes host_read = 0;
        SmallVector<const KernelRecord*> readers;  ///< Since then. They are only compared.
        Home home;
    };

    static void settle(Watch& watch);

    std::vector<Watch> buffers_;
};

}  // namespace chorus
