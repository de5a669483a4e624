/// A runtime's devices, its memories, and the matrix of links between those memories.
///
/// Kernels run on devices, while allocations, valid copies and transfers belong to memories. Memory 0 is the
/// host's. Each other memory has one device, which computes in it and carries out its commands.
#pragma once

#include "core/traits.hpp"

#include <span>
#include <vector>

namespace chorus {

struct MemoryLink {
    double rate = 0;  ///< Bytes per second.
    /// A copy is one step. Otherwise it takes two, and lands in the buffer's host memory between them.
    bool direct = false;
    /// The one step passes through pinned memory of the receiving device, a segment at most.
    bool is_relayed = false;
};

class Topology {
public:
    explicit Topology(std::vector<DeviceTraits> devices)
        : devices_(std::move(devices)), links_(memory_count(), std::vector<MemoryLink>(memory_count())) {
        for (MemoryId from = 1; from < memory_count(); ++from) {
            const Link& source = devices_[device_of(from)].link;
            links_[host_memory][from] = {source.upload_rate, true};
            links_[from][host_memory] = {source.download_rate, true};
            for (MemoryId to = 1; to < memory_count(); ++to)
                links_[from][to].rate =
                    1 / (1 / source.download_rate + 1 / devices_[device_of(to)].link.upload_rate);
        }
    }

    /// Allows copies from one memory straight to another, if those are faster than going through the host.
    void add_peer_link(MemoryId from, MemoryId to, double rate) {
        if (rate > links_[from][to].rate && may_be_linked(from, to)) links_[from][to] = {rate, true};
    }

    /// Allows relayed copies between two memories that have no better link.
    void add_relay(MemoryId from, MemoryId to) {
        MemoryLink& link = links_[from][to];
        if (!link.direct && may_be_linked(from, to)) link.direct = link.is_relayed = true;
    }

    static MemoryId memory_of(DeviceId device) { return device + 1U; }
    /// `the_host` for the host's memory.
    static DeviceId device_of(MemoryId memory) { return memory - 1U; }

    std::span<const DeviceTraits> devices() const { return devices_; }
    std::size_t memory_count() const { return devices_.size() + 1; }
    const MemoryTraits& memory(MemoryId id) const { return devices_[device_of(id)].memory; }
    const MemoryLink& link(MemoryId from, MemoryId to) const { return links_[from][to]; }

    /// The slowest direct link among these devices' memories, or 0 if two of them have none.
    double peer_rate(std::span<const DeviceId> devices) const {
        double slowest = 0;
        for (const DeviceId from : devices) {
            for (const DeviceId to : devices) {
                const MemoryLink& between = link(memory_of(from), memory_of(to));
                if (from != to && !between.direct) return 0;
                if (from != to && (slowest == 0 || between.rate < slowest)) slowest = between.rate;
            }
        }
        return slowest;
    }

private:
    bool may_be_linked(MemoryId from, MemoryId to) const {
        return devices_[device_of(from)].may_be_joined() && devices_[device_of(to)].may_be_joined();
    }

    std::vector<DeviceTraits> devices_;
    std::vector<std::vector<MemoryLink>> links_;
};

}  // namespace chorus
