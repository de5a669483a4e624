#pragma once

#include "footprint/shape.hpp"
#include "plan/local_size.hpp"
#include "plan/step.hpp"

#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

namespace chorus {

/// A kernel, built for one device. Each kind of device derives its own.
struct DeviceKernel {
    virtual ~DeviceKernel() = default;

    GroupLimits limits{};
    Bytes local_memory = 0;  ///< Without what its arguments add.
};

/// A launch's arguments, the same for every device.
struct Arguments {
    struct Entry {
        enum class Kind : std::uint8_t { value, buffer, local };
        Kind kind;
        std::size_t position;  ///< In `values`, or the buffer's slot.
        Bytes size;
    };

    SmallVector<Entry, 8> entries;
    SmallVector<std::byte, 64> values;
};

namespace command {

/// How the bytes of a copy lie: in `count` rows of equal length, whose starts are a pitch apart.
struct Rows {
    std::uint64_t count = 1;
    Bytes from_pitch = 0;
    Bytes to_pitch = 0;
};

struct Allocate {
    BlockId block;
    Bytes size;
    std::byte* view_of;  ///< Host memory to use in place, or null.
};

struct Release {
    BlockId block;
};

struct Upload {
    const std::byte* from;
    BlockId block;
    Bytes offset;
    Bytes size;
    Rows rows{};
};

struct Download {
    BlockId block;
    Bytes offset;
    std::byte* to;
    Bytes size;
    Rows rows{};
};

/// Within one device. A copy from a peer would be a further command here.
struct Copy {
    BlockId from;
    Bytes from_offset;
    BlockId to;
    Bytes to_offset;
    Bytes size;
    Rows rows{};
};

struct Fill {
    BlockId block;
    Bytes offset;
    Bytes size;
    std::span<const std::byte> pattern;
};

struct Run {
    DeviceKernel* kernel;
    const Arguments* arguments;
    const Shape* shape;
    SliceRange slices;
    std::span<const Binding> bindings;
};

}  // namespace command

/// A device runs the commands of each queue in order, and different queues at once if it can.
enum class Queue : std::uint8_t { upload, compute, download };
inline constexpr std::size_t queue_count = 3;

/// All that a command points to stays as it is until its completion has been collected.
struct Command {
    using Action = std::variant<command::Allocate, command::Release, command::Upload, command::Download,
                                command::Copy, command::Fill, command::Run>;

    Ticket ticket;
    Action action;
    std::span<const Ticket> after{};  ///< Those that are not unfinished commands of this device are done.
    Seconds expected = 0;
    bool timed = false;   ///< Only kernels can be.
    bool urgent = false;  ///< Others are likely to wait for its completion.

    Queue queue() const {
        if (std::holds_alternative<command::Upload>(action)) return Queue::upload;
        return std::holds_alternative<command::Download>(action) ? Queue::download : Queue::compute;
    }
};

struct Completion {
    Ticket ticket;
    std::optional<Seconds> seconds{};  ///< On the device itself, without waiting or compiling.
    std::string error{};
};

}  // namespace chorus
