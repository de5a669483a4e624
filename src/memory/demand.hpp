/// How much of a device's memory a launch needs, and in which windows. Asking changes nothing.
#pragma once

#include "core/topology.hpp"
#include "memory/directory.hpp"
#include "memory/launch_view.hpp"

#include <deque>

namespace chorus {

class Demand {
public:
    /// `total_bytes` is the size of all buffers together.
    Demand(const Topology& topology, const std::deque<Directory>& buffers, const Bytes& total_bytes)
        : topology_(topology), buffers_(buffers), total_bytes_(total_bytes) {}

    /// With ample room a window covers its whole buffer, so that no change of partition needs a new window.
    bool has_ample_memory(MemoryId memory) const;
    bool holds_all_buffers(MemoryId memory) const {
        return total_bytes_ <= topology_.memory(memory).capacity;
    }

    bool all_hold_all_buffers() const;

    bool is_zero_copy(DeviceId device, const LaunchView& launch, Slot slot) const;
    /// The size of the copies that the device's driver makes of a buffer's images.
    ShadowSize shadows(DeviceId device, const LaunchView& launch, Slot slot) const;

    /// What a window must cover for these slices. It is sparse where memory is short and that takes less.
    Coverage needed(DeviceId device, const LaunchView& launch, Slot slot, SliceRange slices) const {
        return needed(device, launch, slot, slices, launch.footprint->hull(slot, slices));
    }
    /// The same for a caller that has the hull of those slices.
    Coverage needed(DeviceId device, const LaunchView& launch, Slot slot, SliceRange slices,
                    ByteRange hull) const;
    /// What a new window covers if there is room, so that all of `reach` finds it.
    Coverage wished(DeviceId device, const LaunchView& launch, Slot slot, SliceRange reach) const;

    /// A quick test that the device has room for any part of the launch, twice over. If it fails, ask
    /// `memory_needed`.
    bool surely_fits(DeviceId device, const LaunchView& launch) const;
    /// Whether the device has room for any number of launches like this one at once, whatever they touch.
    bool holds_any_launches(DeviceId device, const LaunchView& launch) const;
    /// The device memory that these slices need, or none if they cannot fit.
    std::optional<Bytes> memory_needed(DeviceId device, const LaunchView& launch, SliceRange slices) const;

    /// The bytes needed, by slot, if the device cannot hold some slice, or all of a launch that stays whole.
    std::vector<Bytes> excess(DeviceId device, const LaunchView& launch) const;

    /// The bytes of other buffers that launches have touched since the launch's own were last used. A loop
    /// will touch as many again before it comes back to them. 0 while every device has room for all buffers.
    Bytes reuse_distance(const LaunchView& launch) const;

private:
    ByteRange span(const LaunchView& launch, Slot slot, ByteRange hull) const;
    bool is_short_of_memory(DeviceId device, const LaunchView& launch) const;
    std::vector<Bytes> excess_of(DeviceId device, const LaunchView& launch, SliceRange slices,
                                 bool is_sample) const;

    const Topology& topology_;
    const std::deque<Directory>& buffers_;
    const Bytes& total_bytes_;
};

}  // namespace chorus
