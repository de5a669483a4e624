/// A task is one request to the engine, such as a launch, a copy or a host access, from its submission until
/// its last step has finished. The task graph decides when a task may be planned.
#pragma once

#include "chorus/launch.hpp"
#include "exec/executor.hpp"
#include "memory/hazards.hpp"

#include <deque>
#include <functional>
#include <list>

namespace chorus {

/// The bytes of a buffer that a task may touch.
struct Claim {
    BufferId buffer;
    ByteRange range;
    Hazards::Mode mode;
};

using Claims = SmallVector<Claim>;

/// What a task does to one buffer, to the byte.
struct Effect {
    BufferId buffer;
    ByteSet needed;
    ByteSet written;
};

/// Is notified of a task's progress. The functions run under the engine's lock, so they must be quick and
/// must not call the engine. The destructor runs without the lock.
class Observer {
public:
    struct Outcome {
        std::string_view error;
        std::span<const DeviceWork> work;  ///< By device. Empty but for a launch.
    };

    virtual ~Observer() = default;
    /// The task has its place in the program's order.
    virtual void submitted() noexcept {}
    virtual void finished(const Outcome& outcome) = 0;
};

class Task;
struct Partials;

/// Bounds how many launches of one kernel are planned ahead, so that later ones profit from the timings.
struct Throttle {
    std::size_t in_flight = 0;
    std::deque<Task*> held_back;
};

/// A copy within the host that puts old values back after a failure.
struct Restoration {
    std::shared_ptr<const std::byte> from;
    std::byte* to;
    Bytes size;
};

class Task : public StepOwner {
public:
    /// Null if the task is never throttled.
    virtual Throttle* throttle() { return nullptr; }
    virtual bool throttle_is_full() const { return false; }
    /// How many tasks may be unfinished before its caller has to wait.
    virtual std::size_t most_planned_ahead() const { return SIZE_MAX; }
    /// Whether the task does something that no claim shows, such as printing.
    virtual bool has_side_effects() const { return false; }

    /// Whether the task only combines more into a buffer's partial results, which can then stay apart.
    virtual bool adds_to(BufferId /*id*/, const Partials& /*partials*/) const { return false; }
    /// Called just before the task gets its place in the program's order.
    virtual void claim_partials() {}

    /// Called once before the first `plan`, even if the task is then refused.
    virtual void name_outputs() {}
    /// Plans as much as possible. After false, it is called again when one of the task's steps has finished.
    virtual bool plan(Seconds now) = 0;
    virtual void step_added(Step& /*step*/) {}
    virtual void step_finished(const StepGraph::Node& /*node*/, Seconds /*now*/) {}
    virtual void finish(Seconds /*now*/) {}

    /// The host is waiting for these bytes, which this task may be about to write.
    virtual void host_wants(const Claim& /*claim*/) {}
    /// Whether the remaining steps of a planned task are invisible from outside the engine.
    virtual bool seems_finished() const { return unfinished_steps == 0; }
    virtual std::span<const DeviceWork> work() const { return {}; }
    /// Whether the task, which has finished, has left all that it used on the devices.
    virtual bool leaves_data_resident() const { return false; }

    // The next six are for recovery, and are called only after a failure.
    /// The effects of the work that would have to run again.
    virtual std::vector<Effect> effects() const = 0;
    /// Whether the task has destroyed old values that it needs, so that it cannot simply start again.
    virtual bool has_overwritten_its_input() const { return false; }
    /// Marks each successful chunk as not to be redone, if `may_keep` accepts that chunk's effects.
    virtual void keep_finished_chunks(const std::function<bool(std::span<const Effect>)>& /*may_keep*/) {}
    /// Why the task cannot be planned, whatever its buffers hold. Empty if it can.
    virtual std::string obstacle() const { return {}; }
    /// Returns the changed bytes that the task can restore, and appends the copies that restore them.
    virtual std::vector<std::pair<BufferId, ByteSet>> restore(std::vector<Restoration>& /*copies*/) {
        return {};
    }
    /// Resets the task to its state before planning.
    virtual void rewind() {}

    Claims claims;
    std::string error;
    std::unique_ptr<Observer> observer;
    std::vector<BufferId> temporaries;  ///< The task's own buffers that are not yet released.

    // The engine and the task graph set these.
    std::uint64_t sequence = 0;  ///< Its place in the program's order.
    std::size_t unfinished_steps = 0;
    bool infallible = false;  ///< No failure interrupts it.
    bool is_host_access = false;
    bool is_internal = false;  ///< Chorus asked for it and handles its failure, so the program is not told.
    bool is_tile =
        false;  ///< It must be planned in its turn, or its data would be evicted before it is used.
    bool holds_claims = false;  ///< Later tasks on its bytes wait for its end, not only its plan.
    bool begun = false;
    bool planned = false;
    bool announced = false;  ///< Its observer has been told that it is finished.
    bool finished = false;

private:
    friend class TaskGraph;

    std::list<std::shared_ptr<Task>>::iterator position_;
    Ticket ticket_;
    unsigned predecessors_ = 0;
    SmallVector<Task*, 2> successors_;
    Task* next_in_turn_ = nullptr;
    Throttle* admitted_by_ = nullptr;  ///< The throttle that counts this task as in flight.
};

/// A task that is planned in one go.
class SimpleTask final : public Task {
public:
    SimpleTask(Claims claimed, Effect effect, std::function<void()> plan, std::function<void()> finish = {})
        : effect_(std::move(effect)), plan_(std::move(plan)), finish_(std::move(finish)) {
        claims = std::move(claimed);
    }

    bool plan(Seconds /*now*/) override {
        plan_();
        return true;
    }

    void finish(Seconds /*now*/) override {
        if (finish_) finish_();
    }

    std::vector<Effect> effects() const override { return {effect_}; }

private:
    Effect effect_;
    std::function<void()> plan_;
    std::function<void()> finish_;
};

}  // namespace chorus
