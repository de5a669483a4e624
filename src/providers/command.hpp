/// The commands that a device runs, and the completions that it reports, in terms that no provider owns.
#pragma once

#include "analysis/launch_footprint.hpp"
#include "base/clock.hpp"
#include "core/image.hpp"
#include "core/local_size.hpp"

#include "core/shape.hpp"
#include "core/step.hpp"

#include <optional>
#include <span>
#include <string>
#include <variant>

namespace chorus {

class Device;

/// A kernel, built for one device. Each kind of device derives its own.
struct DeviceKernel {
    virtual ~DeviceKernel() = default;

    GroupLimits limits{};
    /// The limits that a rebuild for large work-groups can reach.
    GroupLimits utmost_limits{};
    Bytes local_memory = 0;  ///< Without what its arguments add.
    Bytes private_memory = 0;
    std::uint64_t preferred_multiple = 1;
    /// A rewritten kernel that reaches `printf` takes one more pointer. Unless that is null, it prints
    /// nothing, and sets the word there instead.
    bool takes_print_flag = false;

    /// Why the kernel takes a slower way than the device's others. Empty if it does not. The first call may
    /// wait for a compiler. Thread-safe.
    virtual std::string why_slow() const { return {}; }

    /// Whether this image argument needs a whole shadow, even on a device that crops them. It may wait like
    /// `why_slow`. Thread-safe.
    virtual bool needs_whole_image(std::span<const Operand> /*operands*/, std::size_t /*index*/) const {
        return false;
    }

    /// Whether a call of it may be one of several in a `command::Run`. It may wait like `why_slow`.
    /// Thread-safe.
    virtual bool may_share_a_command() const { return false; }

    /// The bytes of the answer to clGetKernelSubGroupInfo. None if the driver refuses. Thread-safe.
    virtual std::optional<std::string> ask_about_sub_groups(std::uint32_t /*query*/,
                                                            std::span<const std::byte> /*input*/,
                                                            Bytes /*room*/) const {
        return std::nullopt;
    }
};

namespace command {

/// How the bytes of a copy lie: in `count` rows of equal length, whose starts are a pitch apart.
struct Rows {
    std::uint64_t count = 1;
    Bytes from_pitch = 0;
    Bytes to_pitch = 0;
};

/// As `step::Allocate`.
struct Allocate {
    BlockId block;
    Bytes size;
    std::byte* view_of;              ///< Host memory for zero copy, or null.
    bool is_pinned = false;          ///< That memory was allocated as pinned.
    const ByteSet* pages = nullptr;  ///< Null unless the block is sparse.
};

/// Does nothing if there is no such block.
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

/// Into this device's memory, from the same memory or from a peer's.
struct Copy {
    BlockId from;
    Bytes from_offset;
    BlockId to;
    Bytes to_offset;
    Bytes size;
    Rows rows{};
    const Device* peer = nullptr;  ///< The device that has the block `from`, if it is another.
    bool is_relayed = false;       ///< As `MemoryLink` has it.
};

struct Fill {
    BlockId block;
    Bytes offset;
    Bytes size;
    std::span<const std::byte> pattern;
};

struct Run {
    DeviceKernel* kernel;
    std::span<const Operand> operands;
    const Shape* shape;
    SliceRange slices;
    std::span<const Binding> bindings;
    const LaunchFootprint* footprint = nullptr;
    const Run* next = nullptr;  ///< A call that follows this one within the same command.

    /// Calls `visit` with this call, and with each that follows it.
    void for_each(const auto& visit) const {
        for (const Run* call = this; call != nullptr; call = call->next) visit(*call);
    }

    std::size_t call_count() const {
        std::size_t count = 0;
        for_each([&](const Run&) { ++count; });
        return count;
    }
};

}  // namespace command

/// A device runs the commands of each queue in order, and different queues at once if it can.
enum class Queue : std::uint8_t { upload, compute, download };
inline constexpr std::size_t queue_count = 3;

/// Everything that a command points to stays unchanged until its completion has been collected.
struct Command {
    using Action = std::variant<command::Allocate, command::Release, command::Upload, command::Download,
                                command::Copy, command::Fill, command::Run>;

    Ticket ticket;
    Action action;
    std::span<const Ticket>
        after{};  ///< A ticket that is not in flight on this device, or one joined with it, is done.
    Seconds expected = 0;
    bool timed = false;   ///< Only for kernels.
    bool urgent = false;  ///< Others are likely to wait for its completion.
    /// A timed kernel that may start while the one before is ending. Its completion has `stamps` for that
    /// reason, since its `seconds` may include a wait for that kernel.
    bool may_overlap = false;
    /// A short kernel that waits for little but its halo. A device may run it beside its other kernels.
    bool is_border = false;
    /// Which of several joined devices is to run it. Null means the one that is given it.
    Device* device = nullptr;

    /// Whether it takes effect when it is submitted, and never enters a queue.
    bool is_immediate() const {
        return std::holds_alternative<command::Allocate>(action) ||
               std::holds_alternative<command::Release>(action);
    }

    /// The size of an upload or a download.
    std::optional<Bytes> host_transfer() const {
        if (const auto* upload = std::get_if<command::Upload>(&action)) return upload->size;
        const auto* const download = std::get_if<command::Download>(&action);
        return download != nullptr ? std::optional(download->size) : std::nullopt;
    }

    Queue queue() const {
        const auto* const copy = std::get_if<command::Copy>(&action);
        if (std::holds_alternative<command::Upload>(action) || (copy != nullptr && copy->peer != nullptr))
            return Queue::upload;
        return std::holds_alternative<command::Download>(action) ? Queue::download : Queue::compute;
    }
};

/// Some clocks count from 1970, where a double has no room for nanoseconds.
inline Span stamps_in_seconds(std::uint64_t start, std::uint64_t end) {
    const std::uint64_t epoch = start >> 52U << 52U;
    return {real(start - epoch) * 1e-9, real(end - epoch) * 1e-9};
}

struct Completion {
    Ticket ticket;
    std::optional<Seconds> seconds{};  ///< On the device itself, without waiting or compiling.
    std::string error{};

    // For a trace.
    std::optional<Span> stamps{};  ///< On the device's own clock.
    Seconds noticed = 0;           ///< On the host's clock, if earlier than the delivery.

    bool skipped = false;  ///< It failed before it could touch any memory.

    bool is_inherited = false;  ///< It failed only because a command that it follows did, on another device.

    static Completion of_skipped(Ticket ticket, std::string cause) {
        return {.ticket = ticket, .error = std::move(cause), .skipped = true};
    }
};

}  // namespace chorus
