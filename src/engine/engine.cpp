#include "engine/engine.hpp"

#include "base/error.hpp"
#include "base/pool_allocator.hpp"

#include <algorithm>

namespace chorus {
namespace {

using Mode = Hazards::Mode;

constexpr std::size_t most_unfinished = 1024;
/// Past this, waking from sleep costs less than a fiftieth of the wait.
constexpr Seconds long_spin = 10 * millisecond;
constexpr Seconds short_spin = 300 * microsecond;

/// With so few steps left, sleeping callers are woken to spin: waking can take longer than those steps do.
constexpr std::size_t final_steps = 4;

/// The most that a killed process loses of its trace.
constexpr Seconds tracing_interval = 0.1;

/// A caller that spins yields, and so takes next to nothing from a CPU device on its core. But where lanes
/// compute, each of its turns enters the driver.
Seconds spin_of_callers(std::span<Device* const> devices, const Engine::Settings& settings) {
    if (settings.execution.lanes_may_spin) return long_spin;
    if (settings.callers_are_awaited) return 0;
    const auto lane_computes = [](const Device* device) { return device->manner().takes_a_hand; };
    return std::ranges::any_of(devices, lane_computes) ? short_spin : long_spin;
}

}  // namespace

Engine::Engine(std::span<Device* const> devices, const Settings& settings)
    : clock_(settings.execution.clock),
      recorder_(settings.execution.recorder),
      caller_spin_(spin_of_callers(devices, settings)),
      own_work_(devices.size()),
      machinery_(devices, settings.policy, settings.execution, settings.log,
                 [this](std::span<Completion> completions) { deliver(completions); }) {
    if (policy().deadline > 0 && !is_simulated())
        watchdog_.emplace("chorus-watchdog", policy().deadline / Executor::watches_per_deadline,
                          [this] { watch_devices(); });
    if (recorder_ != nullptr && !is_simulated())
        trace_writer_.emplace("chorus-trace", tracing_interval, [this] { write_trace(); });
}

Engine::~Engine() {
    settle();
}

void Engine::settle() {
    try {
        wait_for_all();
    } catch (const std::exception& error) {
        machinery_.log("{}", error.what());  // whoever needed the results has been told
    }
    if (recorder_ != nullptr) write_trace();
}

void Engine::write_trace() {
    if (const Lock lock(mutex_); unfinished_.empty()) {
        trace_idle_time();
    } else {
        machinery_.executor.trace_runs_older_than(tracing_interval);
    }
    recorder_->flush();
}

void Engine::trace_idle_time() {
    constexpr Seconds shortest = 10 * microsecond;
    const Span idle{last_finish_, now()};
    if (idle.length() >= shortest)
        recorder_->add({trace::Activity::program, recorder_->label("no work given"), idle});
    last_finish_ = idle.end;
}

BufferId Engine::add_buffer(HostPool::Allocation memory, Bytes size, const Pattern& fill) {
    const Lock lock(mutex_);
    return machinery_.add_buffer(std::move(memory), size, fill);
}

std::shared_ptr<Operation> Engine::removal(BufferId id) {
    auto operation = std::make_shared<SimpleOperation>(
        Claim{id, Schedule::everything, Mode::write}, Effect{id, {}, {}},
        [this, id] { machinery_.remove_buffer(id); }, [this, id] { machinery_.release_buffer(id); });
    operation->infallible = true;
    return operation;
}

void Engine::remove_buffer(BufferId id) {
    Lock lock(mutex_);
    submit(lock, removal(id));
}

void Engine::withdraw_buffer(BufferId id) {
    const auto operation = removal(id);
    Lock lock(mutex_);
    submit(lock, operation);
    wait_until(lock, [&] { return operation->finished; });
}

void Engine::hand_back_buffer(BufferId id, Bytes size) {
    try {
        access(id, ByteRange{0, size}, Access::read);
    } catch (const Error&) {
        withdraw_buffer(id);
        throw;
    }
    withdraw_buffer(id);
}

void Engine::share_with_host(BufferId id, HostSharing sharing) {
    const Lock lock(mutex_);
    machinery_.planner.share_with_host(id, sharing);
}

void Engine::wait_for_host_memory(BufferId id, ByteRange range) {
    const auto operation = std::make_shared<SimpleOperation>(
        Claim{id, range, Mode::write}, Effect{id, {}, {}},
        [this, id, range] { machinery_.planner.follow_host_uses(id, range); });
    Lock lock(mutex_);
    submit(lock, operation);
    wait_until(lock, [&] { return operation->finished; });
}

void Engine::inspect(const std::function<void()>& action) {
    const Lock lock(mutex_);
    action();
}

std::shared_ptr<Operation> Engine::host_access(BufferId id, const ByteSet& bytes, Access access) {
    return std::make_shared<SimpleOperation>(
        Claim{id, bytes.hull(), access == Access::read ? Mode::read : Mode::write},
        // The host changes nothing before the operation is over, but an overwrite gives up the old bytes at
        // once.
        access == Access::overwrite ? Effect{id, {}, bytes} : Effect{id, bytes, {}},
        [this, id, bytes, access] {
            Usage& usage = machinery_.balancer.usage();
            if (access != Access::overwrite) usage.host_read(id, bytes.size());
            if (access != Access::read) usage.host_wrote(id, bytes.size());
            machinery_.planner.host_access(id, bytes, access);
        });
}

void Engine::access(BufferId id, const ByteSet& bytes, Access access, std::unique_ptr<Observer> observer) {
    auto operation = host_access(id, bytes, access);
    operation->observer = std::move(observer);
    Lock lock(mutex_);
    keep_pace(lock, most_unfinished);
    submit(lock, std::move(operation), access != Access::overwrite);
}

void Engine::access(BufferId id, const ByteSet& bytes, Access access) {
    const auto operation = host_access(id, bytes, access);
    Lock lock(mutex_);
    submit(lock, operation, access != Access::overwrite);
    wait_until(lock, [&] { return operation->finished; });
    if (!operation->error.empty()) throw Error(operation->error);
}

void Engine::fill(BufferId id, const ByteSet& bytes, const Pattern& pattern,
                  std::unique_ptr<Observer> observer) {
    auto operation = std::make_shared<SimpleOperation>(
        Claim{id, bytes.hull(), Mode::write}, Effect{id, {}, bytes},
        [this, id, bytes, pattern] { machinery_.planner.fill(id, bytes, pattern); });
    operation->observer = std::move(observer);
    Lock lock(mutex_);
    keep_pace(lock, most_unfinished);
    submit(lock, std::move(operation));
}

void Engine::copy(BufferId source, ByteRange range, BufferId target, Bytes position) {
    transfer({Transfer::Kind::copy, {{source, range, target, Box(range).at(position)}}}, nullptr);
}

void Engine::transfer(Transfer transfer, std::unique_ptr<Observer> observer) {
    auto operation = std::make_shared<TransferOperation>(machinery_, std::move(transfer));
    operation->observer = std::move(observer);
    Lock lock(mutex_);
    keep_pace(lock, most_unfinished);
    submit(lock, std::move(operation));
}

std::vector<Bytes> Engine::excess_demand(DeviceIndex device, const Job& job) {
    const Lock lock(mutex_);
    return machinery_.planner.excess_demand(device, job);
}

std::shared_ptr<LaunchOperation> Engine::launch(LaunchRequest request, std::unique_ptr<Observer> observer) {
    auto operation =
        std::allocate_shared<LaunchOperation>(Recycler<LaunchOperation>(), machinery_, std::move(request));
    operation->observer = std::move(observer);
    if (!is_simulated()) machinery_.executor.help_lanes(false);
    Lock lock(mutex_);
    keep_pace(lock, operation->most_planned_ahead().value_or(most_unfinished));
    submit(lock, operation);
    return operation;
}

LaunchReport Engine::wait(const LaunchOperation& launch) {
    Lock lock(mutex_, std::defer_lock);
    wait_until(lock, [&] { return launch.finished; });
    if (!launch.error.empty()) throw Error(launch.error);
    return launch.report();
}

void Engine::wait_for_all() {
    Lock lock(mutex_);
    wait_until(lock, [this, end = machinery_.next_sequence] {
        return unfinished_.empty() || unfinished_.front()->sequence >= end;
    });
    lock.lock();
    if (!unreported_failure_.empty()) throw Error(std::exchange(unreported_failure_, {}));
}

void Engine::wait_for(std::function<bool()> condition) {
    Lock lock(mutex_);
    wait_until(lock, std::move(condition));
}

void Engine::recheck() {
    Lock lock(mutex_);
    advance(lock);
}

bool Engine::needs_all_cores() {
    const Lock lock(mutex_);
    return !policy().has_spare_core && unfinished_steps_ > 0;
}

std::vector<DeviceWork> Engine::work() {
    const Lock lock(mutex_);
    return {work_.begin(), work_.end()};
}

void Engine::keep_work_in(std::span<DeviceWork> totals) {
    const Lock lock(mutex_);
    std::ranges::copy(work_, totals.begin());
    work_ = totals.first(work_.size());
}

/// A caller too far ahead of the devices waits until they have done half, so that memory stays flat.
void Engine::keep_pace(Lock& lock, std::size_t most_ahead) {
    if (unfinished_.size() < most_ahead) return;
    wait_until(lock, [&] { return unfinished_.size() <= most_ahead / 2; });
    lock.lock();
}

void Engine::enter(std::shared_ptr<Operation> operation) {
    if (recorder_ != nullptr && unfinished_.empty()) trace_idle_time();
    Operation& added = *operation;
    added.sequence = machinery_.next_sequence++;
    added.position = unfinished_.insert(unfinished_.end(), std::move(operation));
    admission_.enqueue(added);
}

void Engine::submit(Lock& lock, std::shared_ptr<Operation> operation, bool host_reads) {
    const Operation& added = *operation;
    enter(std::move(operation));
    if (host_reads && !machinery_.executor.has_wreckage()) {
        for (Operation* blocker : admission_.blockers()) {
            blocker->host_wants(added.claims.front());
            hand_over_steps(*blocker);
        }
    }
    advance(lock);
}

/// Takes the lock held or not, and leaves it unlocked.
void Engine::wait_until(Lock& lock, std::function<bool()> condition) {
    if (!lock) lock.lock();
    if (condition()) return lock.unlock();
    Waiter waiter{std::move(condition)};
    const auto satisfied = [&] { return waiter.satisfied.load(); };
    waiters_.push_back(&waiter);
    lock.unlock();

    while (is_simulated() && !satisfied()) {
        if (!advance_simulation()) {
            std::erase(waiters_, &waiter);
            throw std::logic_error("the simulation is stuck");
        }
    }
    const auto satisfied_with_help = [&] {
        if (!satisfied()) machinery_.executor.help_lanes(true);
        return satisfied();
    };
    while (!spin_until(caller_spin_, satisfied_with_help)) {
        lock.lock();
        waiter.roused = false;
        wake_.wait(lock, [&] { return satisfied() || waiter.roused; });
        lock.unlock();
    }
}

void Engine::deliver(std::span<Completion> completions) {
    Lock lock(mutex_);
    for (Completion& completion : completions) machinery_.executor.complete(std::move(completion));
    advance(lock);
}

void Engine::advance(Lock& lock) {
    const Seconds time = now();
    const std::size_t steps_before = unfinished_steps_;
    for (;;) {
        if (const StepGraph::Node* node = machinery_.executor.next_finished()) {
            step_finished(*node, time);
        } else if (machinery_.executor.has_wreckage()) {
            if (unfinished_steps_ > 0) break;
            recover();
        } else if (!to_resume_.empty()) {
            Operation& operation = *to_resume_.back();
            to_resume_.pop_back();
            plan(operation, time);
        } else if (Operation* operation = admission_.next()) {
            if (operation->may_begin()) plan(*operation, time);
        } else {
            break;
        }
    }
    // A waiter may be gone as soon as it is told.
    const auto told = std::erase_if(waiters_, [](Waiter* waiter) {
        if (!waiter->condition()) return false;
        waiter->satisfied = true;
        return true;
    });
    const bool nearly_done = unfinished_steps_ <= final_steps && steps_before > final_steps;
    for (Waiter* waiter : waiters_) waiter->roused = waiter->roused || nearly_done;
    const auto finished = std::exchange(finished_, {});
    const std::vector<HostMemory> released = std::exchange(machinery_.released, {});
    lock.unlock();
    machinery_.executor.kick();
    if (told > 0 || nearly_done) wake_.notify_all();
}

void Engine::plan(Operation& operation, Seconds now) {
    const bool refused = !std::exchange(operation.begun, true) && !machinery_.losses.lets_begin(operation);
    operation.planned = refused || operation.plan(now);
    if (operation.planned && !refused) {
        for (const Claim& claim : operation.claims)
            machinery_.planner.return_shared_bytes(claim.buffer, claim.range);
    }
    hand_over_steps(operation);
    if (!operation.planned) return;
    if (!policy().keep_host_copy) admission_.planned(operation);
    finish_if_done(operation, now);
}

void Engine::hand_over_steps(Operation& operation) {
    std::vector<Step>& steps = machinery_.planner.schedule().steps();
    for (Step& step : steps) {
        ++operation.unfinished_steps;
        ++unfinished_steps_;
        operation.step_added(step);
        machinery_.executor.add(std::move(step), operation);
    }
    steps.clear();
}

void Engine::step_finished(const StepGraph::Node& node, Seconds now) {
    auto& operation = static_cast<Operation&>(*node.owner);
    const bool abandoned = machinery_.executor.is_abandoned(node.step.device);
    machinery_.planner.schedule().retire(node.step.ticket, !abandoned);
    if (abandoned) haunted_.push_back(*operation.position);
    if (node.completion.error.empty() && node.step.device != the_host) {
        account(node, work_[node.step.device]);
    } else if (operation.error.empty() && !operation.infallible) {
        operation.error = node.completion.error;
    }
    machinery_.host_copies.step_finished(node);
    operation.step_finished(node, now);
    --operation.unfinished_steps;
    --unfinished_steps_;

    if (operation.planned) {
        finish_if_done(operation, now);
    } else if (std::ranges::find(to_resume_, &operation) == to_resume_.end()) {
        to_resume_.push_back(&operation);
    }
}

void Engine::finish_if_done(Operation& operation, Seconds now) {
    if (is_interrupted(operation)) return;
    if (operation.observer && !operation.announced && operation.seems_finished()) {
        operation.announced = true;
        operation.observer->finished({operation.error, operation.work()});
    }
    if (operation.unfinished_steps > 0) return;
    machinery_.losses.finished(operation);
    if (unreported_failure_.empty()) unreported_failure_ = operation.error;
    // With a host copy, an operation's inputs stay as they are until it can no longer have to run again.
    if (policy().keep_host_copy) admission_.planned(operation);
    operation.finish(now);
    while (Operation* released = operation.release_one()) admission_.admit(*released);
    operation.finished = true;
    last_finish_ = now;
    finished_.splice(finished_.end(), unfinished_, operation.position);
}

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
