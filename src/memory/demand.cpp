#include "memory/demand.hpp"

#include "core/tuning.hpp"

#include <set>

namespace chorus {

namespace {

/// A bound on the pages of a slice that is like this one, but lies differently against the pages' edges. No
/// window is larger than its hull, which is then dense.
Bytes most_in_pages(const LaunchView& launch, Slot slot, SliceRange slices, Bytes page) {
    Bytes total = 0;
    for (const Use& use : launch.footprint->uses) {
        if (use.slot != slot) continue;
        for (const Sweep& sweep : use.extent.sweeps()) {
            for (const ByteRange range : sweep.bytes(slices, page - 1))
                total += round_up(range.size(), page) + page;
        }
    }
    return std::min(total, window_around(launch.footprint->hull(slot, slices)).size() + window_alignment);
}

/// Whether a window of up to `widest` bytes is all that each buffer needs.
bool takes_plain_windows(const LaunchView& launch, Bytes widest) {
    const Storage* const storage = launch.storage;
    return storage == nullptr ||
           (widest <= storage->widest_span && std::ranges::none_of(storage->images, &ShadowSize::whole) &&
            std::ranges::none_of(storage->is_on_host, std::identity()));
}

}  // namespace

bool Demand::has_ample_memory(MemoryId memory) const {
    return total_bytes_ <= topology_.memory(memory).capacity / tuning::ample_memory_factor;
}

bool Demand::all_hold_all_buffers() const {
    return std::ranges::all_of(topology_.devices(), [&](const DeviceTraits& device) {
        return device.zero_copy || total_bytes_ <= device.memory.capacity;
    });
}

bool Demand::is_zero_copy(DeviceId device, const LaunchView& launch, Slot slot) const {
    const DeviceTraits& traits = topology_.devices()[device];
    const Directory& buffer = buffers_[launch.buffers[slot]];
    const std::optional<PinningDomain>& pinned_for = buffer.host.pinned_for;
    const bool has_to_reach =
        launch.is_on_host(slot) && traits.memory.reaches_host && shadows(device, launch, slot).whole == 0 &&
        !(traits.memory.needs_pinned && pinned_for && pinned_for != traits.memory.pinning_domain);
    return (traits.zero_copy || has_to_reach) &&
           alignment_of(buffer.host.memory.get()) >= std::max(launch.alignment, traits.zero_copy_line) &&
           buffer.size % traits.zero_copy_line == 0 && !(pinned_for && traits.memory.refuses_foreign_pins);
}

/// A device that works in place keeps its shadows in the host's memory too.
ShadowSize Demand::shadows(DeviceId device, const LaunchView& launch, Slot slot) const {
    const DeviceTraits& traits = topology_.devices()[device];
    if (!traits.memory.copies_images || traits.zero_copy) return {};
    return traits.memory.crops_images ? launch.images(slot) : ShadowSize{launch.images(slot).whole};
}

ByteRange Demand::span(const LaunchView& launch, Slot slot, ByteRange hull) const {
    // A kernel may look at a pointer that it never follows, so even an untouched buffer gets a byte.
    if (hull.empty()) return {0, std::min<Bytes>(1, buffers_[launch.buffers[slot]].size)};
    return launch.from_buffer_start ? ByteRange{0, hull.end} : hull;
}

bool Demand::is_short_of_memory(DeviceId device, const LaunchView& launch) const {
    Bytes total = total_bytes_;
    for (Slot slot = 0; launch.storage != nullptr && slot < launch.storage->images.size(); ++slot)
        total += shadows(device, launch, slot).whole;
    return total > topology_.devices()[device].memory.capacity;
}

Coverage Demand::needed(DeviceId device, const LaunchView& launch, Slot slot, SliceRange slices,
                        ByteRange hull) const {
    const MemoryTraits& memory = topology_.devices()[device].memory;
    Coverage dense{span(launch, slot, hull)};
    if (memory.page == 0 || !is_short_of_memory(device, launch) || shadows(device, launch, slot).whole > 0 ||
        ByteSet(dense.range).pages(memory.page).size() > memory.largest_block)
        return dense;
    Coverage sparse = dense;
    for (const Use& use : launch.footprint->uses) {
        if (use.slot == slot) sparse.pages.add(use.extent.pages(slices, memory.page));
    }
    return sparse.size() < dense.size() ? sparse : dense;
}

Coverage Demand::wished(DeviceId device, const LaunchView& launch, Slot slot, SliceRange reach) const {
    const MemoryId memory = Topology::memory_of(device);
    const Directory& buffer = buffers_[launch.buffers[slot]];
    const bool whole = has_ample_memory(memory) && buffer.purpose == Purpose::data &&
                       (!launch.footprint->shape.is_part() || buffer.size <= tuning::small_buffer) &&
                       buffer.size <= topology_.memory(memory).largest_block;
    return whole ? Coverage{{0, buffer.size}} : needed(device, launch, slot, reach);
}

bool Demand::surely_fits(DeviceId device, const LaunchView& launch) const {
    return has_ample_memory(Topology::memory_of(device)) &&
           total_bytes_ <= topology_.devices()[device].memory.largest_block &&
           takes_plain_windows(launch, total_bytes_);
}

bool Demand::holds_any_launches(DeviceId device, const LaunchView& launch) const {
    Bytes largest = 0;
    for (const BufferId id : launch.buffers) largest = std::max(largest, buffers_[id].size);
    return holds_all_buffers(Topology::memory_of(device)) &&
           largest <= topology_.devices()[device].memory.largest_block &&
           takes_plain_windows(launch, largest);
}

std::optional<Bytes> Demand::memory_needed(DeviceId device, const LaunchView& launch,
                                           SliceRange slices) const {
    const DeviceTraits& traits = topology_.devices()[device];
    Bytes total = 0;
    for (Slot slot = 0; slot < launch.buffers.size(); ++slot) {
        const ByteRange hull = launch.footprint->hull(slot, slices);
        const Bytes width = window_around(span(launch, slot, hull)).size();
        const bool is_view = is_zero_copy(device, launch, slot);
        if (launch.storage != nullptr && width > launch.storage->widest_span) return std::nullopt;
        if (width > traits.memory.largest_block && !(is_view && traits.memory.reaches_host))
            return std::nullopt;
        // A chunk that writes parts of cache lines needs a copy after all.
        if (is_view && traits.zero_copy_line == 1) continue;
        const Bytes window = needed(device, launch, slot, slices, hull).size();
        total += window + shadows(device, launch, slot).for_window(window);
    }
    if (total > traits.memory.capacity) return std::nullopt;
    return total;
}

/// Slices that are a sample stand for others, whose bytes may lie worse among the pages.
std::vector<Bytes> Demand::excess_of(DeviceId device, const LaunchView& launch, SliceRange slices,
                                     bool is_sample) const {
    const MemoryTraits& memory = topology_.devices()[device].memory;
    std::vector<Bytes> needs(launch.buffers.size());
    Bytes total = 0;
    for (Slot slot = 0; slot < needs.size(); ++slot) {
        if (is_zero_copy(device, launch, slot) && memory.reaches_host) continue;
        const Coverage coverage = needed(device, launch, slot, slices);
        needs[slot] = coverage.size() + shadows(device, launch, slot).for_window(coverage.size());
        if (coverage.is_sparse() && is_sample)
            needs[slot] = std::max(needs[slot], most_in_pages(launch, slot, slices, memory.page));
        total += is_zero_copy(device, launch, slot) ? 0 : needs[slot];
    }
    if (total <= memory.capacity && memory_needed(device, launch, slices)) needs.clear();
    return needs;
}

std::vector<Bytes> Demand::excess(DeviceId device, const LaunchView& launch) const {
    const SliceRange whole = launch.footprint->shape.whole();
    if (memory_needed(device, launch, whole)) return {};

    // A slice's windows grow or shrink steadily between the places where some sweep begins or ends. Near
    // those, halos are cut off, and the windows are aligned in a pattern that soon repeats.
    std::uint64_t reach = launch.footprint->irregular() ? whole.size() : window_alignment;
    std::set<std::uint64_t> ends{0, whole.end};
    for (const Use& use : launch.footprint->uses) {
        reach = std::max(reach, saturating_add(use.extent.halo_slices(), window_alignment));
        for (const Sweep& sweep : use.extent.sweeps()) ends.insert({sweep.active.begin, sweep.active.end});
    }
    const bool is_exhaustive = launch.from_buffer_start || reach >= whole.size();

    std::uint64_t slice = 0;
    for (const std::uint64_t end : ends) {
        slice = std::max(slice, saturating_subtract(end, reach));
        for (; slice < std::min(whole.end, saturating_add(end, reach)); ++slice) {
            const SliceRange slices = launch.from_buffer_start ? whole : SliceRange{slice, slice + 1};
            if (auto needs = excess_of(device, launch, slices, !is_exhaustive); !needs.empty()) return needs;
            if (launch.from_buffer_start) return {};
        }
    }
    return {};
}

/// A buffer that the launch hardly touches does not count, since it costs little to fetch again.
Bytes Demand::reuse_distance(const LaunchView& launch) const {
    if (all_hold_all_buffers()) return 0;
    const auto touched = [&](Slot slot) {
        return launch.footprint->hull(slot, launch.footprint->shape.whole()).size();
    };
    Bytes largest = 0;
    for (Slot slot = 0; slot < launch.buffers.size(); ++slot) largest = std::max(largest, touched(slot));
    std::uint64_t since = UINT64_MAX;
    for (Slot slot = 0; slot < launch.buffers.size(); ++slot) {
        const std::uint64_t last = buffers_[launch.buffers[slot]].last_use.launch;
        if (last > 0 && touched(slot) * tuning::thin_part >= largest) since = std::min(since, last);
    }
    Bytes total = 0;
    for (BufferId id = 0; id < buffers_.size(); ++id) {
        if (buffers_[id].last_use.launch > since && std::ranges::count(launch.buffers, id) == 0)
            total += buffers_[id].last_use.bytes;
    }
    return total;
}

}  // namespace chorus
