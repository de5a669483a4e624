#pragma once

#include "engine/engine.hpp"
#include "frontends/stream/chain.hpp"

#include <span>
#include <vector>

namespace chorus::detail {

/// The memory of one frame in flight. It is made once, and serves frame after frame.
class FrameState {
public:
    FrameState(Engine& engine, const Chain& chain);
    FrameState(const FrameState&) = delete;
    FrameState& operator=(const FrameState&) = delete;
    ~FrameState();

    const Chain& chain() const { return chain_; }

    /// Makes every buffer zeros again. That moves no byte, and spares the devices from saving the old ones.
    void clear(bool keeps_inputs = false) const;

    /// The launch, on this frame's buffers.
    LaunchRequest request_for(const Chain::Launch& launch) const;

    /// Starts bringing the bytes in use to the host. If a counter says how many, that must be there already.
    void fetch(std::size_t buffer, std::unique_ptr<Observer> observer) const;

    /// Waits until the host may touch the buffer.
    std::span<std::byte> access(Chain::Reference reference, Access access) const;

    std::uint64_t number = 0;
    const FrameState* previous = nullptr;  ///< Good only if the chain remembers an input.
    bool with_source = false;
    mutable bool only_inputs_filled = true;  ///< Then the frame can start again from them.

private:
    struct Held {
        BufferId id;
        std::byte* memory;
    };

    Bytes bytes_in_use(std::size_t buffer) const;

    Engine& engine_;
    const Chain& chain_;
    std::vector<Held> buffers_;
    const Pattern zero_ = std::make_shared<const std::vector<std::byte>>(1);
};

}  // namespace chorus::detail
