/// Moves buffer contents between ranks. To the engine, a message is a read or a write by the host, so it
/// waits only for the kernels that touch its bytes, and overlaps with the others.
#pragma once

#include "cluster/team.hpp"
#include "engine/engine.hpp"

namespace chorus::cluster {

/// A buffer, as far as the network is concerned.
struct BufferRef {
    BufferId id = 0;
    std::byte* memory = nullptr;
    std::string_view name{};  ///< For a trace.
};

class Exchanger {
public:
    Exchanger(Team& team, Engine& engine, Bytes largest_message = Network::largest_message)
        : team_(team), engine_(engine), largest_(largest_message) {}

    void move_bytes(const BufferRef& buffer, const Exchange& exchange);

    /// All-reduces `values` in place.
    void reduce(std::string_view name, std::span<std::byte> values, Bytes element,
                const Network::Combine& combine);

private:
    void exchange_directly(const BufferRef& buffer, Exchange exchange);
    void gather(const BufferRef& buffer, std::span<const ByteRange> parts);
    void exchange_all_to_all(const BufferRef& buffer, Exchange exchange);
    void wait(std::string_view name, Bytes bytes);

    Team& team_;
    Engine& engine_;
    const Bytes largest_;
};

}  // namespace chorus::cluster
