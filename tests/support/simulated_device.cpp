#include "support/simulated_device.hpp"

#include "base/error.hpp"
#include "base/overloaded.hpp"

#include <gtest/gtest.h>
#include <algorithm>
#include <cstring>

namespace chorus {
namespace {

Box rows_at(Bytes offset, Bytes size, std::uint64_t rows, Bytes pitch) {
    return {{offset, offset + size / rows}, rows, pitch};
}

/// A device without data has no address for its end of the copy.
void copy_rows(const std::byte* from, std::byte* to, Bytes size, const command::Rows& rows) {
    if (from == nullptr || to == nullptr) return;
    for (std::uint64_t row = 0; row < rows.count; ++row)
        std::copy_n(from + row * rows.from_pitch, size / rows.count, to + row * rows.to_pitch);
}

/// Each block that a command uses, and whether it writes there.
std::vector<std::pair<BlockId, bool>> blocks_of(const Command& command) {
    std::vector<std::pair<BlockId, bool>> used;
    std::visit(Overloaded{
                   [&](const command::Upload& copy) {
                       used = {{copy.block, true}};
                   },
                   [&](const command::Download& copy) {
                       used = {{copy.block, false}};
                   },
                   [&](const command::Fill& fill) {
                       used = {{fill.block, true}};
                   },
                   [&](const command::Copy& copy) {
                       used = {{copy.to, true}};
                       if (copy.peer == nullptr) used.emplace_back(copy.from, false);
                   },
                   [&](const command::Run& run) {
                       run.for_each([&](const command::Run& call) {
                           for (Slot slot = 0; slot < call.bindings.size(); ++slot)
                               used.emplace_back(call.bindings[slot].block,
                                                 !call.footprint->touched(slot, call.slices).written.empty());
                       });
                   },
                   [](const auto&) {},
               },
               command.action);
    return used;
}

/// The ids of a run. A folded launch has a box in each cycle.
std::vector<Chunk> boxes_of(const command::Run& run) {
    const Shape& shape = *run.shape;
    std::vector<Chunk> boxes;
    for (std::uint64_t first = 0; first + run.slices.begin < shape.layers(); first += shape.slices())
        boxes.push_back(shape.chunk({first + run.slices.begin, first + run.slices.end}));
    return boxes;
}

/// OpenCL lets concurrent commands share a buffer only to read it.
bool clash(const Command& first, const Command& second) {
    for (const auto& [block, writes] : blocks_of(first)) {
        for (const auto& [other, other_writes] : blocks_of(second)) {
            if (block == other && (writes || other_writes)) return true;
        }
    }
    return false;
}

}  // namespace

std::byte* SimulatedChunk::address(std::size_t argument, Bytes position, Bytes size) const {
    const std::size_t slot = run_.operands[argument].slot.value_or(0);
    const Bytes base_offset = run_.bindings[slot].base_offset;
    const auto& [bytes, pages] = windows_[slot];
    const ByteRange range{position - base_offset, position - base_offset + size};
    if (position < base_offset || range.end > bytes.size() || (pages != nullptr && !pages->contains(range)))
        fail("byte {} of argument {} is outside the window", position, argument);
    return &bytes[range.begin];
}

Seconds SimulatedDevice::duration(const Command& command, Seconds start) {
    const DeviceTraits& traits = spec_.traits;
    const Seconds work = std::visit(
        Overloaded{
            [&](const command::Upload& copy) { return real(copy.size) / traits.link.upload_rate; },
            [&](const command::Download& copy) { return real(copy.size) / traits.link.download_rate; },
            [&](const command::Copy& copy) {
                return copy.peer != nullptr ? real(copy.size) / spec_.peer_rate : 0;
            },
            [&](const command::Run& first) {
                Seconds cost = 0;
                first.for_each([&](const command::Run& run) {
                    const double idle = std::max(1.0, real(traits.least_items(run.shape->group_items())) /
                                                          real(run.shape->items(run.slices)));
                    const auto& kernel = dynamic_cast<const SimulatedKernel&>(*run.kernel);
                    for (const Chunk& box : boxes_of(run)) cost += kernel.cost(box) * idle;
                });
                return cost / spec_.speed(start);
            },
            [](const auto&) { return 0.0; },
        },
        command.action);
    if (spec_.jitter == 0) return work;
    return work + (work + traits.link.command) * std::uniform_real_distribution(0.0, spec_.jitter)(random_);
}

bool SimulatedDevice::is_bounced(const Command& command) const {
    return spec_.traits.memory.bounces(command.host_transfer().value_or(UINT64_MAX));
}

void SimulatedDevice::check_sharing(const Command& command, Seconds start, Seconds end) const {
    if (spec_.traits.memory.shares_blocks || clock_ == nullptr || is_bounced(command)) return;
    for (const auto& [ends, other] : leader_->pending_) {
        if (other.device == this && other.start < end && start < ends && !is_bounced(other.command) &&
            clash(command, other.command))
            ADD_FAILURE() << "two commands use one block at once";
    }
}

Span SimulatedDevice::enqueue(const Command& command, Seconds stall) {
    const Link& link = spec_.traits.link;
    Seconds& free_at =
        free_at_.at(static_cast<std::size_t>(spec_.traits.overlaps ? command.queue() : Queue::compute));
    Seconds start = std::max(now() + link.round_trip - link.command,
                             free_at - (command.may_overlap ? last_tail_ + link.command : 0));
    for (const auto& [ends, earlier] : leader_->pending_) {
        if (std::ranges::find(command.after, earlier.command.ticket) != command.after.end())
            start = std::max(start, ends);
    }
    // A bounced transfer takes its turn among the kernels on the side of its block.
    Seconds& compute_free_at = free_at_.at(static_cast<std::size_t>(Queue::compute));
    if (is_bounced(command) && command.queue() == Queue::download) start = std::max(start, compute_free_at);
    start += link.command;
    if (std::holds_alternative<command::Run>(command.action)) start += std::exchange(spec_.compile_time, 0);
    Seconds end = start + duration(command, start) + stall;
    if (const auto* run = std::get_if<command::Run>(&command.action)) {
        const auto& tail = dynamic_cast<const SimulatedKernel&>(*run->kernel).tail;
        const Seconds saturated_until = end;
        end += tail ? tail(run->shape->chunk(run->slices)) : 0;
        last_tail_ = std::max(end, free_at) - saturated_until;
    }
    free_at = std::max(free_at, end);
    if (is_bounced(command) && command.queue() == Queue::upload)
        end = compute_free_at = std::max(end, compute_free_at);
    check_sharing(command, start, end);
    return {start, end};
}

bool SimulatedDevice::join(Device& other) {
    auto& joining = dynamic_cast<SimulatedDevice&>(other);
    if (!spec_.can_join() || !joining.spec_.can_join()) return false;
    joining.leader_ = this;
    return true;
}

void SimulatedDevice::accept(const Command& command) {
    const Seconds stall = ++commands_ == spec_.stalling_command ? spec_.stall : 0;
    if (spec_.refuses && spec_.failing_command > 0 && commands_ >= spec_.failing_command)
        return leader_->refused_.push_back(Completion::of_skipped(command.ticket, "a simulated refusal"));
    const Seconds submitted = now();
    const auto [start, end] = command.is_immediate() ? Span{submitted, submitted} : enqueue(command, stall);
    leader_->pending_.emplace(end, Pending{this, command, start, end, commands_ == spec_.failing_command});
    if (clock_ != nullptr) clock_->wake_at(end);
}

bool SimulatedDevice::submit(std::span<const Command> commands) {
    for (const Command& command : commands)
        (command.device != nullptr ? dynamic_cast<SimulatedDevice&>(*command.device) : *this).accept(command);
    return false;
}

std::shared_ptr<void> SimulatedDevice::pin_in_place(std::byte* start, Bytes size) {
    if (!spec_.can_pin) return nullptr;
    *pinned_in_place_ += size;
    return {start, [total = pinned_in_place_, size](void*) { *total -= size; }};
}

void SimulatedDevice::collect(std::vector<Completion>& completions) {
    std::ranges::move(std::exchange(refused_, {}), std::back_inserter(completions));
    while (!pending_.empty() && pending_.begin()->first <= now()) {
        const Pending pending = pending_.extract(pending_.begin()).mapped();
        Completion& completion = completions.emplace_back(Completion{pending.command.ticket});
        const Spec& spec = pending.device->spec_;
        if (pending.command.timed) completion.seconds = spec.reported_time(pending.end - pending.start);
        completion.stamps = {spec.own_clock(pending.start), spec.own_clock(pending.end)};
        try {
            if (pending.fails) pending.device->botch(pending);
            pending.device->carry_out(pending);
        } catch (const Error& error) {
            completion.error = error.what();
        }
    }
}

void SimulatedDevice::drain() noexcept {
    pending_.clear();
    refused_.clear();
}

double SimulatedDevice::peer_rate(const Device& source) const {
    return std::min(spec_.peer_rate, dynamic_cast<const SimulatedDevice&>(source).spec_.peer_rate);
}

std::optional<Seconds> SimulatedDevice::next_due() const {
    if (pending_.empty()) return std::nullopt;
    return pending_.begin()->first;
}

std::span<std::byte> SimulatedDevice::bytes(BlockId id, const Box& rows) {
    const auto found = blocks_.find(id);
    if (found == blocks_.end()) fail("block {} does not exist", id);
    Block& block = found->second;
    if (rows.hull().end > block.size) fail("an access ends outside block {}", id);
    if (block.pages && !block.pages->contains(ByteSet(rows)))
        fail("an access misses the pages of block {}", id);
    if (!spec_.holds_data) return {};
    return {(block.view_of != nullptr ? block.view_of : block.own.data()) + rows.first.begin,
            rows.hull().size()};
}

/// Null if the block was never made because this device has failed, which is no fault of the peer.
const std::byte* SimulatedDevice::bytes_for_peer(const command::Copy& copy) const {
    const auto found = blocks_.find(copy.from);
    if (found == blocks_.end() && spec_.failing_command == 0)
        fail("the peer's block {} does not exist", copy.from);
    return found != blocks_.end() && spec_.holds_data ? &found->second.own.at(copy.from_offset) : nullptr;
}

void SimulatedDevice::allocate(const command::Allocate& request) {
    const MemoryTraits& memory = spec_.traits.memory;
    const bool is_view = request.view_of != nullptr;
    const Bytes added = is_view ? 0 : request.pages != nullptr ? request.pages->size() : request.size;
    if ((request.size > memory.largest_block && !(is_view && memory.reaches_host)) ||
        memory_used_ + added > memory.capacity)
        fail("out of memory for {} bytes", request.size);
    if (request.pages == nullptr && blocks_.contains(request.block))
        fail("block {} exists already", request.block);
    if (!blocks_.contains(request.block))
        blocks_[request.block] = {
            request.size, request.view_of,
            std::vector(spec_.holds_data && !is_view ? request.size : 0, std::byte{0xCD}), std::nullopt};
    if (request.pages != nullptr) {
        std::optional<ByteSet>& pages = blocks_[request.block].pages;
        if (!pages) pages.emplace();
        if (pages->overlaps(*request.pages) || request.pages->pages(memory.page) != *request.pages ||
            request.pages->hull().end > request.size)
            fail("block {} cannot have these pages", request.block);
        pages->add(*request.pages);
    }
    memory_used_ += added;
    ++allocations_;
    peak_memory_ = std::max(peak_memory_, memory_used_);
}

void SimulatedDevice::run(const command::Run& run) {
    if (++runs_ == spec_.failing_run) fail("a simulated fault");
    std::vector<SimulatedChunk::Window> windows(run.bindings.size());
    for (Slot slot = 0; slot < windows.size(); ++slot) {
        const BlockId id = run.bindings[slot].block;
        if (id == no_block) continue;
        std::byte* const start = bytes(id, {}).data();
        const Block& block = blocks_.at(id);
        windows[slot] = {{start, spec_.holds_data ? block.size : 0}, block.pages ? &*block.pages : nullptr};
    }
    const auto& kernel = dynamic_cast<const SimulatedKernel&>(*run.kernel);
    if (!spec_.holds_data || !kernel.body) return;
    for (const Chunk& box : boxes_of(run)) kernel.body(SimulatedChunk(run, box, windows));
}

/// A kernel does its work twice over, which ruins what it changes in place.
void SimulatedDevice::botch(const Pending& pending) {
    if (const auto* request = std::get_if<command::Run>(&pending.command.action)) {
        for (int time = 0; time < 2; ++time) run(*request);
    }
    if (const auto* copy = std::get_if<command::Download>(&pending.command.action);
        copy != nullptr && spec_.holds_data)
        std::fill_n(copy->to, copy->size / copy->rows.count, std::byte{0xBD});
    fail("a simulated fault");
}

void SimulatedDevice::carry_out(const Pending& pending) {
    const auto record = [&](Bytes size, SliceRange slices) {
        timeline_.push_back({pending.command.queue(), pending.start, pending.end, size, slices});
    };
    const auto source = [&](const auto& copy, BlockId block, Bytes offset) {
        return bytes(block, rows_at(offset, copy.size, copy.rows.count, copy.rows.from_pitch)).data();
    };
    const auto target = [&](const auto& copy, BlockId block, Bytes offset) {
        return bytes(block, rows_at(offset, copy.size, copy.rows.count, copy.rows.to_pitch)).data();
    };
    std::visit(Overloaded{
                   [&](const command::Allocate& request) { allocate(request); },
                   [&](const command::Release& request) {
                       const auto block = blocks_.extract(request.block);
                       if (block) memory_used_ -= block.mapped().memory();
                   },
                   [&](const command::Upload& copy) {
                       copy_rows(copy.from, target(copy, copy.block, copy.offset), copy.size, copy.rows);
                       record(copy.size, {});
                   },
                   [&](const command::Download& copy) {
                       copy_rows(source(copy, copy.block, copy.offset), copy.to, copy.size, copy.rows);
                       record(copy.size, {});
                   },
                   [&](const command::Copy& copy) {
                       const auto* const peer = dynamic_cast<const SimulatedDevice*>(copy.peer);
                       const std::byte* const from = peer == nullptr
                                                         ? source(copy, copy.from, copy.from_offset)
                                                         : peer->bytes_for_peer(copy);
                       copy_rows(from, target(copy, copy.to, copy.to_offset), copy.size, copy.rows);
                       if (peer != nullptr) record(copy.size, {});
                   },
                   [&](const command::Fill& fill) {
                       const auto filled = bytes(fill.block, rows_at(fill.offset, fill.size, 1, 0));
                       if (!filled.empty()) fill_pattern(filled.data(), filled.size(), fill.pattern, 0);
                   },
                   [&](const command::Run& request) {
                       request.for_each([&](const command::Run& call) { run(call); });
                       record(0, request.slices);
                   },
               },
               pending.command.action);
}

}  // namespace chorus
