#pragma once

#include "exec/copy_pool.hpp"
#include "exec/host_pool.hpp"
#include "exec/lane.hpp"
#include "exec/step_graph.hpp"
#include "plan/mover.hpp"

#include <deque>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace chorus {

/// What only a launch knows about its run and merge steps.
class LaunchDetails {
public:
    virtual ~LaunchDetails() = default;
    virtual Command command(const Step& step, const step::Run& run) const = 0;
    virtual std::span<const BufferId> buffers(DeviceIndex device) const = 0;
    virtual std::uint64_t items(SliceRange slices) const = 0;
    virtual bool writes(std::size_t slot) const = 0;
    /// The work of a merge step, given where its buffers are. Any thread may do any part of it.
    virtual CopyPool::Task merge(const step::Merge& merge, std::byte* target,
                                 SmallVector<const std::byte*> sources) const = 0;
};

/// The operation that a step belongs to.
class StepOwner {
public:
    virtual ~StepOwner() = default;
    virtual const LaunchDetails* launch() const { return nullptr; }
};

/// Carries out steps on the devices' lanes and the copy threads.
///
/// A failure is never silent. The device that failed runs nothing more. Every buffer that a failed step was
/// to write is spoilt, and so is whatever is computed from it; all other data stays good.
///
/// Not thread-safe, except for `kick` and `host_pool`.
class Executor {
public:
    struct Threads {
        bool lanes = true;
        unsigned copiers = 0;
        bool may_spin = false;
    };

    Executor(std::span<Device* const> devices, Threads threads, const Deliver& deliver);
    Executor(const Executor&) = delete;
    Executor& operator=(const Executor&) = delete;
    ~Executor();

    HostPool& host_pool() { return host_pool_; }
    void attach(BufferId id, std::byte* memory);
    /// Its offsets are addresses. It is never spoilt: a read that fails says so itself.
    void attach_address_space(BufferId id);

    bool any_failure() const { return any_failure_; }

    /// Empty while all is well.
    const std::string& buffer_failure(BufferId id) const { return buffers_[id].failure; }
    const std::string& device_failure(DeviceIndex device) const { return devices_[device].failure; }

    void add(Step&& step, StepOwner& owner) { graph_.add(std::move(step), owner); }
    void complete(Completion&& completion);

    /// Starts what can start, and returns a finished step if there is one. It is good until the next `add`.
    const StepGraph::Node* next_finished();

    /// Sends off what was started. Call it with no lock held, since it may enter a driver.
    void kick();

    /// For a caller that spins while it waits. Call it with no lock held.
    void help_lanes();

    /// For lanes without threads.
    bool advance_lanes();

private:
    struct BufferEntry {
        std::byte* memory = nullptr;
        std::string failure;
    };

    struct DeviceEntry {
        Device* device;
        Link link;
        std::array<HostMemory, 2 * staging_ring_size / staging_segment> staging{};
        std::string failure{};
    };

    void start(StepGraph::Node& node);
    void start_on_host(const StepGraph::Node& node);
    Command command_for(const StepGraph::Node& node);
    Command copy_command(const Step& step, const step::Copy& copy);
    std::byte* address(const Location& location);
    std::string spoilt_input(const StepGraph::Node& node) const;
    void spoil_outputs(const StepGraph::Node& node);

    HostPool host_pool_;
    std::vector<BufferEntry> buffers_;
    std::vector<DeviceEntry> devices_;
    std::optional<BufferId> address_space_;
    bool any_failure_ = false;
    StepGraph graph_;

    // Last, so that the threads end before anything that they use.
    std::deque<Lane> lanes_;
    CopyPool copy_pool_;
};

}  // namespace chorus
