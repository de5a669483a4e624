/// Submits commands to one device, and to any that are joined to it, and collects their completions. A
/// driver's "non-blocking" calls can block, and its own waits burn a core, so each device has a thread that
/// does both without delaying the others.
#pragma once

#include "providers/device.hpp"

#include <atomic>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace chorus {

/// Completions from one device, or from the host's copy threads.
struct Delivery {
    DeviceId device;
    std::span<Completion> completions;
    std::size_t dropped = 0;  ///< Commands that are over but get no completion, because of an exception.
};

/// Called on the thread that noticed the completions, with no lock held. It never throws.
using Deliver = std::function<void(const Delivery&)>;

class DeviceWorker {
public:
    /// Without a thread, someone must call `advance`. `may_spin` says that a core is free for short waits,
    /// and `is_alone` that no other device is in use.
    DeviceWorker(DeviceId id, Device& device, Deliver deliver, bool threaded, bool may_spin,
                 bool is_alone = false);
    DeviceWorker(const DeviceWorker&) = delete;
    DeviceWorker& operator=(const DeviceWorker&) = delete;
    ~DeviceWorker() { stop(); }

    void stop();

    /// Once a worker has dropped commands it also drops later ones, which may depend on them,
    /// until this call.
    void resume() { dropping_ = false; }

    /// Queues a command until `kick`. This is cheap enough to do under a lock.
    void post(const Command& command);
    /// Submits the queued commands, unless they are short and the device is busy, so that they
    /// can be batched.
    void kick();

    /// Has the worker's thread submit the queued commands, if that is its job. This too may be done under a
    /// lock.
    void wake() {
        if (any_posted_ && !submit_capabilities_.submits_at_once) device_.signal()->raise();
    }

    /// Submits what is queued and delivers what has finished. False if there was nothing to do.
    bool advance();

    /// Delivers completions without waiting for the worker's thread to wake. Any thread may call it. If the
    /// caller `is_waiting`, all queued commands are submitted too.
    void help(bool is_waiting);

private:
    enum class Submitted : std::uint8_t { nothing, all_in_flight, some_finished };

    void flush();
    void submit_as_caller();
    void poll_as_caller();
    // These three need `device_mutex_`.
    Submitted submit_posted();
    void drop_all();
    /// The list must be empty. Whoever delivers the completions must `kick` afterwards, as `Deliver` does.
    void collect(std::vector<Completion>& completions);

    bool deliver(std::vector<Completion>& completions);
    bool is_awaited() const;
    void deliver_deferred();
    void stand_by();
    void wait();

    const DeviceId id_;
    Device& device_;
    const Device::SubmitCapabilities submit_capabilities_;
    const Deliver deliver_;
    const bool may_spin_;
    /// A program that waits after each launch would pay for two hand-overs between threads. So on a sole
    /// device, callers submit while little is in flight, and poll while they wait.
    const bool callers_drive_;

    std::mutex posted_mutex_;
    std::vector<Command> posted_;
    Seconds posted_time_ = 0;
    std::atomic<bool> may_gather_ = false;
    std::atomic<bool> needs_kick_ = false;
    std::atomic<bool> any_posted_ = false;
    std::atomic<bool> may_block_ = false;  ///< Submitting the posted commands may take long.
    /// If callers drive, these two say whether all posted commands run kernels, and if so in how many calls.
    std::atomic<bool> only_kernels_ = false;
    std::atomic<std::size_t> posted_calls_ = 0;

    std::mutex device_mutex_;  ///< Taken before `posted_mutex_`, so that commands stay in order.
    std::vector<Command> batch_;
    std::atomic<std::size_t> in_flight_ = 0;

    std::atomic<bool> dropping_ = false;
    std::atomic<std::size_t> dropped_ = 0;  ///< Not yet delivered.
    std::vector<Completion> completions_;
    std::optional<Seconds> idle_since_;  ///< When the thread first slept after its last useful work.
    Seconds worked_at_ = 0;              ///< When the thread last submitted or collected, if callers drive.
    std::atomic<bool> stopping_ = false;
    /// Until this time a caller is active, so the worker does not sleep, and defers completions to
    /// that caller. With short kernels delivery is half of the worker's work, and submission needs all
    /// of its time.
    std::atomic<Seconds> awaited_until_ = 0;
    std::atomic<Seconds> driven_until_ = 0;  ///< Until this time the worker leaves the device to a caller.
    std::atomic<bool> wakes_by_itself_ = false;  ///< The worker is in a short sleep, and will then collect.
    std::atomic<Seconds> worker_submitted_at_ = 0;
    std::atomic<bool> worker_has_burst_ = false;  ///< It has submitted since a caller last waited.
    std::vector<Completion> deferred_;            ///< Under `posted_mutex_`.
    std::atomic<bool> any_deferred_ = false;
    std::thread thread_;
};

}  // namespace chorus
