/// What planning knows about a device and the memory that it computes in. Providers fill it in.
#pragma once

#include "base/units.hpp"
#include "core/ids.hpp"
#include "core/tuning.hpp"

#include <algorithm>
#include <cstdint>

namespace chorus {

/// What it costs to talk to a device. Measured when it is opened.
struct Link {
    Seconds command = 5 * microsecond;      ///< Per command, in a busy queue.
    Seconds round_trip = 20 * microsecond;  ///< From submitting one command to knowing that it is done.
    double upload_rate = 10e9;              ///< Bytes per second.
    double download_rate = 10e9;

    Seconds transfer_time(Bytes uploaded, Bytes downloaded) const {
        return real(uploaded) / upload_rate + real(downloaded) / download_rate;
    }
};

struct MemoryTraits {
    Bytes capacity = 0;
    Bytes largest_block = 0;  ///< Of a sparse block, this bounds the range of addresses.
    Bytes page = 0;  ///< The unit in which a sparse block is backed. 0 if the driver has no virtual memory.
    bool reaches_host = false;   ///< Kernels can work in place on any amount of host memory, perhaps slowly.
    bool copies_images = false;  ///< Beside its block, an image has a copy in the driver's own layout.
    bool crops_images = false;   ///< That copy can be limited to the block's window.
    bool needs_pinned = false;   ///< Copies from the host are fast only from pinned memory.
    bool pins_in_place = false;  ///< The driver can pin memory that it has not allocated.
    /// Copies touch no host memory but the staging rings, so a device that hangs can be abandoned safely.
    bool always_staged = false;
    bool shares_blocks = false;  ///< Commands may use disjoint ranges of one allocation at once.
    PinningDomain pinning_domain{};
    bool refuses_foreign_pins =
        false;  ///< The driver cannot reach host memory that another domain has pinned.

    /// Where commands may not share an allocation, a small transfer still overlaps with kernels. It crosses
    /// the link to or from a bounce buffer, and only the copy between that and the block waits its turn.
    bool bounces(Bytes size) const { return !shares_blocks && size <= tuning::largest_bounced; }
};

struct DeviceTraits {
    MemoryTraits memory{};
    bool zero_copy = false;  ///< Kernels use host memory directly.
    /// Such kernels write back whole cache lines of this size, so they work in place only on whole lines.
    Bytes zero_copy_line = 1;
    /// The device is opened when it is first given work, which may be never. Its link is a guess.
    bool is_deferred = false;
    bool overlaps = false;  ///< Uploads, kernels and downloads can run at once.
    /// A kernel can start on the compute units that the one before has left idle.
    bool overlaps_kernels = false;
    bool is_preemptible = false;  ///< Displays and other processes get their turn in the middle of a kernel.

    std::uint64_t units = 1;            ///< Compute units. Fewer work-groups than this take no less time.
    std::uint64_t busy_items = 1;       ///< Fewer work-items than this take no less time.
    std::uint64_t efficient_items = 1;  ///< A chunk with fewer wastes much of its time starting and ending.
    double nominal_speed = 1;           ///< SIMD lanes times gigahertz: the guess before any measurement.
    DeviceId device_class = 0;          ///< The first device of the same model and size.
    Link link{};

    bool may_be_joined() const { return !is_deferred && !memory.always_staged; }

    /// The fewest work-items that keep the device busy, in groups of this size.
    std::uint64_t least_items(std::uint64_t group) const { return std::max(busy_items, units * group); }
    /// What a time per work-item is multiplied by, for a kernel call of these many work-items.
    double counted_items(std::uint64_t items, std::uint64_t group) const {
        return real(std::max(items, least_items(group)));
    }
};

}  // namespace chorus
