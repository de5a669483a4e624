#include "providers/opencl/opencl_device.hpp"

#include "base/error.hpp"
#include "base/overloaded.hpp"
#include "core/tuning.hpp"
#include "providers/opencl/program.hpp"

#include <algorithm>

namespace chorus::opencl {
namespace {

SmallVector<std::byte, 16> widened_pattern(const command::Fill& fill) {
    Bytes size = fill.pattern.size();
    while (size < tuning::widest_fill && (fill.offset | fill.size) % (2 * size) == 0) size *= 2;
    SmallVector<std::byte, 16> pattern(size);
    fill_pattern(pattern.data(), size, fill.pattern, 0);
    return pattern;
}

}  // namespace

OpenclDevice::OpenclDevice(std::shared_ptr<const Context> context, const DeviceTraits& traits, bool traced)
    : context_(std::move(context)), traits_(traits), traced_(traced) {
    if (!traits_.is_deferred) create_queues();
}

void OpenclDevice::create_queues() {
    std::deque<CommandQueue> queues;
    for (const Queue queue : {Queue::upload, Queue::compute, Queue::download}) {
        if (traits_.overlaps || queue == Queue::compute)
            queues.emplace_back(*context_, queue == Queue::compute, traced_);
    }
    if (traits_.overlaps && !traced_ && context_->device().listed->quirks.profiles_slowly)
        queues.emplace_back(*context_, false, false);
    queues_ = std::move(queues);
    compute_ = &timed_queue();
}

Device::SubmitCapabilities OpenclDevice::submit_capabilities() const {
    const bool lightweight = context_->device().listed->quirks.lightweight;
    // A deadline sets `always_staged`. Then the driver may hang, so only the device's worker may enter it.
    return {lightweight && !traits_.memory.always_staged, lightweight, false, context_->device().feeder_cores,
            context_->device().listed->quirks.enqueues_promptly && !traits_.memory.always_staged};
}

/// Moves the kernels to the profiling queue for a timed one, and back once timing has become rare.
void OpenclDevice::choose_compute_queue(const Command& command, bool is_idle) {
    if (queues_.size() <= queue_count || !std::holds_alternative<command::Run>(command.action)) return;
    untimed_runs_ = command.timed ? 0 : untimed_runs_ + 1;
    if (command.timed) compute_ = &timed_queue();
    if (untimed_runs_ >= (is_idle ? tuning::untimed_to_switch_idle : tuning::untimed_to_switch_busy))
        compute_ = &queues_.back();
}

/// `last_computed` is the command at the end of the compute queue, if any is in flight there.
OpenclDevice::Route OpenclDevice::route_of(const Command& command, std::optional<Ticket> last_computed) {
    CommandQueue* const before = compute_;
    choose_compute_queue(command, !last_computed);
    if (!traits_.overlaps || command.queue() == Queue::compute)
        return {.queue = compute_, .follows = compute_ != before ? last_computed : std::nullopt};

    // A wait across queues takes longer than a small transfer. So such a transfer joins the kernels, unless
    // it would have to wait there for one that it does not need, or its event would be a slow one.
    const Bytes size = command.host_transfer().value_or(UINT64_MAX);
    const bool has_slow_events =
        compute_ == &timed_queue() && context_->device().listed->quirks.profiles_slowly;
    // A bounced upload reads the host without waiting for the compute queue, so nothing there may write to
    // the host.
    const bool may_join = traits_.memory.shares_blocks || command.queue() == Queue::upload;
    if (size <= tuning::largest_in_line && may_join && !has_slow_events &&
        (!last_computed || std::ranges::count(command.after, *last_computed) > 0))
        return {compute_};
    const bool is_bounced = traits_.memory.bounces(size);
    return {.queue = is_bounced && command.queue() == Queue::upload ? compute_ : &queue_for(command.queue()),
            .bounces_in = is_bounced ? compute_ : nullptr};
}

void OpenclDevice::plan_routes(std::span<const Command> commands) {
    routes_.clear();
    std::optional<Ticket> last_computed = compute_->last();
    Seconds silence = 0;  // the expected time of the commands since the last event
    for (std::size_t index = 0; index < commands.size(); ++index) {
        const Command& command = commands[index];
        const Route route = routes_.emplace_back(route_of(command, last_computed));
        if (route.queue == compute_ && !command.is_immediate()) last_computed = command.ticket;

        // An event costs as much as a small launch. A command needs none if the next one goes to the same
        // queue, and nobody is kept waiting long.
        silence += command.expected;
        if (index == 0) continue;
        const Command& previous = commands[index - 1];
        Route& earlier = routes_[index - 1];
        earlier.has_event = previous.timed || previous.urgent || command.is_immediate() ||
                            earlier.queue != route.queue || silence >= tuning::most_work_per_event;
        if (earlier.has_event) silence = command.expected;
    }
}

bool OpenclDevice::submit(std::span<const Command> commands) {
    std::size_t next = 0;
    try {
        if (failure_.empty()) {
            if (queues_.empty()) create_queues();
            plan_routes(commands);
        }
        while (next < commands.size() && failure_.empty()) {
            const std::size_t index = next++;
            carry_out_or_report(commands[index], routes_[index]);
        }
        for (CommandQueue& queue : queues_) queue.flush();
    } catch (const Error& error) {
        failure_ = error.what();
        for (CommandQueue& queue : queues_) queue.abandon(failure_, finished_);
    }
    for (const Command& command : commands.subspan(next))
        finished_.push_back(Completion::of_skipped(command.ticket, failure_));
    watch_queues();
    return !finished_.empty();
}

/// Whether or not it throws, the command gets exactly one completion.
void OpenclDevice::carry_out_or_report(const Command& command, const Route& route) {
    try {
        carry_out(command, route);
    } catch (const Error& error) {
        Completion& refused = finished_.emplace_back(Completion::of_skipped(command.ticket, error.what()));
        refused.skipped = !std::holds_alternative<command::Run>(command.action);  // may be partly enqueued
        throw;
    }
    if (!waits_.empty()) route.queue->flush();  // so that it need not wait for the rest of the batch
}

void OpenclDevice::wait_for(Ticket ticket, const CommandQueue& own) {
    for (CommandQueue& queue : queues_) {
        cl_event event = &queue == &own ? nullptr : queue.event_for(ticket);
        if (event == nullptr || std::ranges::find(waits_, event) != waits_.end()) continue;
        queue.flush();  // or the wait might be for a command that never starts
        waits_.push_back(event);
    }
}

void OpenclDevice::gather_waits(const Command& command, const CommandQueue& own) {
    waits_.clear();
    for (const Ticket ticket : command.after) wait_for(ticket, own);
}

/// Enqueues the copy after `waits_`. Its event is null unless it is asked for.
Handle<cl_event> OpenclDevice::enqueue(cl_command_queue queue, const RowCopy& copy, bool with_event) {
    const Api& api = context_->api();
    cl_event event = nullptr;
    const auto call = [&](std::string_view name, auto function, auto... arguments) {
        check(function(queue, arguments..., static_cast<cl_uint>(waits_.size()),
                       waits_.empty() ? nullptr : waits_.data(), with_event ? &event : nullptr),
              name);
    };
    const auto call_for_rows = [&](std::string_view name, auto function, Bytes size, std::uint64_t rows,
                                   auto first, auto second, std::array<Bytes, 2> offsets,
                                   std::array<Bytes, 2> pitches, auto... memory) {
        const Sizes region{size / rows, rows, 1};
        call(name, function, first, second, Sizes{offsets[0]}.data(), Sizes{offsets[1]}.data(), region.data(),
             pitches[0], 0U, pitches[1], 0U, memory...);
    };
    constexpr cl_bool blocking = CL_FALSE;
    const auto [from, to, size, rows] = copy;
    // NVIDIA's driver counts a whole pitch for the last row too. If that does not fit, the row goes by
    // itself.
    if (rows > 1 && (rows * from.pitch > from.block_size || rows * to.pitch > to.block_size)) {
        const auto last_row_of = [others = rows - 1](RowCopy::End end) {
            if (end.host != nullptr) {
                end.host += others * end.pitch;
            } else {
                end.offset += others * end.pitch;
            }
            return end;
        };
        enqueue(queue, {last_row_of(from), last_row_of(to), size / rows, 1}, false);
        return enqueue(queue, {from, to, size - size / rows, rows - 1}, with_event);
    }
    if (to.host != nullptr) {
        rows > 1
            ? call_for_rows("a download", api.clEnqueueReadBufferRect, size, rows, from.buffer, blocking,
                            {from.offset, 0}, {from.pitch, to.pitch}, to.host)
            : call("a download", api.clEnqueueReadBuffer, from.buffer, blocking, from.offset, size, to.host);
    } else if (from.host != nullptr) {
        rows > 1
            ? call_for_rows("an upload", api.clEnqueueWriteBufferRect, size, rows, to.buffer, blocking,
                            {to.offset, 0}, {to.pitch, from.pitch}, from.host)
            : call("an upload", api.clEnqueueWriteBuffer, to.buffer, blocking, to.offset, size, from.host);
    } else {
        rows > 1
            ? call_for_rows("a copy", api.clEnqueueCopyBufferRect, size, rows, from.buffer, to.buffer,
                            {from.offset, to.offset}, {from.pitch, to.pitch})
            : call("a copy", api.clEnqueueCopyBuffer, from.buffer, to.buffer, from.offset, to.offset, size);
    }
    return {event, {api.clReleaseEvent}};
}

Handle<cl_event> OpenclDevice::transfer(const Command& command, const RowCopy& whole, const Route& route) {
    cl_command_queue last_queue = route.queue->handle();
    if (route.bounces_in == nullptr) return enqueue(last_queue, whole, route.has_event);

    const RowCopy::End bounce{bounce_buffers_.acquire(command.ticket, whole.size), nullptr, 0,
                              whole.size / whole.rows};
    CommandQueue& compute = *route.bounces_in;
    // Only its copy on the device can depend on a kernel, and the compute queue keeps those two in order.
    gather_waits(command, compute);
    cl_command_queue first_queue =
        whole.from.host != nullptr ? queue_for(Queue::upload).handle() : compute.handle();
    const Handle<cl_event> first = enqueue(first_queue, {whole.from, bounce, whole.size, whole.rows}, true);
    check(context_->api().clFlush(first_queue), "starting commands");
    waits_.assign(1, first.get());
    return enqueue(last_queue, {bounce, whole.to, whole.size, whole.rows}, route.has_event);
}

void OpenclDevice::carry_out(const Command& command, const Route& route) {
    CommandQueue& queue = *route.queue;
    const bool with_event = route.has_event;
    gather_waits(command, queue);
    if (route.follows) wait_for(*route.follows, queue);
    CommandQueue::Entry entry(command);
    if (!waits_.empty() && command.queue() == Queue::download) entry.not_before = compute_->end_if_distant();

    const auto copy = [&](const auto& c, RowCopy::End from, RowCopy::End to) {
        from.pitch = c.rows.from_pitch;
        to.pitch = c.rows.to_pitch;
        entry.event = transfer(command, {from, to, c.size, c.rows.count}, route);
    };
    std::visit(
        Overloaded{
            [&](const command::Allocate& c) {
                if (c.block >= blocks_.size()) blocks_.resize(c.block + 1);
                if (c.pages != nullptr && blocks_[c.block].memory)
                    return;  // the system backs pages as they are touched
                blocks_[c.block] = allocate(c);
                blocks_[c.block].serial = ++blocks_made_;
            },
            [&](const command::Release& c) {
                images_.shadows().note(command);  // a shadow may be a view of the block, so it goes first
                if (c.block >= blocks_.size()) return;

                blocks_[c.block].memory.reset();
                blocks_[c.block] = {};
            },
            [&](const command::Upload& c) {
                // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): the source is only read
                copy(c, {.host = const_cast<std::byte*>(c.from)}, end_in(c.block, c.offset));
            },
            [&](const command::Download& c) { copy(c, end_in(c.block, c.offset), {.host = c.to}); },
            [&](const command::Copy& c) {
                copy(c, end_in(c.from, c.from_offset), end_in(c.to, c.to_offset));
            },
            [&](const command::Fill& c) {
                const Api& api = context_->api();
                const auto pattern = widened_pattern(c);
                cl_event event = nullptr;
                check(api.clEnqueueFillBuffer(queue.handle(), block(c.block), pattern.data(), pattern.size(),
                                              c.offset, c.size, static_cast<cl_uint>(waits_.size()),
                                              waits_.empty() ? nullptr : waits_.data(),
                                              with_event ? &event : nullptr),
                      "a fill");
                entry.event = {event, {api.clReleaseEvent}};
            },
            [&](const command::Run& c) {
                c.for_each([&](const command::Run& call) {
                    static_cast<CompiledKernel&>(*call.kernel)
                        .with_best_build(call, [&](CompiledKernel& kernel) {
                            run(static_cast<Kernel&>(kernel), call, queue.handle(),
                                with_event && call.next == nullptr, entry);
                        });
                });
            },
        },
        command.action);

    images_.shadows().note(command);
    if (command.is_immediate()) {
        finished_.push_back({command.ticket});
    } else {
        queue.push(std::move(entry));
    }
}

/// Blocks in host memory can be sparse, and their images need no second copy. PoCL would also abort if a
/// sub-device copied between a buffer and an image.
OpenclDevice::Block OpenclDevice::allocate(const command::Allocate& command) const {
    Block made{nullptr, nullptr, command.size, command.view_of};
    if (made.view_of == nullptr && context_->device().listed->quirks.host_memory_is_coherent) {
        made.backing =
            command.pages != nullptr ? reserve_pages(command.size) : allocate_pageable(command.size);
        made.view_of = made.backing.get();
    }
    made.memory =
        made.view_of != nullptr ? buffer_over(made.view_of, made.size) : context_->create_buffer(made.size);
    return made;
}

/// Only a view can be larger than the driver allows. No copy ever names one, and kernels see past its end.
Handle<cl_mem> OpenclDevice::buffer_over(std::byte* memory, Bytes size) const {
    return context_->create_buffer(std::min<Bytes>(size, context_->device().info.largest_allocation),
                                   CL_MEM_USE_HOST_PTR, memory);
}

/// An original kernel knows no base offsets, so an offset needs a sub-buffer. Null if there is no offset.
Handle<cl_mem> OpenclDevice::sub_buffer_for(ByteRange range, const Binding& binding) const {
    if (range.begin == 0 || range.begin >= blocks_[binding.block].size) return nullptr;
    const Api& api = context_->api();
    const Block& whole = blocks_[binding.block];
    const cl_buffer_region region{range.begin, std::min(range.end, whole.size) - range.begin};
    if (traits_.memory.reaches_host && whole.size > traits_.memory.largest_block)
        return buffer_over(whole.view_of + region.origin, region.size);
    return create("creating a sub-buffer", api.clReleaseMemObject, api.clCreateSubBuffer,
                  block(binding.block), cl_mem_flags{0}, cl_buffer_create_type{CL_BUFFER_CREATE_TYPE_REGION},
                  &region);
}

Images::Use OpenclDevice::image_use(const command::Run& run, const Operand& operand) const {
    const Binding& binding = run.bindings[*operand.slot];
    // An integrated GPU keeps images in a layout of its own, even if the block is host memory.
    std::byte* const view_of =
        context_->device().info.type == "cpu" ? blocks_[binding.block].view_of : nullptr;
    return {{run, operand}, block(binding.block), view_of};
}

/// Also enqueues the copies that bring the kernel's images up to date.
OpenclDevice::BoundObjects OpenclDevice::set_arguments(Kernel& kernel, const command::Run& run,
                                                       cl_command_queue queue) {
    const auto copy_in = [&](const Images::Enqueue& copy) {
        check(copy(static_cast<cl_uint>(waits_.size()), waits_.empty() ? nullptr : waits_.data(), nullptr),
              "a copy into an image");
    };
    // The host may have changed its own memory since such an image was last brought up to date.
    for (const Binding& binding : run.bindings) {
        if (binding.is_view && traits_.zero_copy_line > 1) images_.shadows().outdate(binding.block);
    }

    BoundObjects bound;
    for (std::size_t index = 0; index < run.operands.size(); ++index) {
        const Operand& operand = run.operands[index];
        if (operand.image) {
            kernel.update_object(
                index,
                images_.before_kernel(bound.images.emplace_back(image_use(run, operand)), queue, copy_in));
        } else if (operand.slot) {
            const Binding& binding = run.bindings[*operand.slot];
            if (Handle<cl_mem> part =
                    kernel.takes_base_offsets() ? nullptr : sub_buffer_for(operand.range, binding)) {
                kernel.update_object(index, bound.sub_buffers.emplace_back(std::move(part)).get());
            } else {
                kernel.update_object(index, block(binding.block),
                                     binding.block == no_block ? 0 : blocks_[binding.block].serial);
            }
        } else if (operand.sampler) {
            kernel.update_object(index, images_.sampler(*operand.sampler));
        } else if (operand.local_size > 0) {
            kernel.set_argument(index, operand.local_size, nullptr);
        } else if (operand.value.empty()) {
            kernel.update_object(index, nullptr);
        } else {
            kernel.update_value(index, operand.value);
        }
    }
    return bound;
}

void OpenclDevice::run(Kernel& kernel, const command::Run& run, cl_command_queue queue, bool with_event,
                       CommandQueue::Entry& entry) {
    const auto keep = [&](cl_event event) {
        if (entry.event) entry.earlier_events.push_back(std::move(entry.event));
        entry.event = {event, {context_->api().clReleaseEvent}};
    };
    const auto copy_out = [&](const Images::Enqueue& copy) {
        cl_event event = nullptr;
        check(copy(0, nullptr, with_event ? &event : nullptr), "a copy out of an image");
        keep(event);
    };

    const BoundObjects bound = set_arguments(kernel, run, queue);

    constexpr std::uint64_t any = Shape::longest_grid;
    kernel.for_each_grid(run, {any, any, any}, [&](const Grid& grid) {
        cl_event event = nullptr;
        kernel.enqueue(queue, run, grid, waits_, with_event ? &event : nullptr);
        keep(event);
    });
    for (const Images::Use& image : bound.images) images_.after_kernel(image, queue, copy_out);
}

void OpenclDevice::watch_queues() {
    if (!context_->device().listed->quirks.lightweight) return;
    for (CommandQueue& queue : queues_) queue.watch(signal());
}

void OpenclDevice::collect(std::vector<Completion>& completions) {
    std::ranges::move(finished_, std::back_inserter(completions));
    finished_.clear();
    for (CommandQueue& queue : queues_) queue.collect(completions);
    if (!traits_.memory.shares_blocks) bounce_buffers_.release(completions);
    watch_queues();
}

void OpenclDevice::drain() noexcept {
    for (CommandQueue& queue : queues_) queue.drain();
    bounce_buffers_.release_all();
    finished_.clear();
}

std::optional<Seconds> OpenclDevice::next_due() const {
    const Seconds now = steady_now();
    std::optional<Seconds> nearest;
    for (const CommandQueue& queue : queues_) nearest = nearer_due(nearest, queue.next_due(), now);
    return nearest;
}

}  // namespace chorus::opencl
