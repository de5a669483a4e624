/// The buffers of one frame of a Stream. They are allocated once, and reused for frame after frame.
#pragma once

#include "engine/engine.hpp"
#include "frontends/stream/chain.hpp"

#include <span>

namespace chorus::detail {

class FrameState {
public:
    FrameState(Engine& engine, const Chain& chain);
    FrameState(const FrameState&) = delete;
    FrameState& operator=(const FrameState&) = delete;
    ~FrameState();

    const Chain& chain() const { return chain_; }

    /// Resets the buffers to zeros. The fill is lazy, and spares the devices from saving the old contents.
    void clear(bool keeps_inputs = false) const;

    /// The launch, on this frame's buffers.
    LaunchRequest request_for(const Chain::Launch& launch) const;

    /// Starts downloading the bytes in use. The buffer's counter, if any, must be on the host already.
    void fetch(std::size_t buffer, std::unique_ptr<Observer> observer) const;

    /// Waits until the host may touch the buffer.
    std::span<std::byte> access(Chain::Reference reference, Access access) const;

    std::uint64_t number = 0;
    const FrameState* previous = nullptr;  ///< Valid only if the chain has a `remembered` input.
    bool with_source = false;
    mutable bool only_inputs_filled = true;  ///< The source wrote only inputs, so the frame can restart.

private:
    struct FrameBuffer {
        BufferId id;
        std::byte* memory;
    };

    Bytes bytes_in_use(std::size_t buffer) const;

    Engine& engine_;
    const Chain& chain_;
    std::vector<FrameBuffer> buffers_;
    const Pattern zero_ = std::make_shared<const std::vector<std::byte>>(1);
};

}  // namespace chorus::detail
