#pragma once

#include "providers/device.hpp"

#include <atomic>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace chorus {

/// News of finished work from one device, or from the host's copy threads.
struct Delivery {
    DeviceId device;
    std::span<Completion> completions;
    std::size_t dropped = 0;  ///< Commands that are over but get no completion, because of an exception.
};

/// Is called on the thread that noticed the news, with no lock held. It never throws.
using Deliver = std::function<void(const Delivery&)>;

/// Feeds one device and watches it. A driver's "non-blocking" calls can block, and its own ways of waiting
/// burn a core, so each device has a thread that does both without holding up any other.
class DeviceWorker {
public:
    /// Without a thread, someone must call `advance`. `may_spin` says that a core is free for short waits.
    DeviceWorker(DeviceId id, Device& device, Deliver deliver, bool threaded, bool may_spin);
    DeviceWorker(const DeviceWorker&) = delete;
    DeviceWorker& operator=(const DeviceWorker&) = delete;
    ~DeviceWorker() { stop(); }

    void stop();

    /// After it has dropped commands it drops all later ones, which may depend on those, until this is
    /// called.
    void resume() { dropping_ = false; }

    /// Queues a command, cheaply enough to be done under a lock. It goes nowhere until `kick`.
    void post(const Command& command);
    /// Sends off what is queued, unless it is short and the device is still busy.
    void kick();

    /// Submits what is queued and delivers what has finished. False if there was nothing to do.
    bool advance();

    /// Delivers what has finished without waiting for the worker's thread to wake. Any thread may call it.
    /// For one that `is_waiting`, nothing stays queued.
    void help(bool is_waiting);

private:
    enum class Submitted : std::uint8_t { nothing, all_in_flight, some_finished };

    void send_off();
    // These three need `device_mutex_`.
    Submitted submit_posted();
    void drop_all();
    /// Into an empty list. Whoever delivers them must `kick` afterwards, as `Deliver` does.
    void collect(std::vector<Completion>& completions);

    bool deliver(std::vector<Completion>& completions);
    bool is_awaited() const;
    void deliver_left();
    void wait();

    const DeviceId id_;
    Device& device_;
    const Device::SubmitCapabilities submit_capabilities_;
    const Deliver deliver_;
    const bool may_spin_;

    std::mutex posted_mutex_;
    std::vector<Command> posted_;
    Seconds posted_time_ = 0;
    std::atomic<bool> may_gather_ = false;
    std::atomic<bool> needs_kick_ = false;

    std::mutex device_mutex_;  ///< Taken before `posted_mutex_`, so that commands stay in order.
    std::vector<Command> batch_;
    std::atomic<std::size_t> in_flight_ = 0;

    std::atomic<bool> dropping_ = false;
    std::atomic<std::size_t> dropped_ = 0;  ///< Not yet delivered.
    std::vector<Completion> completions_;
    std::optional<Seconds> last_news_;  ///< When its thread first slept after it last had something to do.
    std::atomic<bool> stopping_ = false;
    /// A caller is at hand until then. The worker does not sleep, and leaves completions for it to deliver:
    /// with short kernels that is half of the worker's work, and the driver needs all of its time.
    std::atomic<Seconds> awaited_until_ = 0;
    std::vector<Completion> left_;  ///< Under `posted_mutex_`.
    std::atomic<bool> any_left_ = false;
    std::thread thread_;
};

}  // namespace chorus
