#pragma once

#include "core/image.hpp"
#include "runtime/buffer_state.hpp"

#include <chorus/kernel.hpp>

#include <optional>
#include <span>

namespace chorus::detail {

/// One argument of a launch, whichever door it came through. It is a view, good for the length of the call.
struct Operand {
    std::span<const std::byte> value{};
    Bytes local_size = 0;
    const BufferState* buffer = nullptr;
    ByteRange range{};  ///< The part of the buffer that the kernel sees.
    const Declared* declared = nullptr;
    const ImageLayout* image = nullptr;  ///< How the kernel sees that part, if not through a pointer.
    std::optional<SamplerState> sampler{};
    // One that is none of these is a null pointer.
};

/// A call of a kernel.
struct Invocation {
    Range range;
    std::span<const Operand> operands;
    std::span<const Argument> typed{};  ///< The same with their C++ types, if those are to be checked.
    bool checks_types = false;
    std::optional<DeviceId>
        meant_for{};  ///< The one device that a local size of Chorus's choosing is to suit.
};

}  // namespace chorus::detail
