#include "sched/forgone_gain.hpp"

#include <algorithm>

namespace chorus {

void ForgoneGain::add(std::span<const DeviceTraits> devices, Seconds busy, Seconds transfers) {
    double lead_speed = 0;
    double deferred_speed = 0;
    double zero_copy_speed = 0;
    bool overlaps = false;
    for (const DeviceTraits& device : devices) {
        (device.is_deferred ? deferred_speed : lead_speed) += device.nominal_speed;
        if (device.is_deferred && device.zero_copy) zero_copy_speed += device.nominal_speed;
        overlaps = overlaps || (device.overlaps && !device.is_deferred);
    }
    // In a pipeline, the shorter of the two hides behind the longer.
    if (overlaps) by_not_rewriting += std::min(busy, transfers);

    const Seconds by_sharing = busy * deferred_speed / (lead_speed + deferred_speed);
    // A device that works in place could do the whole launch with no transfer at all.
    const Seconds by_not_moving =
        zero_copy_speed > 0 ? busy + transfers - busy * lead_speed / zero_copy_speed : 0;
    by_idle_devices += std::max(by_sharing, by_not_moving);
}

}  // namespace chorus
