/// One argument of a launch. Every front end turns its own arguments into operands, and those go unchanged
/// through the runtime and the engine to the provider, which sets them on the kernel.
#pragma once

#include "base/pool_allocator.hpp"
#include "base/small_vector.hpp"
#include "core/image.hpp"
#include "core/interval.hpp"

#include <optional>
#include <vector>

namespace chorus {

namespace detail {
class BufferState;
struct Declared;
}  // namespace detail

/// Numbers a launch's distinct buffers. Arguments that alias share a slot.
using Slot = std::size_t;

/// Holds a value, a local size, a sampler or a buffer. With none of them it is a null pointer.
struct Operand {
    SmallVector<std::byte, 16> value{};
    Bytes local_size = 0;
    std::optional<SamplerState> sampler{};

    std::optional<Slot> slot{};          ///< Of the buffer, once the launch is prepared.
    ByteRange range{};                   ///< The part of the buffer that the kernel sees.
    std::optional<ImageLayout> image{};  ///< How the kernel sees that part, if not through a pointer.

    // Only the runtime may follow these, since they last only as long as the program's call.
    const detail::BufferState* buffer = nullptr;
    const detail::Declared* declared = nullptr;

    bool is_global_pointer() const { return value.empty() && local_size == 0 && !sampler && !image; }
};

using Operands = std::vector<Operand, PoolAllocator<Operand>>;

}  // namespace chorus
