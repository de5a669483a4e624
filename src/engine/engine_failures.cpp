// How the engine notices that a device hangs, and starts again after a failure. Losses says what can be
// saved.

#include "engine/engine.hpp"

#include <algorithm>

namespace chorus {

bool Engine::watch_devices() {
    Lock lock(mutex_);
    const bool any_work = machinery_.executor.watch(policy().deadline);
    advance(lock);
    return any_work;
}

/// False if nothing more will ever happen.
bool Engine::advance_simulation() {
    if (machinery_.executor.advance_lanes()) return true;
    if (policy().deadline == 0 || now() < next_watch_) return clock_->advance();
    next_watch_ = now() + policy().deadline / Executor::watches_per_deadline;
    if (watch_devices()) clock_->wake_at(next_watch_);
    return true;
}

bool Engine::has_abandoned_a_device() {
    const Lock lock(mutex_);
    return !haunted_.empty();
}

/// Such an operation stays unfinished until `recover`. One whose own steps went well may still have
/// waited for bytes that never came.
bool Engine::is_interrupted(const Operation& operation) const {
    if (!machinery_.executor.has_wreckage() || operation.infallible) return false;
    const auto is_spoilt = [&](const Claim& claim) { return machinery_.executor.is_spoilt(claim.buffer); };
    return !operation.error.empty() || std::ranges::any_of(operation.claims, is_spoilt);
}

void Engine::recover() {
    std::vector<Operation*> interrupted;
    for (const std::shared_ptr<Operation>& operation : unfinished_) {
        if (operation->begun) interrupted.push_back(operation.get());
    }
    for (const DeviceIndex device : machinery_.losses.take_stock(interrupted)) {
        if (!is_simulated())
            Log::write(machinery_.executor.device_failure(device) + ". It gets no more work");
    }

    admission_ = {};
    to_resume_.clear();
    std::vector<BufferId> left_over;
    for (const std::shared_ptr<Operation>& operation : unfinished_) {
        std::ranges::copy(operation->rewind(), std::back_inserter(left_over));
        operation->begun = operation->planned = false;
        admission_.enqueue(*operation);
    }
    for (const BufferId id : left_over) enter(removal(id));
}

}  // namespace chorus
