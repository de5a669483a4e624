#include "frontends/stream/frame_state.hpp"

#include "base/error.hpp"
#include "runtime/buffer_state.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace chorus {
namespace detail {

FrameState::FrameState(Engine& engine, const Chain& chain) : engine_(engine), chain_(chain) {
    // All memory is taken first, so that a failure leaves no buffer behind in the engine.
    std::vector<HostAllocation> allocations;
    for (std::size_t index = 0; index < chain.buffers.size(); ++index) {
        const auto wants = [&](const Chain::Segment& segment) {
            return std::ranges::count(segment.wanted, index) > 0;
        };
        const bool travels =
            chain.buffers[index].role != Role::scratch || std::ranges::any_of(chain.segments, wants);
        allocations.push_back(engine.host_pool().allocate(
            chain.buffers[index].size, travels ? HostPool::Kind::fastest : HostPool::Kind::pageable));
    }
    for (std::size_t index = 0; index < chain.buffers.size(); ++index) {
        buffers_.push_back({engine.add_buffer(allocations[index], chain.buffers[index].size, zero_),
                            allocations[index].memory.get()});
    }
}

FrameState::~FrameState() {
    for (const FrameBuffer& buffer : buffers_) engine_.remove_buffer(buffer.id);
}

void FrameState::clear(bool keeps_inputs) const {
    only_inputs_filled = true;
    for (std::size_t index = 0; index < buffers_.size(); ++index) {
        if (keeps_inputs && chain_.buffers[index].role == Role::input) continue;
        engine_.fill(buffers_[index].id, ByteRange{0, chain_.buffers[index].size}, zero_);
    }
}

LaunchRequest FrameState::request_for(const Chain::Launch& launch) const {
    LaunchRequest request = launch.request;
    for (const auto& [slot, reference] : launch.substitutes)
        request.buffers[slot] = (reference.previous ? previous : this)->buffers_[reference.buffer].id;
    return request;
}

Bytes FrameState::bytes_in_use(std::size_t buffer) const {
    static_assert(std::endian::native == std::endian::little, "a counter of any width is read into 64 bits");
    const Chain::Buffer& described = chain_.buffers[buffer];
    if (!described.counter) return described.size;
    std::uint64_t count = 0;
    std::memcpy(&count, access({*described.counter}, Access::read).data(),
                chain_.buffers[*described.counter].element);
    const std::uint64_t capacity = described.size / described.element;
    if (count > capacity)
        fail("an output has room for {} elements, but its counter says {}", capacity, count);
    return count * described.element;
}

void FrameState::fetch(std::size_t buffer, std::unique_ptr<Observer> observer) const {
    const ByteRange range{0, bytes_in_use(buffer)};
    if (!range.empty()) engine_.access(buffers_[buffer].id, range, Access::read, std::move(observer));
}

std::span<std::byte> FrameState::access(Chain::Reference reference, Access access) const {
    if (reference.previous) return previous->access({reference.buffer}, Access::read);
    const Chain::Buffer& described = chain_.buffers[reference.buffer];
    if (described.remembered && access != Access::read && !with_source)
        fail("only the source may change an input that the next frame reads");
    if (with_source && access != Access::read && described.role != Role::input) only_inputs_filled = false;
    const Bytes size = access == Access::read ? bytes_in_use(reference.buffer) : described.size;
    if (size > 0) engine_.access(buffers_[reference.buffer].id, ByteRange{0, size}, access);
    return {buffers_[reference.buffer].memory, size};
}

}  // namespace detail

std::uint64_t Frame::number() const {
    return state_->number;
}

std::span<std::byte> Frame::access(const detail::RawBuffer& buffer, Access access) const {
    return state_->access(state_->chain().identify(buffer), detail::access_of(access));
}

}  // namespace chorus
