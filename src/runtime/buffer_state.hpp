/// The state behind a `Buffer`: its element type, its host memory, and its id in the engine.
#pragma once

#include "runtime/runtime_state.hpp"

#include <chorus/buffer.hpp>

#include <memory>

namespace chorus::detail {

inline Access access_of(RawBuffer::Access access) {
    if (access == RawBuffer::Access::read) return Access::read;
    return access == RawBuffer::Access::update ? Access::update : Access::overwrite;
}

/// The shortest byte pattern that `element` repeats, since devices can fill only with some pattern lengths.
Pattern pattern_of(std::span<const std::byte> element);

/// For checking that all ranks make the same call. A struct hashes to 0, since its padding may differ.
std::uint64_t hash_of_number(Type type, const void* value);

/// The size in bytes. Throws if it is over the limit for a buffer.
Bytes checked_size(Type element, std::size_t count);

class BufferState {
public:
    /// Chorus's own memory, holding a copy of `contents`, or zeros where that is null.
    BufferState(std::shared_ptr<RuntimeState> owner, Type element, std::size_t elements,
                const void* contents);

    /// The user's memory.
    BufferState(std::shared_ptr<RuntimeState> owner, Type element, std::size_t elements, const void* borrowed,
                bool is_read_only);

    /// A buffer in `allocation`, zeroed unless `has_contents`. If the allocation owns nothing, its memory is
    /// free for reuse once the buffer is destroyed, but is not brought up to date.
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
    bool is_placeholder =
        false;          ///< A placeholder, without contents, for one buffer in each frame of a stream.
    bool lent = false;  ///< The memory is the program's, so the destructor waits for the last use.
    std::byte* memory = nullptr;
    BufferId id = 0;

private:
    void enter_cluster() const;
};

}  // namespace chorus::detail
