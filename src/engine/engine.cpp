#include "engine/engine.hpp"

#include "base/error.hpp"
#include "base/pool_allocator.hpp"
#include "core/tuning.hpp"

#include <algorithm>
#include <cstring>

namespace chorus {
namespace {

using Mode = Hazards::Mode;

/// A spinning caller yields, so it takes little time from a CPU device on its core. But with a device that
/// has `waiter_computes`, each turn of the spin enters the driver, so the spin is kept short.
Seconds spin_of_callers(std::span<Device* const> devices, const Engine::Settings& settings) {
    if (settings.execution.workers_may_spin) return tuning::long_spin;
    if (settings.callers_are_awaited) return 0;
    const auto worker_computes = [](const Device* device) {
        return device->submit_capabilities().waiter_computes;
    };
    return std::ranges::any_of(devices, worker_computes) ? tuning::short_spin : tuning::long_spin;
}

void wait_for_memory() {
    std::this_thread::sleep_for(std::chrono::duration<Seconds>(tuning::memory_retry_interval));
}

/// A null exception means that a worker had to drop its commands.
std::string cause_of(const std::exception_ptr& exception) try {
    if (exception) std::rethrow_exception(exception);
    return out_of_memory;
} catch (const std::exception& error) {
    return message_of(error);
}

}  // namespace

/// Reports an event's task to the task graph. Work that makes no task calls `finished` without the lock.
class Engine::EventObserver final : public Observer {
public:
    EventObserver(Engine& engine, std::shared_ptr<EventNode> event, EventList* ready, bool& has_task)
        : engine_(engine), event_(std::move(event)), ready_(ready), tells_issuer_(has_task) {}

    void submitted() noexcept override {
        tells_issuer_ = has_task_ = true;
        if (engine_.replay_) event_->replay_number_ = engine_.replay_number_;
        if (ready_ != nullptr) engine_.graph_.issued(*event_, *ready_);
    }

    void finished(const Outcome& outcome) override {
        const Lock lock = has_task_ ? Lock() : Lock(engine_.mutex_);
        engine_.graph_.work_done(*event_, outcome);
    }

private:
    Engine& engine_;
    std::shared_ptr<EventNode> event_;
    // These two are valid only until `submitted` returns.
    EventList* ready_;  ///< Null if the issuer marks the event as issued itself.
    bool& tells_issuer_;
    bool has_task_ = false;
};

Engine::Engine(std::span<Device* const> devices, const Settings& settings)
    : simulation_(settings.execution.simulation),
      recorder_(settings.execution.recorder),
      caller_spin_(spin_of_callers(devices, settings)),

      state_(devices, settings.policy, settings.execution, settings.accounting, settings.log,
             [this](const Delivery& delivery) { deliver(delivery); }) {
    state_.start_planned = [this](Task& task) {
        dispatch_steps(task);
        state_.executor().start_early();
    };
    if (policy().deadline > 0 && !is_simulated())
        watchdog_.emplace("chorus-watchdog", policy().deadline / tuning::watches_per_deadline,
                          [this] { watch_devices(); });
    if (recorder_ != nullptr && !is_simulated())
        trace_writer_.emplace("chorus-trace", tuning::tracing_interval, [this] { write_trace(); });
}

Engine::~Engine() {
    settle();
    exit_guard_.reset();
    trace_writer_.reset();
    watchdog_.reset();
    tiling_timer_.reset();
    state_.executor().stop();
}

void Engine::settle() {
    try {
        wait_for_all();
    } catch (const std::exception& error) {
        state_.log()("{}", error.what());  // callers that needed the results already got the error
    }
    if (recorder_ != nullptr) write_trace();
}

/// Destroying what the work has left can remove buffers, which is work too.
void Engine::settle_for_exit() {
    for (int round = 0; round < 2; ++round) {
        settle();
        ExitDelay::await_all();
    }
}

void Engine::write_trace() try {
    if (const Lock lock(mutex_); graph_.unfinished().empty()) {
        trace_idle_time();
    } else if (!state_.executor().is_halted()) {
        state_.executor().trace_runs_older_than(tuning::tracing_interval);
    }
    recorder_->flush();
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the next call tries again
}

void Engine::trace_idle_time() {
    const Span idle{last_finish_, now()};
    if (idle.length() >= tuning::shortest_traced_idle)
        recorder_->add({trace::Activity::program, recorder_->label("no work given"), idle});
    last_finish_ = idle.end;
}

void Engine::prepare_staging() {
    const auto first = std::ranges::find_if(devices(), [](const DeviceTraits& device) {
        return device.memory.needs_pinned && !device.is_deferred;
    });
    if (first == devices().end()) return;
    const MemoryId memory = Topology::memory_of(static_cast<DeviceId>(first - devices().begin()));
    const auto task = std::make_shared<SimpleTask>(Claims(), Effect{address_space(), {}, {}}, [this, memory] {
        state_.planner().pin_rings_ahead(memory);
    });
    task->infallible = true;
    submit(task);
}

BufferId Engine::add_buffer(HostAllocation memory, Bytes size, const Pattern& fill) {
    const HostMemory held = memory.memory;  // so that an exception does not unpin it under the lock
    const Lock lock(mutex_);
    return state_.add_buffer(std::move(memory), size, fill);
}

std::shared_ptr<Task> Engine::removal(BufferId id) {
    auto task = std::make_shared<SimpleTask>(
        Claims{{id, Schedule::everything, Mode::write}}, Effect{id, {}, {}},
        [this, id] { state_.remove_buffer(id); }, [this, id] { state_.release_buffer(id); });
    task->infallible = true;
    return task;
}

/// A destructor frees the host memory next, so a removal must not fail: it retries while memory is short.
std::shared_ptr<Task> Engine::submit_removal(BufferId id, bool may_be_held) {
    for (;; wait_for_memory()) {
        try {
            std::shared_ptr<Task> task = removal(id);
            Lock lock(mutex_);
            if (may_be_held && tiler_.holds_chain()) {
                tiler_.hold_removal(id, task);
            } else {
                submit(lock, task, false, SIZE_MAX);
            }
            return task;
        } catch (const std::bad_alloc&) {
            continue;
        }
    }
}

void Engine::remove_buffer(BufferId id) {
    submit_removal(id, true);
}

void Engine::withdraw_buffer(BufferId id) {
    const auto task = submit_removal(id, false);
    wait_for([&] { return task->finished; });
}

void Engine::write_back_and_withdraw(BufferId id, Bytes size) {
    try {
        access(id, ByteRange{0, size}, Access::read);
    } catch (const std::exception&) {
        withdraw_buffer(id);
        throw;
    }
    withdraw_buffer(id);
}

void Engine::share_with_host(BufferId id, HostSharing sharing) {
    const Lock lock(mutex_);
    state_.planner().share_with_host(id, sharing);
}

void Engine::set_purpose(BufferId id, Purpose purpose) {
    const Lock lock(mutex_);
    state_.planner().set_purpose(id, purpose);
}

void Engine::hide_from_host(BufferId id) {
    const Lock lock(mutex_);
    if (!policy().keep_host_copy) state_.planner().hide_from_host(id);
}

std::optional<std::uint64_t> Engine::version_of(BufferId id) {
    const Lock lock(mutex_);
    if (state_.planner().directory(id).sharing != HostSharing::none) return std::nullopt;
    return state_.records()[id].version;
}

void Engine::order_host_uses(SmallVector<BufferRange> ranges) {
    Claims claims;
    for (const auto& [id, range] : ranges) claims.push_back({id, range, Mode::write});
    const auto task = std::make_shared<SimpleTask>(
        std::move(claims), Effect{address_space(), {}, {}},
        [this, ranges = std::move(ranges)] { state_.planner().order_host_uses(ranges); });
    // A failure poisons only the buffer that was to be written, so the aliases must wait for its recovery.
    task->holds_claims = true;
    submit(task);
}

void Engine::inspect(const std::function<void()>& action) {
    const Lock lock(mutex_);
    action();
}

std::shared_ptr<Task> Engine::host_access(BufferId id, const ByteSet& bytes, Access access) {
    auto task = std::make_shared<SimpleTask>(
        Claims{{id, bytes.hull(), access == Access::read ? Mode::read : Mode::write}},
        // The host changes nothing before the task is over, but an overwrite gives up the old bytes at once.
        access == Access::overwrite ? Effect{id, {}, bytes} : Effect{id, bytes, {}},
        [this, id, bytes, access] {
            Usage& usage = state_.balancer().usage();
            if (access != Access::overwrite) usage.host_read(id, bytes.size());
            if (access != Access::read) usage.host_wrote(id, bytes.size());
            state_.planner().host_access(id, bytes, access);
        });
    task->is_host_access = true;
    return task;
}

void Engine::access(BufferId id, const ByteSet& bytes, Access access, std::unique_ptr<Observer> observer) {
    submit(host_access(id, bytes, access), std::move(observer), access != Access::overwrite,
           tuning::most_unfinished);
}

void Engine::access(BufferId id, const ByteSet& bytes, Access access) {
    await_access(host_access(id, bytes, access), access);
}

void Engine::read_internal(BufferId id, const ByteSet& bytes) {
    const auto task = host_access(id, bytes, Access::read);
    task->is_internal = true;
    await_access(task, Access::read);
}

void Engine::await_access(const std::shared_ptr<Task>& task, Access access) {
    submit(task, nullptr, access != Access::overwrite);
    wait_for([&] { return task->finished; });
    if (!task->error.empty()) throw Error(task->error);
}

void Engine::fill(BufferId id, const ByteSet& bytes, const Pattern& pattern,
                  std::unique_ptr<Observer> observer) {
    submit(std::make_shared<SimpleTask>(
               Claims{{id, bytes.hull(), Mode::write}}, Effect{id, {}, bytes},
               [this, id, bytes, pattern] { state_.planner().transfers().fill(id, bytes, pattern); }),
           std::move(observer), false, tuning::most_unfinished);
}

void Engine::copy(BufferId source, ByteRange range, BufferId target, Bytes position) {
    transfer({Transfer::Kind::copy, {{source, range, target, Box(range).at(position)}}}, nullptr);
}

void Engine::transfer(Transfer transfer, std::unique_ptr<Observer> observer) {
    submit(std::make_shared<TransferTask>(state_, std::move(transfer)), std::move(observer), false,
           tuning::most_unfinished);
}

std::vector<Bytes> Engine::excess_demand(DeviceId device, const LaunchView& launch) {
    const Lock lock(mutex_);
    return state_.planner().demand().excess(device, launch);
}

void Engine::refuse(LaunchRequest request, std::string cause, std::unique_ptr<Observer> observer) {
    const auto task = std::make_shared<LaunchTask>(state_, std::move(request));
    task->error = std::move(cause);
    submit(task, std::move(observer), false, tuning::most_unfinished);
}

std::shared_ptr<LaunchTask> Engine::launch(LaunchRequest request, std::unique_ptr<Observer> observer) {
    auto task = std::allocate_shared<LaunchTask>(PoolAllocator<LaunchTask>(), state_, std::move(request));
    if (!is_simulated()) state_.executor().help_workers(false);
    task->observer = std::move(observer);
    Lock lock(mutex_);
    // Each launch of a full replay counts as a task, since thousands would not fit the CPU's caches.
    if (replay_ && !replay_->has_room()) wait_if_ahead(lock, tuning::most_unfinished / tuning::most_replayed);
    // A caller that is far ahead must wait, which it does for a launch that is not held.
    if (graph_.unfinished().size() < tuning::most_unfinished && tiler_.suits(*task)) {
        hold(lock, task);
    } else if (may_replay(task->request())) {
        hold_for_replay(lock, task);
    } else {
        submit(lock, task, false, tuning::most_unfinished);
    }
    return task;
}

bool Engine::replay_with_last(const EventQueue& queue, LaunchRequest& request) {
    std::shared_ptr<LaunchTask> task;  // an exception must not destroy it under the lock
    const Lock lock(mutex_);
    const EventNode* const last = queue.barrier_.get();
    if (!replay_ || last == nullptr || last->replay_number_ != replay_number_ || !last->issued_ ||
        last->has_failed() || !replay_->has_room() || !may_replay(request))
        return false;
    task = std::allocate_shared<LaunchTask>(PoolAllocator<LaunchTask>(), state_, std::move(request));
    replay_->add(task);
    note_submitted(*task);
    return true;
}

LaunchReport Engine::wait(const LaunchTask& launch) {
    wait_for([&] { return launch.finished; });
    if (!launch.error.empty()) throw Error(launch.error);
    return launch.report();
}

void Engine::enqueue(const std::shared_ptr<EventNode>& event, const EventNode::Position& position,
                     EventNode::Work work) {
    event->work_ = std::move(work);
    std::shared_ptr<EventNode> replaced;  // it may be destroyed here, so it outlives the lock
    if (const Lock lock(mutex_); !TaskGraph::add(event, position, replaced)) return;
    EventList ready;
    ready.push(event);
    issue(std::move(ready), event.get());
}

void Engine::release(EventNode& event, bool failed) {
    EventList ready;
    Lock lock(mutex_);
    event.failed_ = failed;
    graph_.work_done(event, {});
    graph_.issued(event, ready);
    advance(lock);
    issue(std::move(ready), nullptr);
}

/// Issues these events, and then the events that only waited for them to be issued, oldest first.
///
/// Work holds the program's buffers, which must be free to go once its event is complete. So an event is
/// marked as issued only after its work is destroyed. The event that is being `enqueued` is spared that
/// second locking, since the program cannot wait for it yet.
void Engine::issue(EventList ready, const EventNode* enqueued) {
    while (const std::shared_ptr<EventNode> event = ready.pop()) {
        bool has_task = false;
        const auto finish_issue = [&](std::string_view error) {
            Lock lock(mutex_);
            if (!has_task) graph_.work_done(*event, {error, {}});
            graph_.issued(*event, ready);
            advance(lock);
        };
        event->on_ready();
        try {
            if (const EventNode::Work work = std::exchange(event->work_, nullptr);
                work && !event->has_failed())
                work(std::make_unique<EventObserver>(*this, event, event.get() == enqueued ? &ready : nullptr,
                                                     has_task));
            if (!has_task || event.get() != enqueued) finish_issue({});
        } catch (const std::exception& error) {
            finish_issue(message_of(error));
        }
    }
}

std::vector<std::shared_ptr<EventNode>> Engine::incomplete_in(const EventQueue& queue) {
    const Lock lock(mutex_);
    return TaskGraph::incomplete_in(queue);
}

void Engine::wait_for_tasks() {
    Lock lock(mutex_);
    start_held(lock);
    wait_until(lock, [&tasks = graph_.unfinished(), end = graph_.next_sequence()] {
        return tasks.empty() || tasks.front()->sequence >= end;
    });
}

void Engine::wait_for_all() {
    wait_for_tasks();
    const Lock lock(mutex_);
    if (!unreported_failure_.empty()) throw Error(std::exchange(unreported_failure_, {}));
}

void Engine::wait_for(Condition condition) {
    Lock lock(mutex_);
    if (holds_any() && !condition()) start_held(lock);
    wait_until(lock, condition);
}

bool Engine::needs_all_cores() {
    const Lock lock(mutex_);
    return !policy().has_spare_core && unfinished_steps_ > 0;
}

bool Engine::has_abandoned_a_device() {
    const Lock lock(mutex_);
    return state_.executor().any_device_abandoned();
}

std::vector<DeviceWork> Engine::work() {
    const Lock lock(mutex_);
    const std::span<const DeviceWork> work = accounting().run().device_work();
    return {work.begin(), work.end()};
}

Bytes Engine::device_memory_in_use() {
    const Lock lock(mutex_);
    Bytes total = 0;
    for (DeviceId device = 0; device < devices().size(); ++device)
        total += state_.planner().memory_in_use(Topology::memory_of(device));
    return total;
}

void Engine::count_refusal(const std::string& kernel, std::string_view cause) {
    const Lock lock(mutex_);
    accounting().count_refusal(kernel, cause);
}

void Engine::append_and_link(std::shared_ptr<Task> task) {
    Task& added = graph_.append(std::move(task));
    guarded([&] {
        if (!state_.executor().is_halted()) graph_.link(added);
    });
}

/// A buffer that is being removed drops its partial results.
void Engine::combine_partials_before(const Task& task) {
    for (const Claim& claim : task.claims) {
        std::shared_ptr<Partials> partials = state_.records()[claim.buffer].partials;
        if (!partials || task.adds_to(claim.buffer, *partials)) continue;
        if (!task.infallible)
            append_and_link(
                std::make_shared<CombineTask>(state_, claim.buffer, partials, task.launch() != nullptr));
        state_.records()[claim.buffer].partials = nullptr;
        partials->spec->profile->merged_part = 1 / real(partials->launches);
        for (const std::optional<BufferId> own : partials->by_device) {
            if (own) append_and_link(removal(*own));
        }
        state_.discard(partials);
    }
}

void Engine::note_submitted(Task& task) {
    for (const Claim& claim : task.claims) {
        if (claim.mode == Mode::write) state_.note_change(claim.buffer);
    }
    if (task.observer) task.observer->submitted();
}

void Engine::hold(Lock& lock, const std::shared_ptr<LaunchTask>& launch) {
    if (!tiling_timer_ && !is_simulated())
        tiling_timer_.emplace("chorus-tiler", tuning::tiling_tick, [this] { release_held_if_due(); });
    if (replay_ || !tiler_.continues_chain(*launch)) release_held();
    tiler_.hold(launch, now());
    note_submitted(*launch);
    advance(lock);
}

/// Holding a launch back costs nothing while the devices have other work. After a failure, each launch must
/// be checked for lost bytes by itself.
bool Engine::may_replay(const LaunchRequest& request) {
    const std::size_t unfinished = graph_.unfinished().size();
    return (replay_ || unfinished >= tuning::tasks_before_replay) && unfinished < tuning::most_in_flight &&
           recorder_ == nullptr && tiler_.is_empty() && !recovery_.has_seen_failure() &&
           ReplayTask::suits(state_, request);
}

void Engine::hold_for_replay(Lock& lock, const std::shared_ptr<LaunchTask>& launch) {
    if (replay_ && replay_->has_room()) {
        replay_->add(launch);
        return note_submitted(*launch);
    }
    auto next = std::make_shared<ReplayTask>(state_);
    next->add(launch);
    release_replay();
    replay_ = std::move(next);
    ++replay_number_;
    note_submitted(*launch);
    advance(lock);
}

void Engine::release_replay() {
    if (replay_) append_and_link(replay_);
    replay_ = nullptr;
}

void Engine::flush() {
    if (Lock lock(mutex_); replay_) start_held(lock);
}

/// Call before a new task is appended. The caller must `advance` afterwards.
void Engine::release_held() {
    release_replay();
    if (tiler_.is_empty()) return;
    for (auto& tasks = tiler_.release(); !tasks.empty(); tasks.pop_front()) append_and_link(tasks.front());
}

void Engine::start_held(Lock& lock) {
    if (!holds_any()) return;
    release_held();
    advance(lock);
    lock.lock();
}

/// While the devices have other work, holding costs nothing.
void Engine::release_held_if_due() try {
    Lock lock(mutex_);
    if (tiler_.is_due(now()) && graph_.unfinished().empty()) start_held(lock);
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the next call tries again
}

void Engine::submit(std::shared_ptr<Task> task, std::unique_ptr<Observer> observer, bool host_reads,
                    std::size_t most_ahead) {
    task->observer = std::move(observer);
    Lock lock(mutex_);
    submit(lock, std::move(task), host_reads, most_ahead);
}

/// To bound memory use, a caller that is `most_ahead` tasks ahead waits until half of them are done.
void Engine::wait_if_ahead(Lock& lock, std::size_t most_ahead) {
    if (graph_.unfinished().size() < most_ahead) return;
    wait_until(lock, [&] { return graph_.unfinished().size() <= most_ahead / 2; });
    lock.lock();
}

void Engine::submit(Lock& lock, std::shared_ptr<Task> task, bool host_reads, std::size_t most_ahead) {
    wait_if_ahead(lock, std::min(most_ahead, task->most_planned_ahead()));
    if (recorder_ != nullptr && graph_.unfinished().empty()) trace_idle_time();
    release_held();
    combine_partials_before(*task);
    task->claim_partials();
    Task& added = graph_.append(std::move(task));
    note_submitted(added);

    const Executor& executor = state_.executor();
    guarded([&] {
        if (executor.is_halted()) return;
        const std::span<Task* const> writers = graph_.link(added);
        if (!host_reads || executor.has_failure()) return;
        for (Task* writer : writers) {
            state_.planner().schedule().serve_task(writer->sequence);
            writer->host_wants(added.claims.front());
            dispatch_steps(*writer);
        }
    });
    advance(lock);
}

/// Leaves the lock unlocked.
void Engine::wait_until(Lock& lock, Condition condition) {
    if (condition()) return lock.unlock();
    Waiter waiter{condition, waiters_};
    const auto satisfied = [&] { return waiter.satisfied.load(); };
    waiters_ = &waiter;
    lock.unlock();

    while (is_simulated() && !satisfied()) {
        if (advance_simulation()) continue;
        waiters_ = waiter.next;
        throw std::logic_error("the simulation is stuck");
    }
    const auto satisfied_with_help = [&] {
        if (!satisfied()) state_.executor().help_workers(true);
        return satisfied();
    };
    while (!spin_until(caller_spin_, satisfied_with_help)) {
        lock.lock();
        waiter.should_spin = false;
        wake_.wait(lock, [&] { return satisfied() || waiter.should_spin; });
        lock.unlock();
    }
}

void Engine::deliver(const Delivery& delivery) {
    Lock lock(mutex_);
    guarded([&] {
        if (!state_.executor().accept(delivery)) return;
        for (Completion& completion : delivery.completions) state_.executor().complete(std::move(completion));
    });
    advance(lock);
}

bool Engine::watch_devices() {
    Lock lock(mutex_);
    bool any_work = true;
    guarded([&] { any_work = state_.executor().watch(policy().deadline); });
    advance(lock);
    return any_work;
}

bool Engine::advance_simulation() {
    if (state_.executor().advance_workers()) return true;
    if (policy().deadline == 0 || now() < next_watch_) return simulation_->advance();
    next_watch_ = now() + policy().deadline / tuning::watches_per_deadline;
    if (watch_devices()) simulation_->wake_at(next_watch_);
    return true;
}

/// False if the action threw, which halts the executor until `recover` has rebuilt the tables.
bool Engine::guarded(absl::FunctionRef<void()> action) {
    try {
        action();
        return true;
    } catch (const std::exception&) {
        if (!state_.executor().is_halted()) exception_ = std::current_exception();
        state_.executor().halt();
        return false;
    }
}

void Engine::advance(Lock& lock) {
    const std::size_t steps_before = unfinished_steps_;
    for (bool retries = false; !guarded([&] { make_progress(lock, now()); }); retries = true) {
        if (!retries) continue;
        lock.unlock();
        wait_for_memory();  // recovery itself has failed
        lock.lock();
    }

    const bool nearly_done = unfinished_steps_ <= tuning::final_steps && steps_before > tuning::final_steps;
    bool wakes = nearly_done;
    for (Waiter** link = &waiters_; *link != nullptr;) {
        Waiter& waiter = **link;
        if (waiter.condition()) {
            *link = waiter.next;
            wakes = true;
            waiter.satisfied = true;  // from here on the waiter may be gone
        } else {
            waiter.should_spin = waiter.should_spin || nearly_done;
            link = &waiter.next;
        }
    }

    // Destroying what the last task has left may unload a module, which must not race with the driver's exit.
    const ExitDelay delay(graph_.unfinished().empty());
    const TaskGraph::Ended ended = graph_.take_ended();
    const auto garbage = state_.take_garbage();
    lock.unlock();
    state_.executor().kick();
    if (wakes) wake_.notify_all();
}

void Engine::make_progress(Lock& lock, Seconds now) {
    Executor& executor = state_.executor();
    while (!is_restoring_) {
        if (executor.is_halted()) {
            if (!executor.is_idle()) return;
            recover(lock);
        } else if (const StepGraph::Node* node = executor.advance_to_next_finished()) {
            step_finished(*node, now);
        } else if (executor.has_failure()) {
            if (unfinished_steps_ > 0) return;
            recover(lock);
        } else if (!to_resume_.empty()) {
            Task& task = *to_resume_.back();
            to_resume_.pop_back();
            plan(task, now);
        } else if (Task* task = graph_.next_ready()) {
            plan(*task, now);
        } else if (replay_ && graph_.unfinished().empty()) {
            release_replay();
        } else {
            return;
        }
    }
}

/// Starts all unfinished tasks again. If this throws, it is called again with the executor halted.
void Engine::recover(Lock& lock) {
    Executor& executor = state_.executor();
    if (executor.is_halted()) {
        if (executor.any_device_abandoned())
            std::ranges::copy(graph_.unfinished(), std::back_inserter(leaked_));
        recovery_.reset(cause_of(exception_));
    } else {
        for (const DeviceId device : recovery_.roll_back()) {
            if (!is_simulated()) Log::write(executor.device_failure(device) + ". It gets no more work");
        }
    }
    state_.balancer().withdraw_all();
    to_resume_.clear();
    unfinished_steps_ = 0;
    for (const std::shared_ptr<Task>& task : graph_.unfinished()) {
        for (; !task->temporaries.empty(); task->temporaries.pop_back())
            graph_.append(removal(task->temporaries.back()));
        task->rewind();
        task->unfinished_steps = 0;
        task->begun = task->planned = false;
    }
    Task& releases =
        graph_.append(std::make_shared<SimpleTask>(Claims(), Effect{address_space(), {}, {}}, [] {}));
    releases.infallible = true;
    dispatch_steps(releases);
    graph_.relink_all();

    const std::vector<Restoration> copies = recovery_.take_restorations();
    executor.resume();
    exception_ = nullptr;
    is_restoring_ = true;
    lock.unlock();
    for (const Restoration& copy : copies) std::memcpy(copy.to, copy.from.get(), copy.size);
    lock.lock();
    is_restoring_ = false;
}

void Engine::plan(Task& task, Seconds now) {
    const bool begins = !std::exchange(task.begun, true);
    if (begins) task.name_outputs();
    const bool refused = begins && !recovery_.admits(task);
    state_.planner().schedule().serve_task(task.sequence);
    task.planned = refused || task.plan(now);
    if (task.planned && !refused) {
        for (const Claim& claim : task.claims)
            state_.planner().return_shared_bytes(claim.buffer, claim.range);
    }
    dispatch_steps(task);
    if (!task.planned) return;
    graph_.planned(task);
    finish_if_done(task, now);
}

void Engine::dispatch_steps(Task& task) {
    std::vector<Step>& steps = state_.planner().schedule().steps();
    for (Step& step : steps) {
        ++task.unfinished_steps;
        ++unfinished_steps_;
        task.step_added(step);
        state_.executor().add(std::move(step), task);
    }
    steps.clear();
}

void Engine::step_finished(const StepGraph::Node& node, Seconds now) {
    auto& task = static_cast<Task&>(*node.owner);
    const bool abandoned = state_.executor().is_abandoned(node.step.device);
    state_.planner().schedule().retire(node.step.ticket, !abandoned);
    if (abandoned) leaked_.push_back(TaskGraph::owner_of(task));
    if (node.completion.error.empty()) {
        state_.accounting().step_finished(node, now);
    } else if (task.error.empty() && !task.infallible) {
        task.error = node.completion.error;
    }
    state_.host_copies().step_finished(node);
    task.step_finished(node, now);
    --task.unfinished_steps;
    --unfinished_steps_;
    if (task.planned) {
        finish_if_done(task, now);
    } else if (task.begun && std::ranges::find(to_resume_, &task) == to_resume_.end()) {
        to_resume_.push_back(&task);
    }
}

/// Such a task stays unfinished until `recover`. One whose own steps went well may still have waited for
/// bytes that never came.
bool Engine::is_interrupted(const Task& task) const {
    const Executor& executor = state_.executor();
    if (!executor.has_failure() || task.infallible) return false;
    const auto is_poisoned = [&](const Claim& claim) { return executor.is_poisoned(claim.buffer); };
    return !task.error.empty() || std::ranges::any_of(task.claims, is_poisoned);
}

void Engine::finish_if_done(Task& task, Seconds now) {
    if (is_interrupted(task)) return;
    if (task.observer && !task.announced && task.seems_finished()) {
        task.announced = true;
        task.observer->finished({task.error, task.work()});
    }
    if (task.unfinished_steps > 0) return;
    if (unreported_failure_.empty() && !task.is_internal) unreported_failure_ = task.error;
    task.finish(now);
    last_finish_ = now;
    graph_.finished(task);
    if (task.leaves_data_resident()) trim_host_copies_after(task);
}

/// The host keeps its copy until a launch has succeeded on the devices, which is when most of them fail.
void Engine::trim_host_copies_after(const Task& task) {
    for (const Claim& claim : task.claims) {
        const BufferId id = claim.buffer;
        if (!state_.planner().is_due_for_trimming(id)) continue;
        append_and_link(std::make_shared<SimpleTask>(Claims{{id, Schedule::everything, Mode::read}},
                                                     Effect{id, {}, {}},
                                                     [this, id] { state_.planner().trim_host_copy(id); }));
    }
}

}  // namespace chorus
