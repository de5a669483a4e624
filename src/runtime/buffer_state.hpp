#pragma once

#include "runtime/runtime_state.hpp"

#include <chorus/buffer.hpp>

#include <memory>

namespace chorus::detail {

inline Access access_of(RawBuffer::Access access) {
    if (access == RawBuffer::Access::read) return Access::read;
    return access == RawBuffer::Access::update ? Access::update : Access::overwrite;
}

/// The shortest run of bytes that `element` repeats, since devices fill only some lengths by themselves.
Pattern pattern_of(std::span<const std::byte> element);

/// For telling whether ranks make the same call. A struct is left out, since its padding may differ.
std::uint64_t hash_of_number(Type type, const void* value);

/// Throws if that is over the limit for a buffer.
Bytes checked_size(Type element, std::size_t count);

class BufferState {
public:
    /// Chorus's own memory, holding a copy of `contents`, or zeros where that is null.
    BufferState(std::shared_ptr<RuntimeState> owner, Type element, std::size_t elements,
                const void* contents);

    /// The user's memory.
    BufferState(std::shared_ptr<RuntimeState> owner, Type element, std::size_t elements, const void* borrowed,
                bool is_read_only);

    /// Elements in this memory, which are zeros unless `has_contents`. Memory that it does not own is free
    /// once the buffer has gone, but is not brought up to date.
    BufferState(std::shared_ptr<RuntimeState> owner, HostAllocation allocation, Bytes size, bool has_contents,
                Type element = type_of<std::byte>());
    BufferState(const BufferState&) = delete;
    BufferState& operator=(const BufferState&) = delete;
    ~BufferState();

    Bytes bytes() const { return count * type.size; }

    /// The bytes of some elements. Throws, naming `action`, if they are not all in the buffer.
    ByteRange range(std::string_view action, std::size_t first, std::size_t elements) const;

    /// Waits until the host may touch these bytes. On a cluster, it does not fetch them from other ranks.
    std::span<std::byte> on_host(ByteRange part, Access access) const;

    const std::shared_ptr<RuntimeState> runtime;
    const Type type;
    const std::size_t count;
    const bool wrapped = false;
    bool read_only = false;
    bool stand_in = false;  ///< It names one buffer of each frame of a stream, and has no contents itself.
    bool lent = false;      ///< Its commands may use the program's memory, so its end waits for them.
    std::byte* memory = nullptr;
    BufferId id = 0;

private:
    void enter_cluster() const;
};

}  // namespace chorus::detail
