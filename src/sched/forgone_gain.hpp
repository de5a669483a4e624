/// Adds up the time that a program has lost by not being built for more. Ski rental then says when to pay for
/// the build: once the loss has reached its cost. That never costs more than twice what knowing the future
/// would.
#pragma once

#include "core/traits.hpp"

#include <span>

namespace chorus {

struct ForgoneGain {
    /// By running each launch whole on one lead device, with its transfers before and after it.
    Seconds by_not_rewriting = 0;
    /// By leaving the deferred devices idle.
    Seconds by_idle_devices = 0;

    /// Counts a launch that took `busy` on the devices in use, and was served by `transfers`. Nothing has
    /// been measured on a deferred device, so its speed is the nominal one.
    void add(std::span<const DeviceTraits> devices, Seconds busy, Seconds transfers);
};

}  // namespace chorus
