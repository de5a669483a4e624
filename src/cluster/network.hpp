/// All that Chorus asks of MPI. A module of its own implements it, so that nothing else links MPI.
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

/// One thread at a time uses it. A failure is a std::runtime_error.
class Network {
public:
    using Rank = std::uint32_t;
    using Combine = std::function<void(std::byte* into, const std::byte* from, std::size_t bytes)>;

    /// MPI counts in `int`, so no size and no position in an operation may be larger.
    static constexpr Bytes largest_message = gibibyte;
    static constexpr unsigned tags = 32768;

    struct Settings {
        std::optional<int> communicator;        ///< As Fortran has it. None: all processes.
        std::function<void()> before_finalize;  ///< It may still use the network.
    };

    /// A message that nobody waits for.
    struct ControlMessage {
        Rank from;
        unsigned topic;
        std::string text;
    };

    virtual ~Network() = default;

    virtual Rank rank() const = 0;
    virtual Rank ranks() const = 0;

    /// What each rank on this machine says, with its number, in order. It waits for all ranks.
    virtual std::vector<ControlMessage> ask_node(const std::string& own) = 0;

    // These only start. Their memory is in use until `is_done`.
    virtual void send(Rank to, unsigned tag, std::span<const std::byte> bytes) = 0;
    virtual void receive(Rank from, unsigned tag, std::span<std::byte> bytes) = 0;
    /// Each rank gives all others its part of `memory`.
    virtual void gather(std::byte* memory, std::span<const ByteRange> parts) = 0;
    /// The ranges are by peer.
    virtual void all_to_all(const std::byte* out, std::span<const ByteRange> sent, std::byte* in,
                            std::span<const ByteRange> received) = 0;
    /// `combine` must be associative and commutative.
    virtual void reduce(std::span<std::byte> values, Bytes element, const Combine& combine) = 0;
    /// Gathers a few bytes from each rank. It is never mistaken for one of the above, whatever others do.
    virtual void share(std::span<const std::byte> own, std::byte* all) = 0;
    virtual bool is_done() = 0;

    /// Messages from one rank to another keep their order.
    virtual void post(Rank to, unsigned topic, std::string text) = 0;
    virtual std::optional<ControlMessage> fetch() = 0;
    virtual bool all_messages_are_fetched() = 0;

    /// Ends all ranks.
    [[noreturn]] virtual void abort(int status) = 0;
};

/// The module's one symbol. It starts MPI unless the program has, and then also ends it at exit.
using Connect = Network*(const Network::Settings& settings);
inline constexpr const char* connect_symbol = "chorus_connect_1";

/// Loads the module. Throws, saying what to do, if there is none.
std::unique_ptr<Network> connect(const Network::Settings& settings);

}  // namespace chorus::cluster
