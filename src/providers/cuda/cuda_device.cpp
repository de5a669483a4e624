#include "providers/cuda/cuda_device.hpp"

#include "base/error.hpp"
#include "base/overloaded.hpp"
#include "providers/cuda/copies.hpp"
#include "providers/cuda/host_pins.hpp"

#include <algorithm>
#include <ranges>

namespace chorus::cuda {

namespace {

const command::Copy* relayed_copy(const Command& command) {
    const auto* const copy = std::get_if<command::Copy>(&command.action);
    return copy != nullptr && copy->is_relayed ? copy : nullptr;
}

}  // namespace

CudaDevice::CudaDevice(std::shared_ptr<const Card> card, Settings settings)
    : card_(std::move(card)), settings_(std::move(settings)) {
    if (!settings_.traits.is_deferred) open();
}

void CudaDevice::open() {
    context_ = card_->context_of_part(settings_.part);

    for (const Queue queue : {Queue::upload, Queue::compute, Queue::download}) {
        if (settings_.traits.overlaps || queue == Queue::compute)
            streams_.emplace_back(context_, queue != Queue::compute, clock_, settings_.traced);
    }

    clock_.start(*context_, compute().handle());
    launcher_.emplace(*card_, context_, compute(), settings_.printer);
}

Device::SubmitCapabilities CudaDevice::submit_capabilities() const {
    return {.feeder_cores = settings_.feeder_cores,
            .submits_promptly = !settings_.traits.memory.always_staged};
}

double CudaDevice::peer_rate(const Device& source) const {
    const auto* const peer = dynamic_cast<const CudaDevice*>(&source);
    return peer != nullptr && traits().may_be_joined() && peer->traits().may_be_joined()
               ? card_->peer_rate(*peer->card_)
               : 0;
}

bool CudaDevice::can_relay(const Device& source) const {
    return dynamic_cast<const CudaDevice*>(&source) != nullptr;
}

bool CudaDevice::join(Device& other) {
    auto* const joining = dynamic_cast<CudaDevice*>(&other);
    if (joining == nullptr) return false;
    joined_.push_back(joining);
    is_joined_ = joining->is_joined_ = true;
    return true;
}

std::shared_ptr<void> CudaDevice::pin_in_place(std::byte* start, Bytes size) try {
    return pin_for_copies(card_->context(), start, size);
} catch (const Error&) {
    return nullptr;
}

/// Streams beyond the three queues are made when chunks first overlap.
Stream& CudaDevice::least_busy_kernel_stream() {
    Stream* best = &compute();
    for (Stream& stream : streams_ | std::views::drop(queue_count)) {
        if (stream.size() < best->size()) best = &stream;
    }
    if (best->size() == 0 || streams_.size() + 1 >= queue_count + tuning::overlapping_depth) return *best;
    return streams_.emplace_back(context_, false, clock_, settings_.traced);
}

/// A wait across streams takes longer than a small transfer. So such a transfer joins the kernels, unless it
/// would have to wait there for one that it does not need, or for a copy engine that other transfers keep
/// busy. Between joined devices it is a halo, which must not hold up the next kernel.
Stream& CudaDevice::stream_for(const Command& command) {
    if (streams_.size() == 1) return compute();
    if (const auto* run = std::get_if<command::Run>(&command.action)) {
        if ((!command.may_overlap && !command.is_border) || !Launcher::may_use_any_stream(*run))
            return compute();
        // A border goes on the upload stream, where it follows its halo without an event. That stream's high
        // priority lets its groups start ahead of the interior's.
        return command.is_border ? stream_of(Queue::upload) : least_busy_kernel_stream();
    }
    const std::optional<Ticket> last = compute().last();
    const bool joins_kernels = !is_joined_ && stream_of(command.queue()).size() == 0 &&
                               command.host_transfer().value_or(UINT64_MAX) <= tuning::largest_in_line &&
                               (!last || std::ranges::count(command.after, *last) > 0);
    return joins_kernels ? compute() : stream_of(command.queue());
}

void CudaDevice::carry_out_at_once(const Command& command) {
    if (const auto* allocation = std::get_if<command::Allocate>(&command.action)) {
        if (allocation->block >= blocks_.size()) blocks_.resize(allocation->block + 1);
        std::unique_ptr<Block>& made = blocks_[allocation->block];
        if (!made) made = std::make_unique<Block>(*card_, context_, *allocation);
        if (allocation->pages != nullptr) made->map(*card_, *allocation->pages);
    } else if (const BlockId block = std::get<command::Release>(command.action).block;
               block < blocks_.size()) {
        blocks_[block] = {};
    }
}

/// CUDA may check all of a rectangle's hull, so no copy reaches across pages that are not mapped.
void CudaDevice::copy(StreamHandle stream, End from, End to, Bytes size, const command::Rows& rows) {
    const Bytes width = size / rows.count;
    for (std::uint64_t row = 0; row < rows.count;) {
        std::uint64_t count = rows.count - row;
        const auto locate = [&](const End& end, Bytes pitch) {
            const Bytes offset = end.offset + row * pitch;
            if (end.block == nullptr) return offset;
            count = end.block->unbroken_rows({{offset, offset + width}, count, pitch});
            return end.block->address() + offset;
        };
        const Address source = locate(from, rows.from_pitch);
        const Address target = locate(to, rows.to_pitch);
        enqueue_copy(stream, source, target, count * width, {count, rows.from_pitch, rows.to_pitch});
        row += count;
    }
}

void CudaDevice::carry_out(const Command& command, const std::byte* relayed, Stream& stream,
                           StreamEntry& entry) {
    std::visit(Overloaded{
                   [&](const command::Upload& c) {
                       copy(stream.handle(), {nullptr, address_of(c.from)}, in_block(c.block, c.offset),
                            c.size, c.rows);
                   },
                   [&](const command::Download& c) {
                       copy(stream.handle(), in_block(c.block, c.offset), {nullptr, address_of(c.to)}, c.size,
                            c.rows);
                   },
                   [&](const command::Copy& c) {
                       if (c.is_relayed)
                           return copy(stream.handle(), {nullptr, address_of(relayed)},
                                       in_block(c.to, c.to_offset), c.size,
                                       {c.rows.count, c.size / c.rows.count, c.rows.to_pitch});
                       const CudaDevice& source =
                           c.peer != nullptr ? static_cast<const CudaDevice&>(*c.peer) : *this;
                       copy(stream.handle(), source.in_block(c.from, c.from_offset),
                            in_block(c.to, c.to_offset), c.size, c.rows);
                   },
                   [&](const command::Fill& c) {
                       enqueue_fill(stream.handle(), address(c.block) + c.offset, c.size, c.pattern);
                   },
                   [&](const command::Run& c) {
                       const auto size_of = [this](BlockId block) {
                           return block == no_block ? 0 : blocks_[block]->size();
                       };
                       // One thread submits for all joined devices, so a call that was held would wait behind
                       // the other devices' commands. There, only the calls of one command may form a graph.
                       const bool gathers = !is_joined_ || c.next != nullptr;
                       c.for_each([&](const command::Run& call) {
                           SmallVector<Address, 16> blocks;
                           for (const Binding& binding : call.bindings)
                               blocks.push_back(address(binding.block));
                           launcher_->launch({call, blocks, size_of, stream, entry, gathers});
                       });
                       if (is_joined_) stream.replayer().flush();
                   },
                   [](const auto&) {},
               },
               command.action);
}

/// False if no wait was needed.
bool CudaDevice::wait_for_predecessors(const Command& command, Stream& stream) {
    bool waits = false;
    for (const Ticket ticket : command.after) {
        const Submitted* const earlier = ticket.slot < submitted_.size() ? &submitted_[ticket.slot] : nullptr;
        if (earlier != nullptr && earlier->ticket == ticket && earlier->stream != nullptr &&
            stream.wait_for(*earlier->stream, earlier->position))
            waits = true;
    }
    return waits;
}

/// The pieces of a halo share their waits and their event. This counts the relayed copies at the front that
/// can.
std::size_t CudaDevice::count_relayed_together(std::span<const Command> commands) const {
    const command::Copy* const first = relayed_copy(commands.front());
    if (first == nullptr) return 0;
    Bytes size = 0;
    std::size_t count = 0;
    for (const Command& command : commands) {
        const command::Copy* const copy = relayed_copy(command);
        const auto is_needed = [&](const Command& earlier) {
            return std::ranges::count(command.after, earlier.ticket) > 0;
        };
        if (copy == nullptr || copy->peer != first->peer || command.device != commands.front().device ||
            failed_predecessor(command) != nullptr || std::ranges::any_of(commands.first(count), is_needed))
            break;
        size += copy->size;
        if (count > 0 && size > tuning::smallest_staged_copy) break;
        ++count;
    }
    return count;
}

/// Returns where the copies' bytes will lie, one after another, for the device's next uploads. Null if one of
/// the two devices has failed.
std::byte* CudaDevice::download_for_relay(CudaDevice& device, std::span<const Command> commands) {
    CudaDevice& source = **std::ranges::find(joined_, relayed_copy(commands.front())->peer);
    Stream& download = source.stream_of(Queue::download);
    Stream& upload = device.stream_of(Queue::upload);
    Bytes size = 0;
    for (const Command& command : commands) size += relayed_copy(command)->size;
    CudaDevice* at_fault = &source;
    try {
        const Context::Scope scope(*source.context_);
        std::byte* const start = device.relay_.take(size, *device.card_, download, upload);
        Address next = address_of(start);
        for (const Command& command : commands) {
            const command::Copy& c = *relayed_copy(command);
            wait_for_predecessors(command, download);
            copy(download.handle(), source.in_block(c.from, c.from_offset),
                 {nullptr, std::exchange(next, next + c.size)}, c.size,
                 {c.rows.count, c.rows.from_pitch, c.size / c.rows.count});
        }
        EventHandle downloaded = download.mark();
        at_fault = &device;
        upload.follow(downloaded);
        return start;
    } catch (const Error& error) {
        note_failure(*at_fault, error.what());
        return nullptr;
    }
}

/// The download of a relayed copy has waited for its predecessors already.
void CudaDevice::enqueue(CudaDevice& device, const Command& command, const std::byte* relayed) {
    if (!device.launcher_) device.open();
    if (command.is_immediate()) {
        device.carry_out_at_once(command);
        device.launcher_->note(command);
        return finished_.push_back({command.ticket});
    }
    const Context::Scope scope(*device.context_);
    Stream& stream = device.stream_for(command);
    // Another device may come to wait for any command, and must not have to wait much longer for its event.
    stream.prepare(command, is_joined_ ? tuning::short_command : tuning::most_work_per_event);
    const bool waits = relayed == nullptr && wait_for_predecessors(command, stream);
    StreamEntry entry = stream.begin(command);
    if (waits && command.queue() == Queue::download) entry.not_before = device.compute().end_if_distant();
    device.carry_out(command, relayed, stream, entry);
    device.launcher_->note(command);
    submitted_[command.ticket.slot] = {command.ticket, &stream, stream.next_position()};
    stream.push(std::move(entry));
}

/// A copy from a failed device counts too, since its block may never have been made.
const CudaDevice* CudaDevice::failed_predecessor(const Command& command) const {
    const auto* const copy = std::get_if<command::Copy>(&command.action);
    const auto* const peer = copy != nullptr ? static_cast<const CudaDevice*>(copy->peer) : nullptr;
    if (peer != nullptr && !peer->failure_.empty()) return peer;
    if (command.is_immediate()) return nullptr;
    for (const Ticket ticket : command.after) {
        if (ticket.slot < submitted_.size() && submitted_[ticket.slot].ticket == ticket &&
            submitted_[ticket.slot].failed_on != nullptr)
            return submitted_[ticket.slot].failed_on;
    }
    return nullptr;
}

void CudaDevice::note_failure(CudaDevice& device, const std::string& error) {
    device.failure_ = error;
    // A relayed copy's download may still be reading a block, which may be freed once the copy has failed.
    for (CudaDevice* source : joined_) {
        if (source != &device && source->launcher_) source->stream_of(Queue::download).synchronize();
    }
    for (Stream& stream : device.streams_) stream.abandon(error, finished_);
}

/// Whether or not it fails, the command gets exactly one completion.
void CudaDevice::submit(CudaDevice& device, const Command& command, const std::byte* relayed) {
    if (command.ticket.slot >= submitted_.size()) submitted_.resize(command.ticket.slot + 1U);
    submitted_[command.ticket.slot] = {command.ticket};
    const CudaDevice* failed = device.failure_.empty() ? failed_predecessor(command) : &device;
    bool may_have_begun = false;
    try {
        if (failed == nullptr) return enqueue(device, command, relayed);
    } catch (const Error& error) {
        note_failure(device, error.what());
        failed = &device;
        may_have_begun = !command.is_immediate();
    }
    submitted_[command.ticket.slot] = {.ticket = command.ticket, .failed_on = failed};
    finished_.push_back({.ticket = command.ticket,
                         .error = failed->failure_,
                         .skipped = !may_have_begun,
                         .is_inherited = failed != &device});
}

bool CudaDevice::submit(std::span<const Command> commands) {
    while (!commands.empty()) {
        CudaDevice& device =
            commands.front().device != nullptr ? static_cast<CudaDevice&>(*commands.front().device) : *this;
        const std::size_t together = device.failure_.empty() ? count_relayed_together(commands) : 0;
        const std::byte* relayed =
            together > 0 ? download_for_relay(device, commands.first(together)) : nullptr;
        const std::size_t count = std::max<std::size_t>(together, 1);
        for (const Command& command : commands.first(count)) {
            submit(device, command, relayed);
            if (relayed != nullptr) relayed += relayed_copy(command)->size;
        }
        commands = commands.subspan(count);
    }
    for (CudaDevice* device : joined_) {
        try {
            for (Stream& stream : device->streams_) stream.end_batch();
        } catch (const Error& error) {
            note_failure(*device, error.what());
        }
    }
    return !finished_.empty();
}

void CudaDevice::collect(std::vector<Completion>& completions) {
    for (CudaDevice* device : joined_) {
        for (Stream& stream : device->streams_) {
            try {
                if (const std::string error = stream.collect(finished_); !error.empty())
                    note_failure(*device, error);
            } catch (const Error& error) {
                note_failure(*device, error.what());
            }
        }
    }
    std::ranges::move(finished_, std::back_inserter(completions));
    finished_.clear();
}

void CudaDevice::drain() noexcept {
    for (CudaDevice* device : joined_) {
        for (Stream& stream : device->streams_) stream.drain();
    }
    finished_.clear();
}

std::optional<Seconds> CudaDevice::next_due() const {
    const Seconds now = steady_now();
    std::optional<Seconds> nearest;
    for (const CudaDevice* device : joined_) {
        for (const Stream& stream : device->streams_) nearest = nearer_due(nearest, stream.next_due(), now);
    }
    return nearest;
}

}  // namespace chorus::cuda
