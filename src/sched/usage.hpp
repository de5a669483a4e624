/// Watches what the host does to buffers between launches, to tell the traffic that will recur from the
/// traffic that is paid once.
#pragma once

#include "core/tuning.hpp"
#include "memory/planner.hpp"
#include "sched/cost_model.hpp"
#include "sched/history.hpp"

#include <memory>
#include <vector>

namespace chorus {

struct Distribution;

class Usage {
public:
    void reset(BufferId id, Bytes initial_contents);
    void host_wrote(BufferId id, Bytes bytes) { buffers_[id].host_wrote += bytes; }
    void host_read(BufferId id, Bytes bytes);
    /// Null until a launch has distributed the buffer.
    std::shared_ptr<Distribution>& distribution(BufferId id) { return buffers_[id].distribution; }

    /// Learns from what happened before this launch, and starts watching what it writes. Returns the slots,
    /// as bits, that a kernel has written since one last read them.
    std::uint64_t observe(const std::shared_ptr<History>& history, const LaunchView& launch);

    static Workload workload(const History& history, const LaunchView& launch, std::uint64_t rewritten_slots);

    /// Whether results are so sure to be read that each chunk may as well send them back at once.
    static bool expects_read(const HostTraffic& traffic) {
        return traffic.read_back.mean > tuning::expected_read_back;
    }

private:
    struct Watch {
        Bytes host_wrote = 0;
        bool rewritten = false;

        // The last launch that wrote the buffer, until it is known how much of that the host reads.
        std::shared_ptr<History> writer;
        std::size_t use = 0;
        Bytes written = 0;
        Bytes host_read = 0;

        std::shared_ptr<Distribution> distribution{};
    };

    static void settle(Watch& watch);

    std::vector<Watch> buffers_;
};

}  // namespace chorus
