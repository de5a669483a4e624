#include "sched/share_fit.hpp"

#include "core/tuning.hpp"

#include <ranges>

namespace chorus {
namespace {

/// A loop that sweeps over more data than fits gets nothing from evicting the least recently used. So the
/// first slices of each launch stay, and the others take turns in the rest of the memory.
ShareFit fit_streaming(const Planner& planner, const LaunchView& launch, const Workload& workload,
                       DeviceId device, SliceRange owned, double held_by_others) {
    const auto needed = [&](std::uint64_t count) {
        return planner.demand().memory_needed(device, launch, {owned.begin, owned.begin + count});
    };
    const auto most_within = [&](Bytes budget) {
        const auto counts = std::views::iota(std::uint64_t{1}, owned.size() + 1);
        const auto fits = [&](std::uint64_t count) { return needed(count).value_or(UINT64_MAX) <= budget; };
        return static_cast<std::uint64_t>(std::ranges::partition_point(counts, fits) - counts.begin());
    };
    const Bytes memory = planner.devices()[device].memory.capacity;
    const Bytes one = needed(1).value_or(memory);
    const Bytes chunk = one + (memory - one) / (tuning::chunks_in_memory * tuning::streaming_memory_divisor);

    // Each chunk has its own halos, but all of them share what no cut divides.
    Bytes undivided = 0;
    for (Slot slot = 0; slot < launch.buffers.size(); ++slot) {
        const ByteRange hull = launch.footprint->hull(slot, owned);
        if (hull == launch.footprint->hull(slot, {owned.begin, owned.begin + 1}) &&
            !planner.demand().is_zero_copy(device, launch, slot))
            undivided += hull.size();
    }
    const Bytes left =
        saturating_subtract(memory, tuning::chunks_in_memory * saturating_subtract(chunk, undivided));
    const double own = workload.held.of(owned.size());
    const std::uint64_t reach = most_within(static_cast<Bytes>(real(left) * own / (own + held_by_others)));
    return {.reach = {owned.begin, owned.begin + reach},
            .streams = true,
            .resident = {owned.begin, owned.begin + reach - divide_up(reach, tuning::window_margin_divisor)},
            .most_per_chunk = std::max<std::uint64_t>(1, most_within(chunk))};
}

}  // namespace

ShareFit fit_share(const Planner& planner, const LaunchView& launch, const Placement& placement,
                   const ShareToFit& share) {
    const auto needed = [&](SliceRange slices) {
        return planner.demand().memory_needed(share.device, launch, slices);
    };
    const SliceRange whole = launch.footprint->shape.whole();
    if (placement.is_replicated && needed(whole)) return {whole};
    const SliceRange owned = share.owned.empty() ? whole : share.owned;
    const std::uint64_t margin =
        share.has_neighbours ? divide_up(owned.size(), tuning::window_margin_divisor) : 0;
    const SliceRange wide = SliceRange{saturating_subtract(owned.begin, margin), owned.end + margin} & whole;
    if (planner.demand().surely_fits(share.device, launch)) return {wide};

    const Bytes memory = planner.devices()[share.device].memory.capacity;
    const double others =
        share.may_stream_by_choice ? placement.workload.held_by_others * real(owned.size()) : 0;
    const std::optional<Bytes> least = needed(owned);
    if (!least || (others > 0 && *least > 0 && real(*least) + others > real(memory)))
        return fit_streaming(planner, launch, placement.workload, share.device, owned, others);
    const std::optional<Bytes> with_margin = needed(wide);
    return {with_margin && *with_margin <= memory / 2 ? wide : owned};
}

}  // namespace chorus
