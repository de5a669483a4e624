#pragma once

#include "chorus/launch.hpp"
#include "exec/executor.hpp"
#include "memory/hazards.hpp"

#include <functional>
#include <list>
#include <memory>
#include <string>
#include <vector>

namespace chorus {

/// The bytes of a buffer that an task may touch.
struct Claim {
    BufferId buffer;
    ByteRange range;
    Hazards::Mode mode;
};

using Claims = SmallVector<Claim>;

/// What an task does to one buffer, to the byte.
struct Effect {
    BufferId buffer;
    ByteSet needed;
    ByteSet written;
};

/// Is told when an task is over, by a thread that holds the engine's lock: so it must be quick, and must
/// not call the engine. It is destroyed without the lock.
class Observer {
public:
    struct Outcome {
        std::string_view error;
        std::span<const DeviceWork> work;  ///< By device. Empty but for a launch.
    };

    virtual ~Observer() = default;
    virtual void finished(const Outcome& outcome) = 0;
};

/// One call of the API, from when it is made until its last step has finished.
/// It is admitted when all earlier tasks on the same bytes are planned, which may be long before they
/// end.
class Task : public StepOwner {
public:
    /// False holds it back, until another's `release_one` returns it.
    virtual bool may_begin() { return true; }

    /// Plans what it can. False if there is more, for when one of its steps has finished.
    virtual bool plan(Seconds now) = 0;

    virtual void step_added(const Step& /*step*/) {}
    virtual void step_finished(const StepGraph::Node& /*node*/, Seconds /*now*/) {}

    virtual void finish(Seconds /*now*/) {}

    /// After `finish`: an task that was held back and may now begin, if any.
    virtual Task* release_one() { return nullptr; }

    /// The host is waiting for these bytes, which this task may be about to write.
    virtual void host_wants(const Claim& /*claim*/) {}
    /// Once it is planned: what is left of it cannot be seen from outside the engine.
    virtual bool seems_finished() const { return unfinished_steps == 0; }
    virtual std::span<const DeviceWork> work() const { return {}; }

    // These are asked only once something has failed.
    /// Of the work that it has not kept.
    virtual std::vector<Effect> effects() const = 0;
    /// Whether it has destroyed old values that it counted on, so that it cannot simply start again.
    virtual bool has_overwritten_its_input() const { return false; }
    /// Takes out of its work each chunk that has run well, if `may_keep` accepts that chunk's effects.
    virtual void keep_finished_chunks(const std::function<bool(std::span<const Effect>)>& /*may_keep*/) {}
    virtual bool is_repeatable() const { return true; }
    /// Why it cannot be planned, whatever its buffers hold.
    virtual std::string obstacle() const { return {}; }
    /// Puts back what it can of the bytes that it has changed, and says which.
    virtual std::vector<std::pair<BufferId, ByteSet>> restore() { return {}; }
    /// Makes it as if it had never been admitted. Gives the buffers of its own that are still to be removed.
    virtual std::vector<BufferId> rewind() { return {}; }

    Claims claims;
    std::string error;
    std::unique_ptr<Observer> observer;

    // TaskGraph's.
    Ticket place_in_line;
    unsigned blockers = 0;
    SmallVector<Task*, 2> followers;

    // The engine's.
    std::uint64_t sequence = 0;
    std::list<std::shared_ptr<Task>>::iterator position;
    std::size_t unfinished_steps = 0;
    bool infallible = false;  ///< No failure interrupts it.
    bool begun = false;
    bool planned = false;
    bool announced = false;
    bool finished = false;
};

/// An task on one buffer that is planned in one go.
class SimpleTask final : public Task {
public:
    SimpleTask(Claim claim, Effect effect, std::function<void()> plan, std::function<void()> finish = {})
        : effect_(std::move(effect)), plan_(std::move(plan)), finish_(std::move(finish)) {
        claims = {claim};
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
