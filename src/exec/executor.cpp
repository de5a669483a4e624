#include "exec/executor.hpp"

#include "base/error.hpp"
#include "base/overloaded.hpp"
#include "core/tuning.hpp"

#include <algorithm>
#include <cstring>
#include <set>

namespace chorus {
namespace {

/// Work on `size` bytes in rows of equal length. `work` gets a row's number and a byte range in that row.
template <class Work>
CopyPool::Work work_by_rows(Bytes size, std::uint64_t rows, Work work) {
    return {size, 1, [width = size / rows, work](Bytes offset, Bytes count) {
                for (const Bytes end = offset + count; offset < end;) {
                    const Bytes length = std::min(end - offset, width - offset % width);
                    work(offset / width, offset % width, length);
                    offset += length;
                }
            }};
}

}  // namespace

Executor::Executor(std::span<Device* const> devices, const Planner& planner, BufferId address_space,
                   const Settings& settings, const Deliver& deliver)
    : planner_(planner),
      address_space_(address_space),
      simulation_(settings.simulation),
      deliver_(deliver),
      host_pool_(devices, settings.recorder),
      tracer_(settings.recorder != nullptr ? std::make_unique<StepTracer>(*settings.recorder, address_space)
                                           : nullptr),
      copy_pool_(simulation_ == nullptr ? settings.copy_threads : 0, deliver) {
    for (DeviceId id = 0; id < devices.size(); ++id) devices_.emplace_back(*devices[id], id);
    join_devices();
    std::set<DeviceId> active_leaders;
    for (DeviceId id = 0; id < devices.size(); ++id) {
        if (!planner.devices()[id].is_deferred) active_leaders.insert(devices_[id].leader);
    }
    for (DeviceId id = 0; id < devices.size(); ++id) {
        DeviceEntry& entry = devices_[id];
        entry.worker = entry.leader != id
                           ? devices_[entry.leader].worker
                           : &workers_.emplace_back(id, *devices[id], deliver, simulation_ == nullptr,
                                                    settings.workers_may_spin, active_leaders.size() == 1);
    }
}

/// A device that may hang needs a thread of its own, and a deferred one would hold up the others while it
/// opens.
void Executor::join_devices() {
    const auto may_join = [&](DeviceId id) { return planner_.devices()[id].may_be_joined(); };
    for (DeviceId id = 0; id < devices_.size(); ++id) {
        for (DeviceId leader = 0; leader < id && may_join(id) && !devices_[id].is_joined; ++leader) {
            if (devices_[leader].leader != leader || !may_join(leader) ||
                !devices_[leader].device->join(*devices_[id].device))
                continue;
            devices_[id].leader = leader;
            devices_[id].is_joined = devices_[leader].is_joined = true;
        }
    }
}

void Executor::add(Step&& step, StepOwner& owner) {
    const DeviceWorker* const worker = step.device == the_host ? nullptr : devices_[step.device].worker;
    graph_->add(std::move(step), owner, worker);
}

void Executor::stop() {
    copy_pool_.stop();
    // One worker's thread may kick another, so all must have ended before the first is destroyed.
    for (DeviceWorker& worker : workers_) worker.stop();
}

void Executor::add_buffer(BufferId id) {
    failure_.damage.erase(id);
    if (tracer_) tracer_->add_buffer(id);
}

void Executor::kick() {
    for (DeviceWorker& worker : workers_) worker.kick();
}

void Executor::start_early() {
    while (StepGraph::Node* ready = graph_->next_ready()) start(*ready);
    for (DeviceWorker& worker : workers_) worker.wake();
}

void Executor::help_workers(bool is_waiting) {
    for (DeviceWorker& worker : workers_) worker.help(is_waiting);
}

bool Executor::advance_workers() {
    std::optional<Completion> due = simulation_->take_due();
    if (due) deliver_({the_host, {&*due, 1}});
    bool advanced = due.has_value();
    for (DeviceWorker& worker : workers_) advanced = worker.advance() || advanced;
    return advanced;
}

/// Time in which two kernels ran counts for the first to be reported, so that the times add up to the
/// device's.
void Executor::remove_overlap(DeviceEntry& device, Completion& completion) {
    Span& stamps = *completion.stamps;
    stamps.start = std::clamp(device.stamped_until, stamps.start, std::max(stamps.start, stamps.end));
    device.stamped_until = std::max(device.stamped_until, stamps.end);
    completion.seconds = stamps.length();
}

/// Drivers' time stamps are sometimes wrong. A command cannot take longer than the host waited for it, and a
/// device runs one kernel at a time, so stamps that contradict the host's clock are dropped.
void Executor::check_stamps(const StepGraph::Node& node, Completion& completion) {
    const auto ends_in_time = [&, latest = now() + tuning::coarsest_tick](Seconds start, Seconds length) {
        return start + tuning::slowest_host_clock * length <= latest;
    };
    if (completion.stamps && !ends_in_time(node.posted_at, completion.stamps->length()))
        completion.stamps.reset();
    if (!completion.seconds) return;

    Seconds& computed_until = devices_[node.step.device].computed_until;
    const Seconds start = std::max(computed_until, node.posted_at);
    if (ends_in_time(start, *completion.seconds)) {
        computed_until = start + tuning::slowest_host_clock * *completion.seconds;
    } else {
        completion.seconds.reset();
        completion.stamps.reset();
    }
}

bool Executor::accept(const Delivery& delivery) {
    if (is_abandoned(delivery.device)) return false;
    const std::size_t count = delivery.completions.size() + delivery.dropped;
    if (delivery.device == the_host) {
        unfinished_on_host_ -= count;
    } else {
        devices_[delivery.device].unfinished -= count;
        devices_[delivery.device].silent_watches = 0;
    }
    if (delivery.dropped > 0) halt();
    return !halted_;
}

void Executor::complete(Completion&& completion) {
    const StepGraph::Node& node = graph_->node(completion.ticket);
    const DeviceId index = node.step.device;
    if (node.may_overlap && completion.seconds && completion.stamps)
        remove_overlap(devices_[index], completion);
    if (index != the_host && (completion.seconds || (tracer_ && completion.stamps)))
        check_stamps(node, completion);
    if (!completion.error.empty()) {
        note_failure(completion.is_inherited ? the_host : index, completion.error);
    } else if (tracer_) {
        tracer_->completed(node, completion);
    }
    graph_->complete(std::move(completion));
}

const StepGraph::Node* Executor::advance_to_next_finished() {
    while (StepGraph::Node* ready = graph_->next_ready()) start(*ready);
    StepGraph::Node* const done = graph_->next_finished();
    if (done == nullptr || !has_failure()) return done;

    // On a failed device, the step may have been queued behind the command that failed. A joined device may
    // have run it on what another left behind. Any other starts a step only after its inputs from elsewhere
    // have finished.
    const DeviceId device = done->step.device;
    if (device != the_host && (has_failed(device) || (devices_[device].is_joined && is_cancelled(*done))))
        done->completion.error = failure_.cause;
    if (!done->completion.error.empty()) poison_outputs(*done);
    return done;
}

void Executor::start(StepGraph::Node& node) {
    const DeviceId device = node.step.device;
    // Releases still run after a failure, so that no zero-copy view outlives its host memory.
    const bool skippable = !std::holds_alternative<step::Release>(node.step.action) || is_abandoned(device);
    if (has_failure() && skippable && is_cancelled(node)) {
        graph_->complete(Completion::of_skipped(node.step.ticket, failure_.cause));
    } else if (device == the_host) {
        if (tracer_) tracer_->started(node.step.ticket, 0);
        start_on_host(node);
    } else {
        Command command = command_for(node);
        if (tracer_) tracer_->started(node.step.ticket, command.expected);
        if (command.timed || tracer_) node.posted_at = now();
        node.may_overlap = command.may_overlap;
        command.after = node.step.after;
        command.expected += planner_.devices()[device].link.command;
        DeviceEntry& entry = devices_[device];
        command.device = entry.device;
        entry.worker->post(command);
        ++devices_[entry.leader].unfinished;
        graph_->posted(node);
    }
}

HostMemory& Executor::segment_at(const Location& location) {
    const DeviceId device = Topology::device_of(std::get<StagingRing>(location.allocation).served);
    return devices_[device].staging[location.offset / tuning::staging_segment];
}

std::byte* Executor::address(const Location& location) {
    if (location.is_staging()) return segment_at(location).get() + location.offset % tuning::staging_segment;
    const auto id = std::get<BufferId>(location.allocation);
    if (id != address_space_) return planner_.directory(id).host.memory.get() + location.offset;
    return reinterpret_cast<std::byte*>(location.offset);  // NOLINT(performance-no-int-to-ptr)
}

CopyPool::Work Executor::work_for(const StepGraph::Node& node) {
    CopyPool::Work work;
    if (const auto* copy = std::get_if<step::Copy>(&node.step.action)) {
        work = work_by_rows(copy->size, copy->landing.rows,
                            [to = address(copy->to), from = address(copy->from), copy](
                                std::uint64_t row, Bytes offset, Bytes size) {
                                std::byte* const target = to + row * copy->to.pitch + offset;
                                const std::byte* const source = from + row * copy->from.pitch + offset;
                                if (size <= tuning::largest_inline_task) {
                                    std::memcpy(target, source, size);
                                } else {
                                    copy_streaming(target, source, size);
                                }
                            });
    } else if (const auto* fill = std::get_if<step::Fill>(&node.step.action)) {
        work = work_by_rows(fill->size, fill->rows,
                            [to = address(fill->to), fill](std::uint64_t row, Bytes offset, Bytes size) {
                                const Bytes ahead = row * fill->to.pitch + offset;
                                fill_pattern(to + ahead, size, *fill->pattern, fill->to.offset + ahead);
                            });
    } else if (const auto* merge = std::get_if<step::Merge>(&node.step.action)) {
        SmallVector<std::byte*> sources;
        for (const BufferId id : merge->sources) sources.push_back(address({host_memory, id, 0}));
        work = node.owner->merge(*merge, address({host_memory, merge->target, 0}), sources);
    } else if (const auto* pin = std::get_if<step::Pin>(&node.step.action)) {
        const MemoryId served = std::get<StagingRing>(pin->segment.allocation).served;
        const auto allocate = [this, served, &segment = segment_at(pin->segment)](Bytes, Bytes) {
            const PinningDomain domain = planner_.topology().memory(served).pinning_domain;
            if (!segment)
                segment = host_pool_.allocate_block(tuning::staging_segment, HostPool::Kind::fastest, domain)
                              .memory;
        };
        work = {1, 1, allocate, true};
    } else if (const auto* request = std::get_if<step::Register>(&node.step.action)) {
        const auto pin_in_place = [this, request, start = address(request->start)](Bytes, Bytes) {
            Registration& result = *request->result;
            result.handle = host_pool_.pin_in_place(
                start, request->size, planner_.topology().memory(request->served).pinning_domain);
            result.has_succeeded = result.handle != nullptr;
        };
        work = {1, 1, pin_in_place, true};
    } else if (const auto* ending = std::get_if<step::Unregister>(&node.step.action);
               ending != nullptr && !ending->registrations.empty()) {
        const auto unpin = [ending](Bytes, Bytes) {
            for (const auto& registration : ending->registrations) registration->handle.reset();
        };
        work = {1, 1, unpin, true};
    } else if (const auto* discard = std::get_if<step::Discard>(&node.step.action)) {
        const auto free_pages = [start = address({host_memory, discard->buffer, discard->range.begin}),
                                 discard](Bytes, Bytes) { discard_pages(start, discard->range.size()); };
        work = {1, 1, free_pages, true};
    }
    return work;
}

void Executor::start_on_host(const StepGraph::Node& node) {
    CopyPool::Work work = work_for(node);
    if ((work.size > tuning::largest_inline_task || work.is_foreign) && copy_pool_.threads() > 0) {
        copy_pool_.post(node.step.ticket, std::move(work));
        ++unfinished_on_host_;
        return;
    }
    Completion completion{node.step.ticket};
    if (work.size == 0) return complete(std::move(completion));
    completion.error = CopyPool::attempt(work, 0, work.size);
    if (simulation_ == nullptr || !simulation_->delay(completion, work.size))
        return complete(std::move(completion));
    ++unfinished_on_host_;
}

Command Executor::copy_command(const Step& step, const step::Copy& copy) {
    const auto& [from, to] = std::tie(copy.from, copy.to);
    const command::Rows rows{copy.landing.rows, from.pitch, to.pitch};
    Command command{step.ticket, {}};
    if (from.memory != to.memory)
        command.expected = real(copy.size) / planner_.topology().link(from.memory, to.memory).rate;
    if (from.is_on_host()) {
        command.action = command::Upload{address(from), to.block(), to.offset, copy.size, rows};
    } else if (to.is_on_host()) {
        command.action = command::Download{from.block(), from.offset, address(to), copy.size, rows};
        command.urgent = true;
    } else {
        const Device* const peer =
            from.memory == to.memory ? nullptr : devices_[Topology::device_of(from.memory)].device;
        command.action =
            command::Copy{from.block(), from.offset,
                          to.block(),   to.offset,
                          copy.size,    rows,
                          peer,         planner_.topology().link(from.memory, to.memory).is_relayed};
    }
    return command;
}

Command Executor::command_for(const StepGraph::Node& node) {
    const Step& step = node.step;
    return std::visit(
        Overloaded{
            [&](const step::Allocate& s) -> Command {
                const bool is_pinned =
                    s.view_of &&
                    planner_.directory(std::get<BufferId>(s.view_of->allocation)).host.pinned_for;
                return {step.ticket,
                        command::Allocate{s.block, s.size, s.view_of ? address(*s.view_of) : nullptr,
                                          is_pinned, s.pages.empty() ? nullptr : &s.pages}};
            },
            [&](const step::Release& s) -> Command {
                return {step.ticket, command::Release{s.block}};
            },
            [&](const step::Fill& s) -> Command {
                return {step.ticket, command::Fill{s.to.block(), s.to.offset, s.size, *s.pattern}};
            },
            [&](const step::Copy& s) { return copy_command(step, s); },
            [&](const step::Run& s) { return launch_of(node).command(step, s); },
            [](const auto&) -> Command {
                throw std::logic_error("a step for the host was given to a device");
            },
        },
        step.action);
}

void Executor::note_failure(DeviceId device, const std::string& error) {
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
    for (DeviceId device = 0; device < devices_.size(); ++device) {
        DeviceEntry& entry = devices_[device];
        any_work = any_work || entry.unfinished > 0;
        if (entry.unfinished == 0 || ++entry.silent_watches <= tuning::watches_per_deadline) continue;
        note_failure(device, fmt::format("it finished nothing within the deadline of {} s", deadline));
        entry.abandoned = true;
        entry.unfinished = 0;
        if (!halted_) graph_->fail_posted(device, entry.failure);
    }
    return any_work;
}

bool Executor::is_cancelled(const StepGraph::Node& node) {
    const Step& step = node.step;
    if (step.device != the_host && has_failed(step.device)) return true;
    if (const auto* copy = std::get_if<step::Copy>(&step.action)) {
        if (copy->to.is_staging() && !segment_at(copy->to)) return true;  // it could not be pinned
        if (!copy->from.is_on_host() && has_failed(Topology::device_of(copy->from.memory))) return true;
        return is_poisoned(copy->source) || (copy->from.is_staging() && is_poisoned(copy->target));
    }
    std::span<const BufferId> inputs;
    if (const auto* merge = std::get_if<step::Merge>(&step.action)) {
        if (is_poisoned(merge->target)) return true;
        inputs = merge->sources;
    }
    if (std::holds_alternative<step::Run>(step.action)) inputs = launch_of(node).buffers(step.device);
    return std::ranges::any_of(inputs, [&](BufferId id) { return is_poisoned(id); });
}

void Executor::poison_outputs(const StepGraph::Node& node) {
    const auto poison = [&](BufferId id) -> Damage& { return failure_.damage[id]; };
    std::visit(
        Overloaded{
            [&](const step::Copy& copy) {
                const bool only_moves = copy.source == copy.target && copy.source != address_space_;

                // A failed upload to a failed device leaves the source's bytes valid.
                if (only_moves && !copy.to.is_on_host() && has_failed(node.step.device)) return;
                Damage& damage = poison(copy.target);
                if (only_moves && !copy.to.is_staging())
                    (copy.to.is_on_host() ? damage.on_host : damage.on_devices).add(ByteSet(copy.landing));
            },
            [&](const step::Merge& merge) {
                poison(merge.target);
                if (merge.kind == step::Merge::Kind::change_lists) poison(merge.sources.back());
            },
            [&](const step::Run& run) {
                const LaunchDetails& launch = launch_of(node);
                const auto ids = launch.buffers(node.step.device);
                for (std::size_t slot = 0; slot < ids.size(); ++slot) {
                    const bool is_view = run.bindings[slot].is_view;
                    if (launch.footprint().written_hull(slot).empty() ||
                        (run.is_replica && has_failed(node.step.device) && !is_view))
                        continue;
                    Damage& damage = poison(ids[slot]);
                    if (run.is_replica)
                        (is_view ? damage.on_host : damage.on_devices)
                            .add(launch.footprint().touched(slot, run.slices).written);
                }
            },
            [](const auto&) {},
        },
        node.step.action);
}

bool Executor::any_device_abandoned() const {
    return std::ranges::any_of(devices_, &DeviceEntry::abandoned);
}

bool Executor::is_idle() const {
    return unfinished_on_host_ == 0 && std::ranges::none_of(devices_, &DeviceEntry::unfinished);
}

void Executor::drop_steps() {
    auto fresh = std::make_unique<StepGraph>();
    if (any_device_abandoned()) leaked_graphs_.push_back(std::move(graph_));
    graph_ = std::move(fresh);
}

void Executor::resume() {
    for (DeviceWorker& worker : workers_) worker.resume();
    halted_ = false;
}

}  // namespace chorus
