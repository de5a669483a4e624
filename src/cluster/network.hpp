/// The interface to MPI. A separately loaded module implements it, so that nothing else links MPI.
#pragma once

#include "base/units.hpp"
#include "core/interval.hpp"

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace chorus::cluster {

/// For one thread at a time. Failures throw std::runtime_error.
class Network {
public:
    using Rank = std::uint32_t;
    using Combine = std::function<void(std::byte* into, const std::byte* from, std::size_t bytes)>;

    /// MPI counts in `int`, so no size and no position in an operation may be larger.
    static constexpr Bytes largest_message = gibibyte;
    static constexpr unsigned tags = 32768;

    struct Settings {
        std::optional<int> communicator;        ///< A Fortran handle. None means MPI_COMM_WORLD.
        std::function<void()> before_finalize;  ///< It may still use the network.
    };

    /// An asynchronous message, which the receiver polls for.
    struct ControlMessage {
        Rank from;
        unsigned topic;
        std::string text;
    };

    virtual ~Network() = default;

    virtual Rank rank() const = 0;
    virtual Rank ranks() const = 0;

    /// A collective call that gathers `own` from the ranks on this machine, in rank order.
    virtual std::vector<ControlMessage> ask_node(const std::string& own) = 0;

    // These are non-blocking. Their memory is in use until `is_done` returns true.
    virtual void send(Rank to, unsigned tag, std::span<const std::byte> bytes) = 0;
    virtual void receive(Rank from, unsigned tag, std::span<std::byte> bytes) = 0;
    /// An all-gather in place: each rank contributes its range of `memory`.
    virtual void gather(std::byte* memory, std::span<const ByteRange> parts) = 0;
    /// The ranges are by peer.
    virtual void all_to_all(const std::byte* out, std::span<const ByteRange> sent, std::byte* in,
                            std::span<const ByteRange> received) = 0;
    /// `combine` must be associative and commutative.
    virtual void reduce(std::span<std::byte> values, Bytes element, const Combine& combine) = 0;
    /// All-gathers a few bytes on a separate communicator, so that it never matches an operation above.
    virtual void share(std::span<const std::byte> own, std::byte* all) = 0;
    virtual bool is_done() = 0;

    /// Messages from one rank to another keep their order.
    virtual void post(Rank to, unsigned topic, std::string text) = 0;
    virtual std::optional<ControlMessage> fetch() = 0;
    virtual bool all_messages_are_fetched() = 0;

    /// Ends all ranks.
    [[noreturn]] virtual void abort(int status) = 0;
};

/// The module's entry point. Unless the program has initialized MPI, it does so, and finalizes MPI at exit.
using Connect = Network*(const Network::Settings& settings);
inline constexpr const char* connect_symbol = "chorus_connect_1";

/// Loads the module. Throws, saying what to do, if there is none.
std::unique_ptr<Network> connect(const Network::Settings& settings);

}  // namespace chorus::cluster
