#include "sched/usage.hpp"

namespace chorus {
namespace {

/// Traffic that has ended must cost nothing, so a mean that is nearly there jumps to the sample.
void observe_part(Estimate& estimate, Bytes part, Bytes whole) {
    const double fraction = part == 0 ? 0 : part >= whole ? 1 : real(part) / real(whole);
    estimate.add(fraction);
    if (std::abs(fraction - estimate.mean) < 0.5 / tuning::estimate_window) estimate.mean = fraction;
}

Volume measure(const Extent& extent, const Shape& shape) {
    const std::uint64_t slices = shape.slices();
    const double whole = real(extent.size(shape.whole()));
    if (slices == 1) return {0, whole};

    // Some slices at the ends may touch less than the others do, or nothing at all.
    const std::uint64_t middle = (slices - 1) / 2;
    const double one = real(extent.size({middle, middle + 1}));
    const double two = real(extent.size({middle, middle + 2}));
    const double per_slice = extent.irregular() || one == 0 ? (whole - one) / real(slices - 1) : two - one;
    return {std::max(0.0, one - per_slice), per_slice};
}

}  // namespace

void Usage::reset(BufferId id, Bytes initial_contents) {
    if (id >= buffers_.size()) buffers_.resize(id + 1);
    settle(buffers_[id]);
    buffers_[id] = {};
    buffers_[id].host_wrote = initial_contents;
}

void Usage::settle(Watch& watch) {
    if (watch.written > 0)
        observe_part(watch.writer->host_traffic[watch.use].read_back, watch.host_read,
                     std::exchange(watch.written, 0));
}

void Usage::host_read(BufferId id, Bytes bytes) {
    Watch& watch = buffers_[id];
    watch.host_read += bytes;
    if (watch.host_read >= watch.written) settle(watch);
}

void Usage::copied(BufferId source, BufferId target, bool is_exact) {
    home(target).origin = home(source).loop ? home(source).loop : home(source).origin;
    if (!is_exact || !home(source).distribution) return;
    home(target).distribution = home(source).distribution;
    if (!home(target).loop) home(target).loop = home(source).loop;
}

void Usage::distribute(BufferId id, const std::shared_ptr<const Distribution>& distribution) {
    Watch& watch = buffers_[id];
    if (watch.home.distribution == distribution) return;
    if (watch.writer && watch.home.distribution) {
        watch.writer->wanted.resize(std::max(watch.writer->wanted.size(), watch.slot + 1));
        watch.writer->wanted[watch.slot] = distribution;
    }
    watch.home.distribution = distribution;
}

void Usage::read_by_all(BufferId id, Bytes bytes) {
    const Watch& watch = buffers_[id];
    if (watch.writer && watch.written > 0 && bytes >= watch.written) watch.writer->is_read_by_all = true;
}

SmallVector<bool> Usage::observe(KernelRecord& kernel, const LaunchView& launch) {
    const LaunchFootprint& footprint = *launch.footprint;
    if (kernel.host_traffic.size() < footprint.uses.size()) kernel.host_traffic.resize(footprint.uses.size());
    for (std::size_t index = 0; index < footprint.uses.size(); ++index) {
        const Use& use = footprint.uses[index];
        const Bytes renewed = buffers_[launch.buffers[use.slot]].host_wrote;
        observe_part(kernel.host_traffic[index].renewed, renewed,
                     renewed == 0 ? 0 : use.extent.hull(footprint.shape.whole()).size());
    }
    SmallVector<bool> rewritten;
    for (const BufferId id : launch.buffers) {
        Watch& watch = buffers_[id];
        watch.host_wrote = 0;
        rewritten.push_back(watch.writer && std::ranges::count(watch.readers, &kernel) == 0);
        if (rewritten.back()) watch.readers.push_back(&kernel);
    }
    return rewritten;
}

void Usage::launched(const std::shared_ptr<KernelRecord>& kernel, const LaunchView& launch) {
    const LaunchFootprint& footprint = *launch.footprint;
    kernel->is_read_by_all = false;
    for (std::size_t index = 0; index < footprint.uses.size(); ++index) {
        const Use& use = footprint.uses[index];
        if (use.access == Access::read) continue;
        Watch& watch = buffers_[launch.buffers[use.slot]];
        settle(watch);
        if (watch.writer != kernel) watch.writer = kernel;
        watch.use = index;
        watch.slot = use.slot;
        watch.written = use.extent.hull(footprint.shape.whole()).size();
        watch.host_read = 0;
        watch.readers.clear();
    }
}

Workload Usage::workload(const PerformanceModel& model, const LaunchView& launch,
                         std::span<const bool> rewritten) {
    const LaunchFootprint& footprint = *launch.footprint;
    Workload result;
    result.slices = footprint.shape.slices();
    result.group_items = footprint.shape.group_items();
    result.items_per_slice = real(footprint.shape.items()) / real(result.slices);

    for (std::size_t index = 0; index < footprint.uses.size(); ++index) {
        const Use& use = footprint.uses[index];
        const HostTraffic& traffic = model.host_traffic[index];
        const Volume volume = measure(use.extent, footprint.shape);
        result.held.add(volume);
        if (use.access != Access::overwrite) {
            result.needed.add(volume);
            result.uploaded.add(volume, traffic.renewed.mean);
        }
        if (use.access != Access::read) {
            result.written.add(volume);
            result.downloaded.add(volume, traffic.read_back.mean);
        }
        if (needs_private_copy(use.access)) result.merged.add(volume, launch.merged_part);
        if (use.access != Access::accumulate && footprint.has_private_copies(use.slot))
            result.duplicated.add(volume, launch.merged_part);
        result.rows += real(saturating_subtract(use.extent.rows(), 1));
        if (use.access == Access::read && !rewritten.empty() && rewritten[use.slot])
            result.border = std::max(result.border, use.extent.halo_slices());
    }
    return result;
}

}  // namespace chorus
