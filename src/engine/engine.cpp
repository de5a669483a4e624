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

/// A caller that spins yields, and so takes next to nothing from a CPU device on its core. But where workers
/// compute, each of its turns enters the driver.
Seconds spin_of_callers(std::span<Device* const> devices, const Engine::Settings& settings) {
    if (settings.execution.workers_may_spin) return long_spin;
    if (settings.callers_are_awaited) return 0;
    const auto worker_computes = [](const Device* device) {
        return device->submit_capabilities().waiter_computes;
    };
    return std::ranges::any_of(devices, worker_computes) ? short_spin : long_spin;
}

}  // namespace

Engine::Engine(std::span<Device* const> devices, const Settings& settings)
    : clock_(settings.execution.clock),
      recorder_(settings.execution.recorder),
      caller_spin_(spin_of_callers(devices, settings)),
      own_work_(devices.size()),
      state_(devices, settings.policy, settings.execution, settings.log,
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
        state_.log("{}", error.what());  // whoever needed the results has been told
    }
    if (recorder_ != nullptr) write_trace();
}

void Engine::write_trace() {
    if (const Lock lock(mutex_); unfinished_.empty()) {
        trace_idle_time();
    } else {
        state_.executor.trace_runs_older_than(tracing_interval);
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
    return state_.add_buffer(std::move(memory), size, fill);
}

std::shared_ptr<Task> Engine::removal(BufferId id) {
    auto task = std::make_shared<SimpleTask>(
        Claim{id, Schedule::everything, Mode::write}, Effect{id, {}, {}},
        [this, id] { state_.remove_buffer(id); }, [this, id] { state_.release_buffer(id); });
    task->infallible = true;
    return task;
}

void Engine::remove_buffer(BufferId id) {
    Lock lock(mutex_);
    submit(lock, removal(id));
}

void Engine::withdraw_buffer(BufferId id) {
    const auto task = removal(id);
    Lock lock(mutex_);
    submit(lock, task);
    wait_until(lock, [&] { return task->finished; });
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
    state_.planner.share_with_host(id, sharing);
}

void Engine::wait_for_host_memory(BufferId id, ByteRange range) {
    const auto task =
        std::make_shared<SimpleTask>(Claim{id, range, Mode::write}, Effect{id, {}, {}},
                                     [this, id, range] { state_.planner.follow_host_uses(id, range); });
    Lock lock(mutex_);
    submit(lock, task);
    wait_until(lock, [&] { return task->finished; });
}

void Engine::inspect(const std::function<void()>& action) {
    const Lock lock(mutex_);
    action();
}

std::shared_ptr<Task> Engine::host_access(BufferId id, const ByteSet& bytes, Access access) {
    return std::make_shared<SimpleTask>(
        Claim{id, bytes.hull(), access == Access::read ? Mode::read : Mode::write},
        // The host changes nothing before the task is over, but an overwrite gives up the old bytes at
        // once.
        access == Access::overwrite ? Effect{id, {}, bytes} : Effect{id, bytes, {}},
        [this, id, bytes, access] {
            Usage& usage = state_.balancer.usage();
            if (access != Access::overwrite) usage.host_read(id, bytes.size());
            if (access != Access::read) usage.host_wrote(id, bytes.size());
            state_.planner.host_access(id, bytes, access);
        });
}

void Engine::access(BufferId id, const ByteSet& bytes, Access access, std::unique_ptr<Observer> observer) {
    auto task = host_access(id, bytes, access);
    task->observer = std::move(observer);
    Lock lock(mutex_);
    apply_backpressure(lock, most_unfinished);
    submit(lock, std::move(task), access != Access::overwrite);
}

void Engine::access(BufferId id, const ByteSet& bytes, Access access) {
    const auto task = host_access(id, bytes, access);
    Lock lock(mutex_);
    submit(lock, task, access != Access::overwrite);
    wait_until(lock, [&] { return task->finished; });
    if (!task->error.empty()) throw Error(task->error);
}

void Engine::fill(BufferId id, const ByteSet& bytes, const Pattern& pattern,
                  std::unique_ptr<Observer> observer) {
    auto task =
        std::make_shared<SimpleTask>(Claim{id, bytes.hull(), Mode::write}, Effect{id, {}, bytes},
                                     [this, id, bytes, pattern] { state_.planner.fill(id, bytes, pattern); });
    task->observer = std::move(observer);
    Lock lock(mutex_);
    apply_backpressure(lock, most_unfinished);
    submit(lock, std::move(task));
}

void Engine::copy(BufferId source, ByteRange range, BufferId target, Bytes position) {
    transfer({Transfer::Kind::copy, {{source, range, target, Box(range).at(position)}}}, nullptr);
}

void Engine::transfer(Transfer transfer, std::unique_ptr<Observer> observer) {
    auto task = std::make_shared<TransferTask>(state_, std::move(transfer));
    task->observer = std::move(observer);
    Lock lock(mutex_);
    apply_backpressure(lock, most_unfinished);
    submit(lock, std::move(task));
}

std::vector<Bytes> Engine::excess_demand(DeviceIndex device, const LaunchView& launch) {
    const Lock lock(mutex_);
    return state_.planner.excess_demand(device, launch);
}

std::shared_ptr<LaunchTask> Engine::launch(LaunchRequest request, std::unique_ptr<Observer> observer) {
    auto task = std::allocate_shared<LaunchTask>(PoolAllocator<LaunchTask>(), state_, std::move(request));
    task->observer = std::move(observer);
    if (!is_simulated()) state_.executor.help_workers(false);
    Lock lock(mutex_);
    apply_backpressure(lock, task->most_planned_ahead().value_or(most_unfinished));
    submit(lock, task);
    return task;
}

LaunchReport Engine::wait(const LaunchTask& launch) {
    Lock lock(mutex_, std::defer_lock);
    wait_until(lock, [&] { return launch.finished; });
    if (!launch.error.empty()) throw Error(launch.error);
    return launch.report();
}

void Engine::wait_for_all() {
    Lock lock(mutex_);
    wait_until(lock, [this, end = state_.next_sequence] {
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
void Engine::apply_backpressure(Lock& lock, std::size_t most_ahead) {
    if (unfinished_.size() < most_ahead) return;
    wait_until(lock, [&] { return unfinished_.size() <= most_ahead / 2; });
    lock.lock();
}

void Engine::enter(std::shared_ptr<Task> task) {
    if (recorder_ != nullptr && unfinished_.empty()) trace_idle_time();
    Task& added = *task;
    added.sequence = state_.next_sequence++;
    added.position = unfinished_.insert(unfinished_.end(), std::move(task));
    graph_.enqueue(added);
}

void Engine::submit(Lock& lock, std::shared_ptr<Task> task, bool host_reads) {
    const Task& added = *task;
    enter(std::move(task));
    if (host_reads && !state_.executor.has_failure()) {
        for (Task* blocker : graph_.blockers()) {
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
        if (!satisfied()) state_.executor.help_workers(true);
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
    for (Completion& completion : completions) state_.executor.complete(std::move(completion));
    advance(lock);
}

void Engine::advance(Lock& lock) {
    const Seconds time = now();
    const std::size_t steps_before = unfinished_steps_;
    for (;;) {
        if (const StepGraph::Node* node = state_.executor.next_finished()) {
            step_finished(*node, time);
        } else if (state_.executor.has_failure()) {
            if (unfinished_steps_ > 0) break;
            recover();
        } else if (!to_resume_.empty()) {
            Task& task = *to_resume_.back();
            to_resume_.pop_back();
            plan(task, time);
        } else if (Task* task = graph_.next()) {
            if (task->may_begin()) plan(*task, time);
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
    const std::vector<HostMemory> released = std::exchange(state_.released, {});
    lock.unlock();
    state_.executor.kick();
    if (told > 0 || nearly_done) wake_.notify_all();
}

void Engine::plan(Task& task, Seconds now) {
    const bool refused = !std::exchange(task.begun, true) && !state_.recovery.admits(task);
    task.planned = refused || task.plan(now);
    if (task.planned && !refused) {
        for (const Claim& claim : task.claims) state_.planner.return_shared_bytes(claim.buffer, claim.range);
    }
    hand_over_steps(task);
    if (!task.planned) return;
    if (!policy().keep_host_copy) graph_.planned(task);
    finish_if_done(task, now);
}

void Engine::hand_over_steps(Task& task) {
    std::vector<Step>& steps = state_.planner.schedule().steps();
    for (Step& step : steps) {
        ++task.unfinished_steps;
        ++unfinished_steps_;
        task.step_added(step);
        state_.executor.add(std::move(step), task);
    }
    steps.clear();
}

void Engine::step_finished(const StepGraph::Node& node, Seconds now) {
    auto& task = static_cast<Task&>(*node.owner);
    const bool abandoned = state_.executor.is_abandoned(node.step.device);
    state_.planner.schedule().retire(node.step.ticket, !abandoned);
    if (abandoned) leaked_.push_back(*task.position);
    if (node.completion.error.empty() && node.step.device != the_host) {
        account(node, work_[node.step.device]);
    } else if (task.error.empty() && !task.infallible) {
        task.error = node.completion.error;
    }
    state_.host_copies.step_finished(node);
    task.step_finished(node, now);
    --task.unfinished_steps;
    --unfinished_steps_;

    if (task.planned) {
        finish_if_done(task, now);
    } else if (std::ranges::find(to_resume_, &task) == to_resume_.end()) {
        to_resume_.push_back(&task);
    }
}

void Engine::finish_if_done(Task& task, Seconds now) {
    if (is_interrupted(task)) return;
    if (task.observer && !task.announced && task.seems_finished()) {
        task.announced = true;
        task.observer->finished({task.error, task.work()});
    }
    if (task.unfinished_steps > 0) return;
    state_.recovery.finished(task);
    if (unreported_failure_.empty()) unreported_failure_ = task.error;
    // With a host copy, an task's inputs stay as they are until it can no longer have to run again.
    if (policy().keep_host_copy) graph_.planned(task);
    task.finish(now);
    while (Task* released = task.release_one()) graph_.admit(*released);
    task.finished = true;
    last_finish_ = now;
    finished_.splice(finished_.end(), unfinished_, task.position);
}

bool Engine::watch_devices() {
    Lock lock(mutex_);
    const bool any_work = state_.executor.watch(policy().deadline);
    advance(lock);
    return any_work;
}

/// False if nothing more will ever happen.
bool Engine::advance_simulation() {
    if (state_.executor.advance_workers()) return true;
    if (policy().deadline == 0 || now() < next_watch_) return clock_->advance();
    next_watch_ = now() + policy().deadline / Executor::watches_per_deadline;
    if (watch_devices()) clock_->wake_at(next_watch_);
    return true;
}

bool Engine::has_abandoned_a_device() {
    const Lock lock(mutex_);
    return !leaked_.empty();
}

/// Such an task stays unfinished until `recover`. One whose own steps went well may still have
/// waited for bytes that never came.
bool Engine::is_interrupted(const Task& task) const {
    if (!state_.executor.has_failure() || task.infallible) return false;
    const auto is_poisoned = [&](const Claim& claim) { return state_.executor.is_poisoned(claim.buffer); };
    return !task.error.empty() || std::ranges::any_of(task.claims, is_poisoned);
}

void Engine::recover() {
    std::vector<Task*> interrupted;
    for (const std::shared_ptr<Task>& task : unfinished_) {
        if (task->begun) interrupted.push_back(task.get());
    }
    for (const DeviceIndex device : state_.recovery.roll_back(interrupted)) {
        if (!is_simulated()) Log::write(state_.executor.device_failure(device) + ". It gets no more work");
    }

    graph_ = {};
    to_resume_.clear();
    std::vector<BufferId> left_over;
    for (const std::shared_ptr<Task>& task : unfinished_) {
        std::ranges::copy(task->rewind(), std::back_inserter(left_over));
        task->begun = task->planned = false;
        graph_.enqueue(*task);
    }
    for (const BufferId id : left_over) enter(removal(id));
}

}  // namespace chorus
