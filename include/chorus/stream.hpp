#pragma once

#include <chorus/buffer.hpp>
#include <chorus/error.hpp>
#include <chorus/export.hpp>
#include <chorus/kernel.hpp>

#include <array>
#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

namespace chorus {

namespace detail {
class FrameState;
class StreamState;
enum class Role : std::uint8_t { input, scratch, output };
}  // namespace detail

struct StreamOptions {
    /// From the call of the source to the return of the sink. 0: as many as keep the devices busy.
    std::size_t most_in_flight = 0;
    /// Split each frame across the devices, instead of giving each device frames of its own.
    bool low_latency = false;
};

struct StreamReport {
    std::uint64_t frames = 0;  ///< Those that the sink received.
    double seconds = 0;
};

/// A stage of a stream failed. The sink has received every earlier frame and no later one. What the stage
/// threw is nested in it, for `std::rethrow_if_nested`.
class CHORUS_API FrameError : public Error {
public:
    FrameError(std::uint64_t frame, const std::string& cause)
        : Error("frame " + std::to_string(frame) + ": " + cause), frame_(frame) {}

    std::uint64_t frame() const { return frame_; }

private:
    std::uint64_t frame_;
};

/// One frame's own copies of a stream's buffers. It and its spans are good until the callback returns.
class CHORUS_API Frame {
    using Access = detail::RawBuffer::Access;

public:
    Frame(const Frame&) = delete;
    Frame& operator=(const Frame&) = delete;

    /// Counted from 0.
    std::uint64_t number() const;

    /// Of an output with a counter, only the elements in use.
    template <class T>
    std::span<const T> read(const Buffer<T>& buffer) const {
        return typed<const T>(access(detail::Inside::raw(buffer), Access::read));
    }

    template <class T>
        requires(!std::is_const_v<T>)
    std::span<T> edit(const Buffer<T>& buffer) {
        return typed<T>(access(detail::Inside::raw(buffer), Access::update));
    }

    /// Like `edit`, but the span holds whatever an earlier frame left in that memory.
    template <class T>
        requires(!std::is_const_v<T>)
    std::span<T> overwrite(const Buffer<T>& buffer) {
        return typed<T>(access(detail::Inside::raw(buffer), Access::overwrite));
    }

private:
    friend struct detail::Inside;
    explicit Frame(const detail::FrameState& state) : state_(&state) {}

    std::span<std::byte> access(const detail::RawBuffer& buffer, Access access) const;

    template <class T>
    static std::span<T> typed(std::span<std::byte> bytes) {
        return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
    }

    const detail::FrameState* state_;
};

/// A chain of kernels and host stages that is written once, and runs on frame after frame. Copies of a Stream
/// are the same stream.
///
/// The buffers that it makes are names: each frame has elements of its own for them, which start as zeros.
/// Any other buffer is a constant that all frames share.
class CHORUS_API Stream {
public:
    /// Fills the frame's inputs. False, with nothing filled, ends the stream.
    using Source = std::function<bool(Frame&)>;
    using Stage = std::function<void(Frame&)>;

    explicit Stream(const Runtime& runtime, const StreamOptions& options = {});

    // Moving copies, so that no handle is ever empty.
    Stream(const Stream&) = default;
    Stream& operator=(const Stream&) = default;

    /// What the source fills.
    template <class T>
    Buffer<T> input(std::size_t count) {
        return Buffer<T>(add(Role::input, detail::type_of<T>(), count, nullptr));
    }

    /// What one stage leaves for another.
    template <class T>
    Buffer<T> scratch(std::size_t count) {
        return Buffer<T>(add(Role::scratch, detail::type_of<T>(), count, nullptr));
    }

    /// What is brought back for the sink.
    template <class T>
    Buffer<T> output(std::size_t count) {
        return Buffer<T>(add(Role::output, detail::type_of<T>(), count, nullptr));
    }

    /// The same, but only as many elements come back as the first element of `counter` says.
    template <class T, std::integral Count>
    Buffer<T> output(std::size_t capacity, const Buffer<Count>& counter) {
        return Buffer<T>(add(Role::output, detail::type_of<T>(), capacity, &detail::Inside::raw(counter)));
    }

    /// An input as the source filled it for the frame before. Frame 0 sees zeros.
    template <class T>
    Buffer<const T> previous(const Buffer<T>& input) {
        return Buffer<const T>(add_previous(detail::Inside::raw(input)));
    }

    /// Appends a kernel to the chain. The call is checked now, and its values are copied.
    template <class... Arguments>
    void launch(const Kernel& kernel, const Range& range, const Arguments&... arguments) {
        const std::array<detail::Argument, sizeof...(Arguments)> views{detail::argument(arguments)...};
        add_launch(kernel.state_, range, views);
    }

    /// Appends a host stage. It gets one frame at a time, not always in order, on a thread of its own. The
    /// buffers named are fetched for it ahead of time, and any others when it asks.
    template <class... T>
    void on_host(const Stage& stage, const Buffer<T>&... wanted) {
        add_host_stage(stage, {&detail::Inside::raw(wanted)...});
    }

    /// Returns when the source has ended and the sink has had every frame, or after `stop` is requested, but
    /// never while a callback runs. The source runs on a thread of its own and the sink on this one, both in
    /// order. Throws FrameError.
    StreamReport run(const Source& source, const Stage& sink, const std::stop_token& stop = {});

private:
    using Role = detail::Role;

    detail::RawBuffer add(Role role, detail::Type type, std::size_t count, const detail::RawBuffer* counter);
    detail::RawBuffer add_previous(const detail::RawBuffer& input);
    void add_launch(const std::shared_ptr<detail::KernelState>& kernel, const Range& range,
                    std::span<const detail::Argument> arguments);
    void add_host_stage(Stage stage, const std::vector<const detail::RawBuffer*>& wanted);

    std::shared_ptr<detail::StreamState> state_;
};

}  // namespace chorus
