/// How a header that is compiled with the user's program gives Chorus devices and kernels of its own.
/// <chorus/sycl.hpp> is written against it. It is no part of the API.
#pragma once

#include <chorus/kernel.hpp>
#include <chorus/runtime.hpp>

#include <optional>

namespace chorus::detail {

/// One device. Each of its queues runs its commands in order. A failure is a std::exception.
class Backend {
public:
    struct Facts {
        DeviceInfo info;
        Range::Sizes largest_group_sizes;
        double lanes_times_gigahertz;  ///< Of one compute unit.
    };

    /// A command that has been started.
    class Pending {
    public:
        virtual ~Pending() = default;
        virtual bool is_done() = 0;
        virtual void wait() = 0;
        /// Once it is done: its start and end in nanoseconds, if the device has a clock.
        virtual std::optional<std::array<std::uint64_t, 2>> stamps() = 0;
    };
    using Started = std::shared_ptr<Pending>;

    static constexpr unsigned queues = 3;

    struct Order {
        unsigned queue;
        std::span<const Started> after;
    };

    virtual ~Backend() = default;

    virtual Facts facts() const = 0;
    /// On the device, or `pinned` on the host. Null if there is no room. It may outlive the backend.
    virtual std::shared_ptr<std::byte> allocate(std::size_t size, bool pinned) = 0;
    virtual Started copy(const Order& order, std::byte* to, const std::byte* from, std::size_t size) = 0;
    /// The pattern's length is a power of two up to 128, and divides `size`.
    virtual Started fill(const Order& order, std::byte* to, std::size_t size,
                         std::span<const std::byte> pattern) = 0;
};

/// A function object that takes a work-item and pointers.
struct BackendKernel {
    /// What a pointer points to: `lanes` numbers, or else plain bytes.
    struct Pointee {
        Type type;
        Type lane;
        std::size_t lanes;
        bool is_const;
    };

    /// The part of a buffer that a device holds, whose first byte is `bias` bytes into the buffer.
    struct Window {
        std::byte* start;
        std::size_t bias;
        std::size_t size;  ///< Of the whole buffer, or of local memory.
    };

    /// Whole groups of a launch.
    struct Piece {
        Chunk chunk;
        Range::Sizes global;
        Range::Sizes local;
        std::span<const Window> windows;  ///< By pointer.
        const std::byte* function;
    };

    std::string_view name;
    std::string_view type_name;  ///< The same in every run of the program.
    std::span<const Pointee> pointees;
    /// Builds it, and gives the most work-items that a group may have. Throws if the device cannot run it.
    std::uint64_t (*build)(Backend& backend);
    Backend::Started (*start)(Backend& backend, const Backend::Order& order, const Piece& piece);
};

/// One level of a reduction: each of `results` rows joins up to `fan_in` of the `rows` of `in`, in order.
struct Level {
    const Declared& in;
    const Declared& out;
    std::uint64_t rows;
    std::uint64_t results;
    std::uint64_t fan_in;
};

CHORUS_API RawBuffer reduce_by_levels(const RawBuffer& buffer, std::size_t columns,
                                      const std::function<void(const Level&)>& launch);

class CHORUS_API BackendRuntime : public Runtime {
protected:
    BackendRuntime(std::vector<std::shared_ptr<Backend>> backends, const Options& options);
    explicit BackendRuntime(std::shared_ptr<RuntimeState> state) : Runtime(std::move(state)) {}

    /// The arguments are one for each pointer, and then the function object.
    Launch launch(const BackendKernel& kernel, const Range& range, std::span<const Argument> arguments) const;
};

}  // namespace chorus::detail
