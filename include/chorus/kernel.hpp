#pragma once

#include <chorus/buffer.hpp>
#include <chorus/export.hpp>
#include <chorus/footprint.hpp>
#include <chorus/image.hpp>
#include <chorus/launch.hpp>

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

namespace chorus {

/// For numbers. `min` and `max` pass over NaNs, and an integer `sum` wraps around.
enum class Op { sum, min, max };

namespace detail {

class KernelState;

/// How the private copies of an accumulated buffer start, and how two of them become one.
struct Combiner {
    std::vector<std::byte> identity;
    std::function<void(std::byte* into, const std::byte* from, std::size_t bytes)> combine;
    std::optional<Op> op{};  ///< Unless it is the user's own.
};

/// A buffer, with what the kernel does to it.
struct Declared {
    RawBuffer buffer;
    RawBuffer::Access access;
    Footprint footprint;
    std::shared_ptr<const Combiner> combiner;
};

struct LocalMemory {
    Type type;
    std::size_t count;
};

/// A view of one argument, good for the length of the call.
struct Argument {
    Type type{};
    const void* value = nullptr;
    const RawBuffer* buffer = nullptr;
    const Declared* declared = nullptr;
    const LocalMemory* local = nullptr;
    const Image* image = nullptr;
    const Sampler* sampler = nullptr;
};

template <class T>
Argument argument(const T& value) {
    static_assert(!std::is_pointer_v<T>, "a kernel cannot use a host pointer: pass a chorus::Buffer");
    static_assert(std::is_trivially_copyable_v<T>,
                  "pass a number, a plain struct, a chorus::Buffer or chorus::local<T>(count)");
    return {.type = type_of<T>(), .value = &value};
}

template <class T>
Argument argument(const Buffer<T>& buffer) {
    return {.buffer = &Inside::raw(buffer)};
}

inline Argument argument(const Declared& declared) {
    return {.buffer = &declared.buffer, .declared = &declared};
}

inline Argument argument(const LocalMemory& local) {
    return {.type = local.type, .local = &local};
}

inline Argument argument(const Image& image) {
    return {.image = &image};
}

inline Argument argument(const Sampler& sampler) {
    return {.sampler = &sampler};
}

}  // namespace detail

/// The kernel only reads `buffer`, and only within `footprint`.
template <class T>
detail::Declared reads(const Buffer<T>& buffer, Footprint footprint) {
    return {detail::Inside::raw(buffer), detail::RawBuffer::Access::read, std::move(footprint), nullptr};
}

/// The kernel may read and write within `footprint`. Elements that it leaves alone keep their values.
template <class T>
    requires(!std::is_const_v<T>)
detail::Declared updates(const Buffer<T>& buffer, Footprint footprint) {
    return {detail::Inside::raw(buffer), detail::RawBuffer::Access::update, std::move(footprint), nullptr};
}

/// The kernel writes every element of `footprint` without looking at its old value, so none is uploaded.
template <class T>
    requires(!std::is_const_v<T>)
detail::Declared overwrites(const Buffer<T>& buffer, Footprint footprint) {
    return {detail::Inside::raw(buffer), detail::RawBuffer::Access::overwrite, std::move(footprint), nullptr};
}

/// The argument for a `local T*` parameter: `count` elements in each work-group.
template <class T>
detail::LocalMemory local(std::size_t count) {
    return {detail::type_of<T>(), count};
}

class CHORUS_API Kernel {
public:
    // Moving copies, so that no handle is ever empty.
    Kernel(const Kernel&) = default;
    Kernel& operator=(const Kernel&) = default;

    /// Starts the kernel and returns. It sees what all earlier calls wrote, as on one in-order queue.
    /// The footprint of a buffer passed without `reads`, `updates` or `overwrites` is read from the source.
    template <class... Arguments>
    Launch operator()(const Range& range, const Arguments&... arguments) const {
        const std::array<detail::Argument, sizeof...(Arguments)> views{detail::argument(arguments)...};
        return launch(range, views);
    }

private:
    friend class detail::BackendRuntime;
    friend class LongJob;
    friend class Program;
    friend class Stream;
    explicit Kernel(std::shared_ptr<detail::KernelState> state) : state_(std::move(state)) {}

    Launch launch(const Range& range, std::span<const detail::Argument> arguments) const;

    std::shared_ptr<detail::KernelState> state_;
};

}  // namespace chorus
