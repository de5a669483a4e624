#include "base/error.hpp"
#include "base/fork.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"
#include "core/tuning.hpp"
#include "runtime/buffer_state.hpp"

#include <algorithm>
#include <cstring>

namespace chorus::detail {
namespace {

constexpr Bytes largest_buffer = Bytes{1} << 46U;

}  // namespace

std::span<std::byte> BufferState::on_host(ByteRange part, Access access) const {
    if (part.empty()) return {};
    runtime->engine().access(id, part, access);
    return {memory + part.begin, part.size()};
}

Pattern pattern_of(std::span<const std::byte> element) {
    std::size_t period = 1;
    while (element.size() % period != 0 || !std::equal(element.begin() + static_cast<std::ptrdiff_t>(period),
                                                       element.end(), element.begin())) {
        ++period;
    }
    return std::make_shared<const std::vector<std::byte>>(
        element.begin(), element.begin() + static_cast<std::ptrdiff_t>(period));
}

std::uint64_t hash_of_number(Type type, const void* value) {
    return type.kind == Type::Kind::record
               ? 0
               : mix(0, std::string_view(static_cast<const char*>(value), type.size));
}

Bytes checked_size(Type element, std::size_t count) {
    if (saturating_multiply(count, element.size) > largest_buffer) {
        fail("a buffer of {} elements of {} is over the limit of {}", count, format_bytes(element.size),
             format_bytes(largest_buffer));
    }
    return count * element.size;
}

BufferState::BufferState(std::shared_ptr<RuntimeState> owner, Type element, std::size_t elements,
                         const void* contents)
    : runtime(std::move(owner)), type(element), count(elements) {
    // Pinning would give every rank all of the buffer.
    const bool is_sparse = checked_size(type, count) > tuning::small_buffer && runtime->team() != nullptr;
    HostAllocation allocation = runtime->engine().host_pool().allocate(
        bytes(), is_sparse ? HostPool::Kind::sparse : HostPool::Kind::fastest);
    memory = allocation.memory.get();
    if (contents != nullptr) std::memcpy(memory, contents, bytes());
    constexpr std::byte zero{};
    id = runtime->engine().add_buffer(std::move(allocation), bytes(),
                                      contents == nullptr ? pattern_of({&zero, 1}) : nullptr);
    enter_cluster();
}

BufferState::BufferState(std::shared_ptr<RuntimeState> owner, Type element, std::size_t elements,
                         const void* borrowed, bool is_read_only)
    : runtime(std::move(owner)),
      type(element),
      count(elements),
      wrapped(true),
      read_only(is_read_only),
      memory(static_cast<std::byte*>(const_cast<void*>(borrowed))) {
    Engine& engine = runtime->engine();
    runtime->borrow(memory, bytes(), read_only);
    id = engine.add_buffer({HostMemory(HostMemory(), memory)}, bytes());
    enter_cluster();
}

BufferState::BufferState(std::shared_ptr<RuntimeState> owner, HostAllocation allocation, Bytes size,
                         bool has_contents, Type element)
    : runtime(std::move(owner)),
      type(element),
      count(size / element.size),
      lent(allocation.memory.use_count() == 0),
      memory(allocation.memory.get()) {
    constexpr std::byte zero{};
    id = runtime->engine().add_buffer(std::move(allocation), size,
                                      has_contents ? nullptr : pattern_of({&zero, 1}));
    enter_cluster();
}

void BufferState::enter_cluster() const {
    if (runtime->team() != nullptr) runtime->cluster()->add_buffer(id, memory, bytes(), wrapped);
}

BufferState::~BufferState() {
    if (is_forked_child()) return;
    try {
        if (runtime->team() != nullptr) runtime->serve([&] { runtime->cluster()->remove_buffer(id); });
        if (wrapped) {
            runtime->engine().write_back_and_withdraw(id, bytes());
        } else if (lent) {
            runtime->engine().withdraw_buffer(id);
        } else {
            runtime->engine().remove_buffer(id);
        }
    } catch (const std::exception& error) {
        Log::write(error.what());  // the user's memory is wrong, and a destructor has no other way to say so
    }
    if (wrapped) runtime->give_back(memory, bytes());
}

ByteRange BufferState::range(std::string_view action, std::size_t first, std::size_t elements) const {
    if (is_placeholder)
        fail("cannot {} a stream's buffer directly: each frame has its own, so go through a Frame", action);
    if (first > count) fail("cannot {} from element {} of a buffer of {}", action, first, count);
    if (elements == to_end) elements = count - first;
    if (elements > count - first) {
        fail("cannot {} {} elements from element {} of a buffer of {}", action, elements, first, count);
    }
    return {first * type.size, (first + elements) * type.size};
}

RawBuffer RawBuffer::create(const Runtime& runtime, Type type, std::size_t count, const void* contents) {
    return RawBuffer(runtime.state_->serve(
        [&] { return std::make_shared<BufferState>(runtime.state_, type, count, contents); }));
}

RawBuffer RawBuffer::wrap(const Runtime& runtime, Type type, std::size_t count, const void* memory,
                          bool read_only) {
    return RawBuffer(runtime.state_->serve(
        [&] { return std::make_shared<BufferState>(runtime.state_, type, count, memory, read_only); }));
}

BufferState& RawBuffer::state() const {
    if (!state_) fail("a buffer was used after it had been moved from");
    return *state_;
}

std::size_t RawBuffer::size() const {
    return state_ ? state_->count : 0;
}

std::span<std::byte> RawBuffer::access(Access access, std::size_t first, std::size_t count) const {
    const BufferState& buffer = state();
    return buffer.runtime->serve([&] {
        const ByteRange range = buffer.range(access == Access::read ? "read" : "write", first, count);
        if (buffer.runtime->team() != nullptr && !range.empty())
            buffer.runtime->cluster()->make_current(buffer.id, range, access_of(access));
        return buffer.on_host(range, access_of(access));
    });
}

std::span<std::byte> RawBuffer::access_part(Access access, Elements part) const {
    const BufferState& buffer = state();
    return buffer.runtime->serve([&] {
        if (part.begin > part.end) fail("a part cannot run from element {} back to {}", part.begin, part.end);
        const ByteRange range = buffer.range(access == Access::read ? "read" : "write", part.begin,
                                             std::min(part.end - part.begin, to_end - 1));
        if (buffer.runtime->team() != nullptr)
            buffer.runtime->cluster()->make_parts_current(buffer.id, range, access_of(access));
        return buffer.on_host(range, access_of(access));
    });
}

void RawBuffer::fill(const void* element, std::size_t first, std::size_t count) const {
    const BufferState& buffer = state();
    RuntimeState& runtime = *buffer.runtime;
    runtime.serve([&] {
        const ByteRange range = buffer.range("fill", first, count);
        if (range.empty()) return;
        const Pattern pattern = pattern_of({static_cast<const std::byte*>(element), buffer.type.size});
        runtime.team() != nullptr
            ? runtime.cluster()->fill(buffer.id, range, pattern, hash_of_number(buffer.type, element))
            : runtime.engine().fill(buffer.id, range, pattern);
    });
}

void RawBuffer::copy_from(const RawBuffer& source, std::size_t from, std::size_t to,
                          std::size_t count) const {
    const BufferState& origin = source.state();
    const BufferState& target = state();
    RuntimeState& runtime = *target.runtime;
    runtime.serve([&] {
        if (origin.runtime != target.runtime) fail("cannot copy between buffers of different runtimes");
        const ByteRange read = origin.range("copy", from, count);
        const ByteRange written = target.range("write", to, read.size() / origin.type.size);
        if (&origin == &target && read.overlaps(written))
            fail("cannot copy between overlapping parts of one buffer");
        if (read.empty()) return;
        runtime.team() != nullptr ? runtime.cluster()->copy(origin.id, read, target.id, written.begin)
                                  : runtime.engine().copy(origin.id, read, target.id, written.begin);
    });
}

}  // namespace chorus::detail
