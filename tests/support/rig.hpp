#pragma once

#include "engine/engine.hpp"
#include "support/simulated_device.hpp"

#include <deque>
#include <memory>
#include <vector>

namespace chorus::test {

using Spec = SimulatedDevice::Spec;

/// A card behind a link of 20 GB/s.
Spec card(double speed = 1, Bytes memory = 16 * gibibyte);

/// A CPU that works on host memory.
Spec processor(double speed = 1);

/// Devices of one model.
std::vector<Spec> twins(std::size_t count, const Spec& spec);

/// Devices of different models.
std::vector<Spec> unlike(std::vector<Spec> specs);

Shape line_of(std::uint64_t items, std::uint64_t local = 64);
Shape plane_of(std::uint64_t width, std::uint64_t height);

struct Host {
    double copy_rate = 0;  ///< 0: its copies take no time.
    std::filesystem::path trace{};
};

/// The real engine on simulated devices. Buffers hold 32-bit words.
class Rig {
public:
    using Word = std::uint32_t;

    enum class Mode : std::uint8_t {
        times_only,  ///< On the virtual clock, with no data, so that any size is quick.
        with_data,   ///< On the virtual clock.
        threaded,    ///< With data, real lanes and copy threads.
    };

    struct Argument {
        BufferId buffer;
        Access access;
        Footprint footprint;
        std::shared_ptr<const detail::Combiner> combiner{};
        std::function<Sweep(const Shape&)>
            sweep{};  ///< What only inference can say. It replaces `footprint`.
        Merging merging{};
    };

    struct Kernel {
        SimulatedKernel code;
        std::shared_ptr<ThrottledProfile> profile;
        std::vector<std::shared_ptr<const LaunchFootprint>> footprints{};  ///< Each distinct one so far.
        bool may_be_replayed = false;
    };

    Rig(std::vector<Spec> specs, Mode mode, Policy policy = {}, const Host& host = {});

    Engine& engine() { return *engine_; }
    SimulatedDevice& device(std::size_t index) { return devices_[index]; }
    Seconds now() const { return clock_.now(); }
    void work_on_host(Seconds time) { clock_.pass(time); }

    /// Its contents are on the host, and zero.
    BufferId buffer(std::uint64_t words, bool pinned = true);
    std::span<Word> host(BufferId id, Access access, std::uint64_t first = 0,
                         std::uint64_t count = UINT64_MAX);

    Kernel kernel(Seconds per_item) const;
    LaunchRequest request(Kernel& kernel, const Shape& shape, const std::vector<Argument>& arguments);
    /// Null if it fits no device.
    std::shared_ptr<LaunchTask> launch(Kernel& kernel, const Shape& shape,
                                       const std::vector<Argument>& arguments);
    LaunchReport run(Kernel& kernel, const Shape& shape, const std::vector<Argument>& arguments) {
        return engine_->wait(*launch(kernel, shape, arguments));
    }

    /// The simulated time that `action` takes, with all that it starts.
    template <class Action>
    Seconds time(Action action) {
        engine_->wait_for_all();
        for (SimulatedDevice& device : devices_) device.timeline().clear();
        const Seconds start = now();
        action();
        engine_->wait_for_all();
        return now() - start;
    }

    /// What went through one of a device's queues during the last `time`.
    Bytes moved(std::size_t device, Queue queue);

private:
    Mode mode_;
    VirtualClock clock_;
    std::deque<SimulatedDevice> devices_;
    std::mutex mutex_;
    std::map<BufferId, std::span<Word>> memories_;
    std::unique_ptr<trace::Recorder> recorder_;
    std::optional<Engine> engine_;
};

}  // namespace chorus::test
