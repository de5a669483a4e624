#pragma once

#include <chorus/export.hpp>
#include <chorus/runtime.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <type_traits>

namespace chorus {

/// As a count of elements: up to the end of the buffer.
inline constexpr std::size_t to_end = SIZE_MAX;

namespace detail {

class BufferState;

/// As much of a C++ type as is needed to check it against a kernel's parameter.
struct Type {
    enum class Kind : std::uint8_t { signed_integer, unsigned_integer, floating, record };
    Kind kind;
    std::size_t size;

    bool operator==(const Type&) const = default;
};

template <class T>
constexpr Type type_of() {
    if constexpr (std::is_enum_v<T>) {
        return type_of<std::underlying_type_t<T>>();
    } else if constexpr (std::is_floating_point_v<T>) {
        return {Type::Kind::floating, sizeof(T)};
    } else if constexpr (std::is_integral_v<T>) {
        return {std::is_signed_v<T> ? Type::Kind::signed_integer : Type::Kind::unsigned_integer, sizeof(T)};
    } else {
        return {Type::Kind::record, sizeof(T)};
    }
}

/// The untyped core of Buffer. Positions and counts are in elements.
class CHORUS_API RawBuffer {
public:
    enum class Access : std::uint8_t { read, update, overwrite };

    explicit RawBuffer(std::shared_ptr<BufferState> state) : state_(std::move(state)) {}

    /// Copies `contents`, or holds zeros where that is null.
    static RawBuffer create(const Runtime& runtime, Type type, std::size_t count, const void* contents);
    static RawBuffer wrap(const Runtime& runtime, Type type, std::size_t count, const void* memory,
                          bool read_only);

    std::size_t size() const;
    std::span<std::byte> access(Access access, std::size_t first, std::size_t count) const;
    std::span<std::byte> access_part(Access access, Elements part) const;
    void fill(const void* element, std::size_t first, std::size_t count) const;
    void copy_from(const RawBuffer& source, std::size_t from, std::size_t to, std::size_t count) const;

    BufferState& state() const;

private:
    std::shared_ptr<BufferState> state_;
};

/// How Chorus gets at what its handles keep from their users.
struct Inside {
    static const RawBuffer& raw(const auto& buffer) { return buffer.raw_; }
    static const auto& state(const auto& handle) { return *handle.state_; }

    template <class Handle>
    static Handle make(const auto& state) {
        return Handle(state);
    }
};

}  // namespace detail

/// An array that every device and the host see alike. Copies of a Buffer are the same array.
///
/// A span from `read` is good until a launch, fill or copy next writes those elements. One from `edit` or
/// `overwrite` is good until they are next used at all. Ask again afterwards; that costs next to nothing.
/// No span outlives the last copy of its buffer.
template <class T>
class Buffer {
    static_assert(std::is_trivially_copyable_v<T>, "devices see a buffer's elements as plain bytes");
    using Access = detail::RawBuffer::Access;
    static constexpr bool writable = !std::is_const_v<T>;

public:
    /// `count` zeroed elements in Chorus's own memory, which is the fastest kind.
    Buffer(const Runtime& runtime, std::size_t count)
        requires writable
        : raw_(detail::RawBuffer::create(runtime, detail::type_of<T>(), count, nullptr)) {}

    /// A copy of `contents` in Chorus's own memory.
    Buffer(const Runtime& runtime, std::span<const T> contents)
        requires writable
        : raw_(detail::RawBuffer::create(runtime, detail::type_of<T>(), contents.size(), contents.data())) {}

    /// Uses the caller's memory, which must outlive the buffer. Until then, touch it only through `read`,
    /// `edit` and `overwrite`. The buffer's destructor waits, and leaves the final contents there.
    /// `Buffer<const T>` wraps memory that kernels only read.
    static Buffer wrap(const Runtime& runtime, std::span<T> memory) {
        return Buffer(
            detail::RawBuffer::wrap(runtime, detail::type_of<T>(), memory.size(), memory.data(), !writable));
    }

    std::size_t size() const { return raw_.size(); }

    /// Waits for the launches that write these elements, and for no others.
    std::span<const T> read(std::size_t first = 0, std::size_t count = to_end) const {
        return typed(raw_.access(Access::read, first, count));
    }

    /// The current elements, to be changed on the host.
    std::span<T> edit(std::size_t first = 0, std::size_t count = to_end)
        requires writable
    {
        return typed(raw_.access(Access::update, first, count));
    }

    /// Like `edit`, but the old values are not fetched: write every element of the span.
    std::span<T> overwrite(std::size_t first = 0, std::size_t count = to_end)
        requires writable
    {
        return typed(raw_.access(Access::overwrite, first, count));
    }

    /// Like `read` and `overwrite`, but each rank of a cluster names elements of its own, and holds no
    /// others.
    std::span<const T> read_part(Elements part) const { return typed(raw_.access_part(Access::read, part)); }
    std::span<T> overwrite_part(Elements part)
        requires writable
    {
        return typed(raw_.access_part(Access::overwrite, part));
    }

    /// Returns at once, and takes its turn among the launches.
    void fill(const T& value, std::size_t first = 0, std::size_t count = to_end)
        requires writable
    {
        raw_.fill(&value, first, count);
    }

    /// Copies `count` elements from position `from` of `source` to position `to`. Returns at once, and takes
    /// its turn among the launches. Within one buffer, the two ranges must not overlap.
    template <class Source>
    void copy_from(const Buffer<Source>& source, std::size_t from = 0, std::size_t to = 0,
                   std::size_t count = to_end)
        requires std::is_same_v<std::remove_const_t<Source>, T>
    {
        raw_.copy_from(detail::Inside::raw(source), from, to, count);
    }

private:
    friend class Stream;
    friend struct detail::Inside;
    explicit Buffer(detail::RawBuffer raw) : raw_(std::move(raw)) {}

    static std::span<T> typed(std::span<std::byte> bytes) {
        return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
    }

    detail::RawBuffer raw_;
};

}  // namespace chorus
