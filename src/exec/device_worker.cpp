#include "exec/device_worker.hpp"

#include "core/tuning.hpp"

#include <algorithm>

namespace chorus {
namespace {

constexpr Seconds idle_sleep = 3600;

/// Polling backs off with the distance from the expected completion, which is `ahead` from now. So the delay
/// stays a small fraction of the command's time, even if the estimate is bad. `quiet` is the time spent idle.
Seconds poll_interval(Seconds ahead, Seconds quiet, bool core_is_free) {
    if (core_is_free) {
        const Seconds longest = std::clamp(
            std::max(quiet / tuning::polls_per_quiet_time, ahead / tuning::polls_per_expected_time),
            tuning::longest_poll_interval, tuning::longest_busy_core_interval);
        return std::clamp(ahead > 0 ? ahead / tuning::early_poll_divisor : -ahead / tuning::late_poll_divisor,
                          tuning::shortest_poll_interval, longest);
    }
    // Each wake-up takes up to 0.1 ms from the program, which is worse than a slightly late completion.
    const Seconds sleep = ahead > 2 * tuning::longest_poll_interval ? ahead
                          : ahead > 0 ? ahead / tuning::busy_core_early_poll_divisor
                                      : -ahead / tuning::busy_core_late_poll_divisor;
    return std::clamp(std::max(sleep, quiet / tuning::busy_core_polls_per_quiet_time),
                      tuning::shortest_poll_interval, tuning::longest_busy_core_interval);
}

}  // namespace

DeviceWorker::DeviceWorker(DeviceId id, Device& device, Deliver deliver, bool threaded, bool may_spin,
                           bool is_alone)
    : id_(id),
      device_(device),
      submit_capabilities_(device.submit_capabilities()),
      deliver_(std::move(deliver)),
      may_spin_(may_spin),
      callers_drive_(may_spin && is_alone && submit_capabilities_.submits_promptly) {
    if (!threaded) return;
    thread_ = start_thread("chorus-worker", [this] {
        confine_thread(0, submit_capabilities_.feeder_cores);
        while (!stopping_) {
            if (callers_drive_ && !any_posted_ && !any_deferred_ && steady_now() < driven_until_) {
                stand_by();
            } else if (advance()) {
                idle_since_.reset();
                if (callers_drive_) worked_at_ = steady_now();
            } else {
                wait();
            }
        }
    });
}

void DeviceWorker::stop() {
    stopping_ = true;
    device_.signal()->raise();
    if (thread_.joinable()) thread_.join();
}

void DeviceWorker::post(const Command& command) {
    const std::lock_guard lock(posted_mutex_);
    posted_time_ = (posted_.empty() ? 0 : posted_time_) + command.expected;
    may_gather_ = (posted_.empty() || may_gather_) && !command.urgent &&
                  command.expected < tuning::short_command && posted_time_ < tuning::longest_gathered;
    may_block_ = (!posted_.empty() && may_block_) || command.is_immediate();
    if (callers_drive_) {
        const auto* const run = std::get_if<command::Run>(&command.action);
        only_kernels_ = (posted_.empty() || only_kernels_) && run != nullptr;
        if (only_kernels_) posted_calls_ = (posted_.empty() ? 0 : posted_calls_.load()) + run->call_count();
    }
    posted_.push_back(command);
    any_posted_ = needs_kick_ = true;
}

void DeviceWorker::kick() {
    if (!needs_kick_) return;
    const bool gathers =
        submit_capabilities_.submits_at_once && submit_capabilities_.signals && may_gather_ && in_flight_ > 0;
    if (!gathers) flush();
}

void DeviceWorker::flush() {
    if (!needs_kick_.exchange(false)) return;
    if (!submit_capabilities_.submits_at_once) {
        // A busy device hides the delay of handing a command to its worker, but a few kernel calls may end
        // too soon for that. Once a burst of commands has reached the worker it stays there, since the worker
        // can batch them.
        const bool is_short_burst =
            only_kernels_ && in_flight_ + posted_calls_ <= tuning::most_calls_by_caller;
        if (callers_drive_ && !may_block_ && !worker_has_burst_ && (in_flight_ == 0 || is_short_burst)) {
            submit_as_caller();
            if (wakes_by_itself_ && !any_posted_) return;
        }
        return device_.signal()->raise();  // the worker collects, unless a caller comes to wait
    }

    // Allocations and releases finish at once, in less time than waking the worker's thread takes, so
    // this thread delivers them. A delivery may submit more, so only the outermost call delivers, to
    // bound the recursion.
    thread_local bool is_delivering = false;
    std::vector<Completion> completions;
    if (const std::lock_guard lock(device_mutex_); submit_posted() == Submitted::some_finished) {
        if (is_delivering) return device_.signal()->raise();
        collect(completions);
    }
    if (is_delivering) return;
    is_delivering = true;
    deliver(completions);
    is_delivering = false;
}

void DeviceWorker::submit_as_caller() {
    std::unique_lock lock(device_mutex_, std::defer_lock);
    driven_until_ = steady_now() + tuning::quiet_worker;
    if (spin_until(tuning::quiet_worker, [&] { return lock.try_lock() || !any_posted_; }) && lock)
        submit_posted();
}

void DeviceWorker::poll_as_caller() {
    const Seconds now = steady_now();
    if (worker_has_burst_) worker_has_burst_ = false;
    if (any_posted_ || in_flight_ == 0 || now - worker_submitted_at_ < tuning::quiet_worker) return;
    if (driven_until_ < now + tuning::quiet_worker / 2) driven_until_ = now + tuning::quiet_worker;
    std::vector<Completion> completions;
    if (const std::unique_lock lock(device_mutex_, std::try_to_lock); lock) collect(completions);
    deliver(completions);
}

DeviceWorker::Submitted DeviceWorker::submit_posted() {
    {
        const std::lock_guard lock(posted_mutex_);
        batch_.swap(posted_);
        any_posted_ = false;
    }
    if (batch_.empty()) return Submitted::nothing;
    in_flight_ += batch_.size();
    bool some_finished = true;
    try {
        dropping_ ? drop_all() : void(some_finished = device_.submit(batch_));
    } catch (const std::exception&) {
        drop_all();
    }
    batch_.clear();
    return some_finished ? Submitted::some_finished : Submitted::all_in_flight;
}

void DeviceWorker::collect(std::vector<Completion>& completions) {
    try {
        device_.collect(completions);
        in_flight_ -= completions.size();
    } catch (const std::exception&) {
        completions.clear();
        drop_all();
    }
}

void DeviceWorker::drop_all() {
    device_.drain();
    dropping_ = true;
    dropped_ += in_flight_.exchange(0);
}

/// False if there was nothing to deliver.
bool DeviceWorker::deliver(std::vector<Completion>& completions) {
    const std::size_t dropped = dropped_ > 0 ? dropped_.exchange(0) : 0;
    if (completions.empty() && dropped == 0) return false;
    deliver_({id_, completions, dropped});
    completions.clear();
    return true;
}

bool DeviceWorker::advance() {
    bool submitted = false;
    {
        // A worker that slept on the lock would cost its holder a system call.
        std::unique_lock lock(device_mutex_, std::try_to_lock);
        if (!lock && callers_drive_) return false;
        if (!lock) lock.lock();
        submitted = submit_posted() != Submitted::nothing;
        if (submitted && callers_drive_) {
            worker_submitted_at_ = steady_now();
            worker_has_burst_ = true;
        }
        collect(completions_);
    }
    if (any_deferred_ && !is_awaited()) deliver_deferred();
    if (!completions_.empty() && is_awaited()) {
        const std::lock_guard lock(posted_mutex_);
        try {
            deferred_.insert(deferred_.end(), std::move_iterator(completions_.begin()),
                             std::move_iterator(completions_.end()));
            completions_.clear();
            any_deferred_ = submitted = true;
        } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): this thread delivers them itself
        }
    }
    return deliver(completions_) || submitted;
}

bool DeviceWorker::is_awaited() const {
    return may_spin_ && steady_now() < awaited_until_;
}

void DeviceWorker::deliver_deferred() {
    std::unique_lock lock(posted_mutex_);
    std::vector<Completion> completions = std::exchange(deferred_, {});
    any_deferred_ = false;
    lock.unlock();
    deliver(completions);
}

void DeviceWorker::help(bool is_waiting) {
    if (is_waiting && needs_kick_) flush();
    if (any_deferred_) deliver_deferred();
    if (is_waiting && callers_drive_) poll_as_caller();
    if (!submit_capabilities_.signals && may_spin_)
        awaited_until_.store(steady_now() + tuning::near_due, std::memory_order_relaxed);
    if (!submit_capabilities_.signals || !submit_capabilities_.submits_at_once ||
        !(submit_capabilities_.waiter_computes ? is_waiting : device_.signal()->raised()))
        return;
    std::vector<Completion> completions;
    if (const std::unique_lock lock(device_mutex_, std::try_to_lock); lock) collect(completions);
    deliver(completions);
}

/// A worker that spins beside a driving caller takes a core, and slows the caller by sharing its cache lines.
/// So once callers have long submitted and collected everything themselves, it only wakes now and then.
void DeviceWorker::stand_by() {
    if (steady_now() - worked_at_ < tuning::long_spin) return device_.signal()->wait(tuning::quiet_worker, 0);
    wakes_by_itself_ = true;
    device_.signal()->wait(0, tuning::idle_spin);
    wakes_by_itself_ = false;
}

void DeviceWorker::wait() {
    std::unique_lock lock(device_mutex_, std::try_to_lock);
    if (!lock && callers_drive_) return device_.signal()->wait(microsecond, 0);
    if (!lock) lock.lock();
    const std::optional<Seconds> due = device_.next_due();
    lock.unlock();

    Signal& signal = *device_.signal();
    if (callers_drive_ && any_posted_ && !needs_kick_)
        return;  // they were kicked while a caller held the device
    if (submit_capabilities_.waiter_computes && due) {
        // A wake-up costs more than a short command does, so a waiting caller collects short commands.
        return device_.work_on_oldest(tuning::near_due) ? void() : signal.wait(0, 3 * tuning::near_due);
    }
    if (submit_capabilities_.signals) return signal.wait(0, due ? tuning::callback_patience : idle_sleep);
    if (any_deferred_) return signal.wait(microsecond, 0);
    if (!due) return signal.wait(may_spin_ ? tuning::idle_spin : 0, idle_sleep);

    const Seconds ahead = *due - steady_now();
    if ((std::abs(ahead) < tuning::near_due && may_spin_) || is_awaited()) return signal.wait(microsecond, 0);
    if (!idle_since_) idle_since_ = steady_now();
    signal.wait(0, poll_interval(ahead, steady_now() - *idle_since_, may_spin_));
}

}  // namespace chorus
