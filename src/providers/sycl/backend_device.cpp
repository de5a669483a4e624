#include "providers/sycl/backend_device.hpp"

#include "base/error.hpp"
#include "base/overloaded.hpp"
#include "base/text.hpp"
#include "core/tuning.hpp"

#include <algorithm>

namespace chorus {

static_assert(queue_count == detail::Backend::queues);

namespace {

/// After a failure, a command's memory may be reused only once the command has ended.
void await_quietly(detail::Backend::Pending& command) {
    try {
        command.wait();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the first error is reported
    }
}

/// A SYCL compiler may count a launch's work-items in an `int`.
template <class Visit>
void in_small_chunks(const Chunk& chunk, const Sizes& local, const Visit& visit) {
    const auto size = [&](unsigned d) { return chunk.end[d] - chunk.begin[d]; };
    if (size(0) * size(1) * size(2) <= Shape::longest_grid) return visit(chunk);
    const unsigned d = size(2) > local[2] ? 2 : size(1) > local[1] ? 1 : 0;
    Chunk lower = chunk;
    Chunk upper = chunk;
    lower.end[d] = upper.begin[d] = chunk.begin[d] + round_up(size(d) / 2, local[d]);
    in_small_chunks(lower, local, visit);
    in_small_chunks(upper, local, visit);
}

}  // namespace

/// A SYCL runtime for CPUs may use the waiting thread to compute. Intel's leaves a core idle if it
/// is only polled.
Device::SubmitCapabilities BackendDevice::submit_capabilities() const {
    return {.submits_at_once = is_cpu_ && !traits_.memory.always_staged,
            .signals = is_cpu_,
            .waiter_computes = is_cpu_};
}

HostMemory BackendDevice::allocate_pinned(Bytes size) {
    try {
        return backend_->allocate(size, true);
    } catch (const std::exception&) {
        return nullptr;
    }
}

bool BackendDevice::submit(std::span<const Command> commands) {
    const bool was_idle = !next_due();
    for (const Command& command : commands) {
        try {
            carry_out(command);
        } catch (const std::exception& error) {
            finished_.push_back({command.ticket, std::nullopt, error.what()});
        }
    }
    if (was_idle || !finished_.empty()) signal()->raise();
    return false;
}

void BackendDevice::carry_out(const Command& command) {
    const auto own = static_cast<unsigned>(traits_.overlaps ? command.queue() : Queue::compute);
    SmallVector<Started, 2> after;
    for (unsigned other = 0; other < queue_count; ++other) {
        if (other == own) continue;
        for (const Entry& entry : queues_[other].entries) {
            if (std::ranges::count(command.after, entry.ticket) > 0) after.push_back(entry.started);
        }
    }
    const Order order{own, after};
    const Started started = std::visit(
        Overloaded{
            [&](const command::Allocate& c) -> Started {
                if (c.block >= blocks_.size()) blocks_.resize(c.block + 1);
                blocks_[c.block] = c.view_of != nullptr ? HostMemory(HostMemory(), c.view_of)
                                                        : backend_->allocate(c.size, false);
                if (!blocks_[c.block]) fail("it has no memory for {}", format_bytes(c.size));
                return nullptr;
            },
            [&](const command::Release& c) -> Started {
                if (c.block < blocks_.size()) blocks_[c.block].reset();
                return nullptr;
            },
            [&](const command::Upload& c) {
                return copy(order, at(c.block, c.offset), c.from, c.size, c.rows);
            },
            [&](const command::Download& c) {
                return copy(order, c.to, at(c.block, c.offset), c.size, c.rows);
            },
            [&](const command::Copy& c) {
                return copy(order, at(c.to, c.to_offset), at(c.from, c.from_offset), c.size, c.rows);
            },
            [&](const command::Fill& c) {
                return backend_->fill(order, at(c.block, c.offset), c.size, c.pattern);
            },
            [&](const command::Run& c) { return run(order, c); },
        },
        command.action);
    if (!started) return finished_.push_back({command.ticket});

    InFlight& queue = queues_[own];
    const auto* const kernel = std::get_if<command::Run>(&command.action);
    const bool is_one_call = kernel == nullptr || kernel->shape->items(kernel->slices) <= Shape::longest_grid;
    queue.entries.push_back({command.ticket, started, command.expected, command.timed, is_one_call});
    if (queue.entries.size() > 1) return;
    queue.busy_since = steady_now();
    const std::lock_guard lock(oldest_mutex_);
    oldest_ = queue.entries.front();
}

detail::Backend::Started BackendDevice::copy(const Order& order, std::byte* to, const std::byte* from,
                                             Bytes size, const command::Rows& rows) const {
    Started last;
    for (std::uint64_t row = 0; row < rows.count; ++row)
        last =
            backend_->copy(order, to + row * rows.to_pitch, from + row * rows.from_pitch, size / rows.count);
    return last;
}

detail::Backend::Started BackendDevice::run(const Order& order, const command::Run& run) const {
    SmallVector<detail::BackendKernel::Window, 8> windows;
    for (const Operand& operand : run.operands) {
        const Binding binding = operand.slot ? run.bindings[*operand.slot] : Binding();
        windows.push_back({binding.block == no_block ? nullptr : at(binding.block), binding.base_offset,
                           operand.slot ? operand.range.size() : operand.local_size});
    }
    const Shape& shape = *run.shape;
    Started last;
    in_small_chunks(shape.chunk(run.slices), shape.local, [&](const Chunk& chunk) {
        last = static_cast<const BackendDeviceKernel&>(*run.kernel)
                   .start(*backend_, order,
                          {chunk, shape.global, shape.local, windows, run.operands.back().value.data()});
    });
    return last;
}

Completion BackendDevice::finish(const Entry& entry, InFlight& queue) const {
    Completion completion{.ticket = entry.ticket, .noticed = steady_now()};
    const Seconds on_host = completion.noticed - std::exchange(queue.busy_since, completion.noticed);
    const auto stamps =
        (entry.timed || traced_) && entry.is_one_call ? entry.started->stamps() : std::nullopt;
    const bool is_stamped = stamps && (*stamps)[0] <= (*stamps)[1];
    if (entry.timed) completion.seconds = is_stamped ? real((*stamps)[1] - (*stamps)[0]) * 1e-9 : on_host;
    if (traced_ && is_stamped) completion.stamps = stamps_in_seconds((*stamps)[0], (*stamps)[1]);
    return completion;
}

void BackendDevice::collect(std::vector<Completion>& completions) {
    std::ranges::move(finished_, std::back_inserter(completions));
    finished_.clear();
    const std::lock_guard lock(oldest_mutex_);
    for (InFlight& queue : queues_) {
        std::deque<Entry>& entries = queue.entries;
        try {
            if (!failure_.empty()) throw Error(failure_);
            // A status query costs as much as a short command. The queue is in order, so use binary search.
            const auto is_done = [](const Entry& entry) { return entry.started->is_done(); };
            if (entries.empty() || !is_done(entries.front())) continue;
            auto count = std::partition_point(entries.begin() + 1, entries.end(), is_done) - entries.begin();
            // Only a wait reports errors, and makes the writes visible.
            entries[static_cast<std::size_t>(count - 1)].started->wait();
            for (; count > 0; --count, entries.pop_front())
                completions.push_back(finish(entries.front(), queue));
        } catch (const std::exception& error) {
            for (; !entries.empty(); entries.pop_front()) {
                await_quietly(*entries.front().started);
                completions.push_back({entries.front().ticket, std::nullopt, error.what()});
            }
        }
    }
    failure_.clear();
    // Short commands are waited for together.
    oldest_.reset();
    for (const Entry& entry : queues_[static_cast<std::size_t>(Queue::compute)].entries) {
        if (!oldest_) {
            oldest_ = entry;
            continue;
        }
        if (oldest_->expected + entry.expected > tuning::most_work_per_event) break;
        oldest_->started = entry.started;
        oldest_->expected += entry.expected;
    }
}

void BackendDevice::drain() noexcept {
    finished_.clear();
    for (InFlight& queue : queues_) {
        for (; !queue.entries.empty(); queue.entries.pop_front())
            await_quietly(*queue.entries.front().started);
    }
}

std::optional<Seconds> BackendDevice::next_due() const {
    std::optional<Seconds> soonest;
    for (const InFlight& queue : queues_) {
        if (queue.entries.empty()) continue;
        const Seconds due = queue.busy_since + queue.entries.front().expected;
        soonest = std::min(soonest.value_or(due), due);
    }
    return soonest;
}

bool BackendDevice::work_on_oldest(Seconds least) {
    std::unique_lock lock(oldest_mutex_);
    const std::optional<Entry> oldest = oldest_;
    lock.unlock();
    if (!oldest || (oldest->expected < least && steady_now() < oldest->submitted + 2 * least)) return false;
    try {
        oldest->started->wait();
    } catch (const std::exception& error) {
        lock.lock();
        failure_ = error.what();
    }
    return true;
}

}  // namespace chorus
