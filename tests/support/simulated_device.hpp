#pragma once

#include "providers/device.hpp"
#include "support/virtual_clock.hpp"

#include <array>
#include <deque>
#include <functional>
#include <map>
#include <random>

namespace chorus {

/// A simulated kernel's view of one chunk.
class SimulatedChunk {
public:
    struct Window {
        std::span<std::byte> bytes;
        const ByteSet* pages = nullptr;  ///< Of a sparse block.
    };

    SimulatedChunk(const command::Run& run, const Chunk& box, std::vector<Window> windows)
        : ids(box), run_(run), windows_(std::move(windows)) {}

    /// An element of the buffer that is argument number `argument`. Throws outside the device's window.
    template <class T>
    T& at(std::size_t argument, std::uint64_t index) const {
        return *reinterpret_cast<T*>(address(argument, index * sizeof(T), sizeof(T)));
    }

    const Chunk ids;

private:
    std::byte* address(std::size_t argument, Bytes position, Bytes size) const;

    const command::Run& run_;
    std::vector<Window> windows_;
};

struct SimulatedKernel : DeviceKernel {
    std::function<Seconds(const Chunk&)> cost;  ///< On a device of speed 1.
    /// How much longer a chunk takes, while compute units stand idle that the next kernel could use.
    std::function<Seconds(const Chunk&)> tail;
    std::function<void(const SimulatedChunk&)> body;

    bool may_share_a_command() const override { return true; }
};

/// A device that exists only as numbers. It runs under the real planner and executor, for tests and for
/// projections, and is stricter than hardware: new memory is garbage, and every access is checked.
class SimulatedDevice final : public Device {
public:
    struct Spec {
        std::string name = "simulated";
        DeviceTraits traits{};
        std::function<double(Seconds now)> speed = [](Seconds) { return 1.0; };
        bool holds_data = true;  ///< Without data, sizes cost no memory and only the times are right.
        bool can_pin = true;
        double peer_rate = 0;  ///< Two devices are peers if both have one.
        bool joins = false;    ///< It can be joined even though it has no peers.
        double jitter = 0;     ///< Each command takes up to this many times longer, at random.
        std::uint64_t seed = 1;
        std::uint64_t failing_run = 0;  ///< This kernel run fails, counting from 1.
        std::uint64_t failing_command =
            0;                 ///< So does this command of any kind, and leaves garbage where it writes.
        bool refuses = false;  ///< That command and all later ones fail at once instead, and touch nothing.
        std::uint64_t stalling_command = 0;  ///< This one takes `stall` longer.
        Seconds stall = 0;
        Seconds compile_time = 0;  ///< Its first kernel waits so long, which no stamp shows.
        std::function<Seconds(Seconds taken)> reported_time = [](Seconds taken) { return taken; };
        std::function<Seconds(Seconds now)> own_clock = [](Seconds now) { return now; };

        bool can_join() const { return joins || peer_rate > 0; }
    };

    struct Event {
        Queue queue;
        Seconds start;
        Seconds end;
        Bytes bytes;
        SliceRange slices;
    };

    /// With no clock, it keeps real time and has a real worker.
    SimulatedDevice(Spec spec, VirtualClock* clock)
        : spec_(std::move(spec)), clock_(clock), random_(spec_.seed) {}

    const std::string& name() const override { return spec_.name; }
    DeviceTraits traits() const override { return spec_.traits; }
    SubmitCapabilities submit_capabilities() const override { return {.submits_at_once = clock_ != nullptr}; }
    bool submit(std::span<const Command> commands) override;
    void collect(std::vector<Completion>& completions) override;
    void drain() noexcept override;
    double peer_rate(const Device& source) const override;
    bool join(Device& other) override;
    std::shared_ptr<void> pin_in_place(std::byte* start, Bytes size) override;
    std::optional<Seconds> next_due() const override;
    HostMemory allocate_pinned(Bytes size) override {
        ++pinned_blocks_;
        return spec_.can_pin ? allocate_pageable(size) : nullptr;
    }

    /// The transfers and kernels so far. Clear it at will.
    std::vector<Event>& timeline() { return timeline_; }
    Bytes peak_memory() const { return peak_memory_; }
    std::uint64_t allocations() const { return allocations_; }
    /// How many have been asked for.
    std::size_t pinned_blocks() const { return pinned_blocks_; }
    Bytes pinned_in_place() const { return *pinned_in_place_; }

private:
    struct Pending {
        SimulatedDevice* device;
        Command command;
        Seconds start;
        Seconds end;
        bool fails;
    };

    struct Block {
        Bytes size;
        std::byte* view_of;
        std::vector<std::byte> own;
        std::optional<ByteSet> pages;

        Bytes memory() const { return view_of != nullptr ? 0 : pages ? pages->size() : size; }
    };

    Seconds now() const { return clock_ != nullptr ? clock_->now() : steady_now(); }
    void accept(const Command& command);
    Span enqueue(const Command& command, Seconds stall);
    bool is_bounced(const Command& command) const;
    void check_sharing(const Command& command, Seconds start, Seconds end) const;
    Seconds duration(const Command& command, Seconds start);
    void carry_out(const Pending& pending);
    void botch(const Pending& pending);
    void allocate(const command::Allocate& request);
    void run(const command::Run& run);
    std::span<std::byte> bytes(BlockId id, const Box& rows);
    const std::byte* bytes_for_peer(const command::Copy& copy) const;

    Spec spec_;
    VirtualClock* clock_;
    SimulatedDevice* leader_ = this;  ///< It holds the commands of all joined devices.
    std::atomic<std::size_t> pinned_blocks_ = 0;
    const std::shared_ptr<std::atomic<Bytes>> pinned_in_place_ = std::make_shared<std::atomic<Bytes>>();
    std::mt19937_64 random_;
    std::array<Seconds, queue_count> free_at_{};
    Seconds last_tail_ = 0;
    std::multimap<Seconds, Pending> pending_;  ///< By when it ends.
    std::vector<Completion> refused_;
    std::map<BlockId, Block> blocks_;
    std::vector<Event> timeline_;
    Bytes memory_used_ = 0;
    Bytes peak_memory_ = 0;
    std::uint64_t allocations_ = 0;
    std::uint64_t runs_ = 0;
    std::uint64_t commands_ = 0;
};

}  // namespace chorus
