#include "exec/executor.hpp"

#include "base/error.hpp"
#include "base/overloaded.hpp"
#include "memory/mover.hpp"

#include <algorithm>
#include <cstring>

namespace chorus {
namespace {

/// Handing less than this to another thread takes longer than doing it.
constexpr Bytes largest_inline_task = 32 * kibibyte;

/// Work on `size` bytes in rows of equal length. `work` gets a row's number and a stretch within that row.
template <class Work>
CopyPool::Work task_by_rows(Bytes size, std::uint64_t rows, Work work) {
    return {size, 1, [width = size / rows, work](Bytes offset, Bytes count) {
                for (const Bytes end = offset + count; offset < end;) {
                    const Bytes length = std::min(end - offset, width - offset % width);
                    work(offset / width, offset % width, length);
                    offset += length;
                }
            }};
}

Device* first_to_need_pinning(std::span<Device* const> devices) {
    const auto found =
        std::ranges::find_if(devices, [](Device* device) { return device->traits().needs_pinned; });
    return found == devices.end() ? nullptr : *found;
}

}  // namespace

Executor::Executor(std::span<Device* const> devices, const Settings& settings, const Deliver& deliver)
    : clock_(settings.clock),
      host_pool_(first_to_need_pinning(devices), settings.recorder),
      tracer_(settings.recorder != nullptr ? std::make_unique<StepTracer>(*settings.recorder) : nullptr),
      copy_pool_(settings.clock == nullptr ? settings.copy_threads : 0, deliver) {
    if (settings.clock != nullptr && settings.simulated_copy_rate > 0)
        simulated_copier_.emplace(*settings.clock, settings.simulated_copy_rate, deliver);
    for (Device* device : devices) devices_.emplace_back(*device);
    for (Device* device : devices)
        workers_.emplace_back(*device, deliver, settings.clock == nullptr, settings.workers_may_spin);
}

Executor::~Executor() {
    // One worker's thread may kick another, so all must have ended before the first is destroyed.
    for (DeviceWorker& worker : workers_) worker.stop();
}

void Executor::attach(BufferId id, std::byte* memory) {
    if (id >= memories_.size()) memories_.resize(id + 1);
    memories_[id] = memory;
    failure_.damage.erase(id);
    if (tracer_) tracer_->add_buffer(id);
}

void Executor::attach_address_space(BufferId id) {
    attach(id, nullptr);
    address_space_ = id;
    if (tracer_) tracer_->set_address_space(id);
}

void Executor::kick() {
    for (DeviceWorker& worker : workers_) worker.kick();
}

void Executor::help_workers(bool is_waiting) {
    for (DeviceWorker& worker : workers_) worker.help(is_waiting);
}

bool Executor::advance_workers() {
    bool advanced = simulated_copier_ && simulated_copier_->advance();
    for (DeviceWorker& worker : workers_) advanced = worker.advance() || advanced;
    return advanced;
}

/// Drivers' time stamps are sometimes wild. A command cannot have taken longer than the host has waited for
/// it, and a device's kernels take turns, so the stamps are dropped where the host's clock leaves no room for
/// them.
void Executor::check_stamps(const StepGraph::Node& node, Completion& completion) {
    constexpr double slowest_host_clock = 0.95;
    constexpr Seconds coarsest_tick = 100 * microsecond;
    const auto ends_in_time = [&, latest = now() + coarsest_tick](Seconds start, Seconds length) {
        return start + slowest_host_clock * length <= latest;
    };
    if (completion.stamps && !ends_in_time(node.posted_at, completion.stamps->length()))
        completion.stamps.reset();
    if (!completion.seconds) return;

    Seconds& computed_until = devices_[node.step.device].computed_until;
    const Seconds start = std::max(computed_until, node.posted_at);
    if (ends_in_time(start, *completion.seconds)) {
        computed_until = start + slowest_host_clock * *completion.seconds;
    } else {
        completion.seconds.reset();
        completion.stamps.reset();
    }
}

void Executor::complete(Completion&& completion) {
    const DeviceIndex index = graph_.node(completion.ticket).step.device;
    if (is_abandoned(index)) return;
    if (index != the_host) {
        --devices_[index].unfinished;
        devices_[index].silent_watches = 0;
        if (completion.seconds || (tracer_ && completion.stamps))
            check_stamps(graph_.node(completion.ticket), completion);
    }
    if (!completion.error.empty()) {
        note_failure(index, completion.error);
    } else if (tracer_) {
        tracer_->completed(graph_.node(completion.ticket), completion);
    }
    graph_.complete(std::move(completion));
}

const StepGraph::Node* Executor::next_finished() {
    while (StepGraph::Node* ready = graph_.next_ready()) start(*ready);
    StepGraph::Node* const done = graph_.next_finished();
    if (done == nullptr || !has_failure()) return done;

    // It may have been in its device's queue behind the command that failed. On any other device, a step that
    // was started had sound inputs, since it starts only when those from elsewhere have finished.
    if (done->step.device != the_host && has_failed(done->step.device))
        done->completion.error = failure_.cause;
    if (!done->completion.error.empty()) poison_outputs(*done);
    return done;
}

void Executor::start(StepGraph::Node& node) {
    const DeviceIndex device = node.step.device;
    // Memory is still given back after a failure, if only so that no view outlives what it shows.
    const bool skippable = !std::holds_alternative<step::Release>(node.step.action) || is_abandoned(device);
    if (has_failure() && skippable && is_cancelled(node)) {
        graph_.complete(Completion::of_skipped(node.step.ticket, failure_.cause));
    } else if (device == the_host) {
        if (tracer_) tracer_->started(node.step.ticket, 0);
        start_on_host(node);
    } else {
        Command command = command_for(node);
        if (tracer_) tracer_->started(node.step.ticket, command.expected);
        if (command.timed || tracer_) node.posted_at = now();
        command.after = node.step.after;
        command.expected += devices_[device].link.command;
        ++devices_[device].unfinished;
        workers_[device].post(command);
        graph_.submitted(node);
    }
}

std::byte* Executor::address(const Location& location) {
    if (location.space == Location::Space::host) {
        if (location.id != address_space_) return memories_[location.id] + location.offset;
        return reinterpret_cast<std::byte*>(location.offset);  // NOLINT(performance-no-int-to-ptr)
    }
    HostMemory& segment = devices_[location.id].staging[location.offset / staging_segment];
    if (!segment) segment = host_pool_.allocate(staging_segment).memory;
    return segment.get() + location.offset % staging_segment;
}

void Executor::start_on_host(const StepGraph::Node& node) {
    CopyPool::Work task;
    if (const auto* copy = std::get_if<step::Copy>(&node.step.action)) {
        task = task_by_rows(copy->size, copy->landing.rows,
                            [to = address(copy->to), from = address(copy->from), copy](
                                std::uint64_t row, Bytes offset, Bytes size) {
                                std::byte* const target = to + row * copy->to.pitch + offset;
                                const std::byte* const source = from + row * copy->from.pitch + offset;
                                if (size <= largest_inline_task) {
                                    std::memcpy(target, source, size);
                                } else {
                                    copy_streaming(target, source, size);
                                }
                            });
    } else if (const auto* fill = std::get_if<step::Fill>(&node.step.action)) {
        task = task_by_rows(fill->size, fill->rows,
                            [to = address(fill->to), fill](std::uint64_t row, Bytes offset, Bytes size) {
                                const Bytes ahead = row * fill->to.pitch + offset;
                                fill_pattern(to + ahead, size, *fill->pattern, fill->to.offset + ahead);
                            });
    } else if (const auto* merge = std::get_if<step::Merge>(&node.step.action)) {
        SmallVector<const std::byte*> sources;
        for (const BufferId id : merge->sources) sources.push_back(memories_[id]);
        task = node.owner->launch()->merge(*merge, memories_[merge->target], std::move(sources));
    }

    if (task.size > 0 && simulated_copier_) {
        simulated_copier_->post(node.step.ticket, task);
    } else if (task.size > largest_inline_task && copy_pool_.threads() > 0) {
        copy_pool_.post(node.step.ticket, std::move(task));
    } else {
        complete({node.step.ticket, std::nullopt,
                  task.size == 0 ? std::string() : CopyPool::attempt(task, 0, task.size)});
    }
}

Command Executor::copy_command(const Step& step, const step::Copy& copy) {
    const Link& link = devices_[step.device].link;
    const command::Rows rows{copy.landing.rows, copy.from.pitch, copy.to.pitch};

    if (copy.from.space != Location::Space::block) {
        return {step.ticket,
                command::Upload{address(copy.from), copy.to.id, copy.to.offset, copy.size, rows},
                {},
                real(copy.size) / link.upload_rate};
    }
    if (copy.to.space != Location::Space::block) {
        return {
            step.ticket, command::Download{copy.from.id, copy.from.offset, address(copy.to), copy.size, rows},
            {},          real(copy.size) / link.download_rate,
            false,       true};
    }
    return {step.ticket,
            command::Copy{copy.from.id, copy.from.offset, copy.to.id, copy.to.offset, copy.size, rows}};
}

Command Executor::command_for(const StepGraph::Node& node) {
    const Step& step = node.step;
    return std::visit(
        Overloaded{
            [&](const step::Allocate& s) -> Command {
                return {step.ticket,
                        command::Allocate{s.block, s.size, s.view_of ? address(*s.view_of) : nullptr}};
            },
            [&](const step::Release& s) -> Command {
                return {step.ticket, command::Release{s.block}};
            },
            [&](const step::Fill& s) -> Command {
                return {step.ticket, command::Fill{s.to.id, s.to.offset, s.size, *s.pattern}};
            },
            [&](const step::Copy& s) { return copy_command(step, s); },
            [&](const step::Run& s) { return node.owner->launch()->command(step, s); },
            [](const auto&) -> Command {
                throw std::logic_error("a step for the host was given to a device");
            },
        },
        step.action);
}

void Executor::note_failure(DeviceIndex device, const std::string& error) {
    if (device == the_host) {
        if (!has_failure()) failure_.cause = error;
        return;
    }
    DeviceEntry& entry = devices_[device];
    if (entry.failed) return;
    entry.failure = fmt::format("{} failed: {}", entry.device->name(), error);
    entry.failed = any_device_failed_ = true;
    if (!has_failure()) failure_.cause = entry.failure;
    failure_.failed_devices.push_back(device);
    host_pool_.stop_using(*entry.device);
}

bool Executor::watch(Seconds deadline) {
    bool any_work = false;
    for (DeviceIndex device = 0; device < devices_.size(); ++device) {
        DeviceEntry& entry = devices_[device];
        any_work = any_work || entry.unfinished > 0;
        if (entry.unfinished == 0 || ++entry.silent_watches <= watches_per_deadline) continue;
        note_failure(device, fmt::format("it finished nothing within the deadline of {} s", deadline));
        entry.abandoned = true;
        entry.unfinished = 0;
        graph_.fail_submitted(device, entry.failure);
    }
    return any_work;
}

bool Executor::is_cancelled(const StepGraph::Node& node) const {
    const Step& step = node.step;
    if (step.device != the_host && has_failed(step.device)) return true;
    if (const auto* copy = std::get_if<step::Copy>(&step.action))
        return is_poisoned(copy->source) ||
               (copy->from.space == Location::Space::staging && is_poisoned(copy->target));
    std::span<const BufferId> inputs;
    if (const auto* merge = std::get_if<step::Merge>(&step.action)) {
        if (is_poisoned(merge->target)) return true;
        inputs = merge->sources;
    }
    if (std::holds_alternative<step::Run>(step.action)) inputs = node.owner->launch()->buffers(step.device);
    return std::ranges::any_of(inputs, [&](BufferId id) { return is_poisoned(id); });
}

void Executor::poison_outputs(const StepGraph::Node& node) {
    const auto poison = [&](BufferId id) -> Damage& { return failure_.damage[id]; };
    std::visit(Overloaded{
                   [&](const step::Copy& copy) {
                       const bool only_moves = copy.source == copy.target && copy.source != address_space_;
                       const Location::Space to = copy.to.space;
                       // A device that never got some bytes is no reason to doubt them where they are.
                       if (only_moves && to == Location::Space::block && has_failed(node.step.device)) return;
                       Damage& damage = poison(copy.target);
                       if (only_moves && to != Location::Space::staging)
                           (to == Location::Space::host ? damage.on_host : damage.on_devices)
                               .add(ByteSet(copy.landing));
                   },
                   [&](const step::Merge& merge) { poison(merge.target); },
                   [&](const step::Run&) {
                       const LaunchDetails& launch = *node.owner->launch();
                       const auto ids = launch.buffers(node.step.device);
                       for (std::size_t slot = 0; slot < ids.size(); ++slot) {
                           if (launch.writes(slot)) poison(ids[slot]);
                       }
                   },
                   [](const auto&) {},
               },
               node.step.action);
}

Executor::FailureState Executor::take_failure() {
    return std::exchange(failure_, {});
}

}  // namespace chorus
