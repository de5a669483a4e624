/// The interface through which the executor runs commands on a device, whichever provider it comes from. Only
/// one thread at a time may call `submit`, `collect` and `next_due`.
#pragma once

#include "base/memory.hpp"
#include "base/signal.hpp"
#include "base/threads.hpp"
#include "core/traits.hpp"
#include "providers/command.hpp"

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace chorus {

class Device {
public:
    /// Tells the DeviceWorker how to drive the device.
    struct SubmitCapabilities {
        bool submits_at_once = false;      ///< `submit` never blocks, so any thread may call it.
        bool signals = false;              ///< The device raises its signal when there are completions.
        bool waiter_computes = false;      ///< The worker should wait in `work_on_oldest`.
        std::vector<Core> feeder_cores{};  ///< Cores kept free for the worker.
        /// With little in flight, `submit` blocks only for allocations and releases.
        bool submits_promptly = false;
    };

    virtual ~Device() = default;

    virtual const std::string& name() const = 0;
    virtual DeviceTraits traits() const = 0;
    virtual SubmitCapabilities submit_capabilities() const = 0;

    /// Bytes per second of a direct copy from that device's memory, or 0 if there is none. Peers must be able
    /// to `join`.
    virtual double peer_rate(const Device& /*source*/) const { return 0; }

    /// Whether it can take a copy from that device through pinned memory of its own, as one command. The two
    /// must be able to `join`.
    virtual bool can_relay(const Device& /*source*/) const { return false; }

    /// Joins a device to this one, if the two can wait for each other's commands with no help from the host.
    /// All commands for either then go to this device's `submit`, in the order of their planning, and only
    /// this device collects.
    virtual bool join(Device& /*other*/) { return false; }

    /// Every command gets exactly one completion, which may hold an error. True if some are
    /// ready already and the signal was not raised for them, so that the caller must collect.
    virtual bool submit(std::span<const Command> commands) = 0;

    /// Appends the completions that are ready, without waiting.
    virtual void collect(std::vector<Completion>& completions) = 0;

    /// Waits for all commands, and drops their completions. Call it after `submit` or `collect` has thrown,
    /// which they do only if the host is out of memory.
    virtual void drain() noexcept = 0;

    /// When the next completion is expected, which may be past. None if nothing is in flight.
    virtual std::optional<Seconds> next_due() const = 0;

    /// Returns when the oldest command has ended, or false at once if that is expected to take less than
    /// `least`. The worker calls it while other threads may call the rest.
    virtual bool work_on_oldest(Seconds /*least*/) { return false; }

    /// Host memory that its copy engines can reach, or null. Any thread may call this.
    virtual HostMemory allocate_pinned(Bytes size) = 0;

    /// Pins whole pages where they lie, for as long as the result is held. Null on failure. Any thread may
    /// call this, if the memory `pins_in_place`.
    virtual std::shared_ptr<void> pin_in_place(std::byte* /*start*/, Bytes /*size*/) { return nullptr; }

    /// Shared, because a driver may still call back when the device is gone.
    const std::shared_ptr<Signal>& signal() const { return signal_; }

private:
    std::shared_ptr<Signal> signal_ = std::make_shared<Signal>();
};

}  // namespace chorus
