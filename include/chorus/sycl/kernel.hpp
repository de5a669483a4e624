/// Makes a kernel of a lambda, which runs any chunk of a launch on any windows of its buffers.
#pragma once

#include <chorus/sycl/backend.hpp>
#include <chorus/sycl/bodies.hpp>
#include <chorus/sycl/ranges.hpp>

#include <bit>
#include <tuple>
#include <typeinfo>

namespace chorus::detail {

/// A `vec` or an `marray`, which may end in padding.
template <class T>
concept Vector = requires {
    typename T::value_type;
    T::size();
};

template <class T>
concept Array = requires(T array) { array.fill(array.front()); };

template <class T>
concept Complex = requires(T number) {
    typename T::value_type;
    number.imag();
};

template <class T, class Lane>
constexpr BackendKernel::Pointee made_of(std::size_t lanes) {
    constexpr Type whole = type_of<std::remove_cv_t<T>>();
    constexpr Type lane = std::is_same_v<Lane, sycl::half> ? Type{Type::Kind::floating, 2} : type_of<Lane>();
    if (lane.kind == Type::Kind::record) return {whole, whole, 1, std::is_const_v<T>};
    return {whole, lane, lanes, std::is_const_v<T>};
}

/// `--verify` lets floating-point numbers differ by rounding, so it must know them in vectors too.
template <class T>
constexpr BackendKernel::Pointee pointee_of() {
    static_assert(alignof(T) <= 128, "buffers are aligned to 128 bytes");
    using Plain = std::remove_cv_t<T>;
    if constexpr (Vector<Plain>) {
        return made_of<T, typename Plain::value_type>(Plain::size());
    } else if constexpr (Array<Plain> || Complex<Plain>) {
        return made_of<T, typename Plain::value_type>(sizeof(T) / sizeof(typename Plain::value_type));
    } else {
        return made_of<T, Plain>(1);
    }
}

template <class T, class Argument>
auto handle_of(sycl::handler& handler, const BackendKernel::Window& window) {
    if constexpr (std::is_same_v<Argument, LocalMemory>) {
        return sycl::local_accessor<std::remove_const_t<T>>(window.size / sizeof(T), handler);
    } else {
        return window.start;
    }
}

/// Where the buffer would start, which need not be in any allocation. So only the device forms this pointer.
template <class T>
T* pointer_from(std::byte* start, std::size_t bias) {
    return reinterpret_cast<T*>(start - bias);
}

template <class T>
T* pointer_from(const sycl::local_accessor<std::remove_const_t<T>>& memory, std::size_t /*bias*/) {
    return memory.template get_multi_ptr<sycl::access::decorated::no>().get();
}

template <class Result, class Lambda, class WorkItem, class... T>
std::pair<std::remove_cvref_t<WorkItem>, std::tuple<T*...>> parameters_of(Result (Lambda::*)(WorkItem, T*...)
                                                                              const);

template <int count, bool has_groups, class Lambda, class... Arguments>
class SyclKernel {
    static_assert(
        requires { parameters_of(&Lambda::operator()); },
        "the lambda takes a work-item and then pointers, all with their types written out");
    using Asked = decltype(parameters_of(&Lambda::operator()))::first_type;
    using Pointers = decltype(parameters_of(&Lambda::operator()))::second_type;
    using WorkItem = std::conditional_t<has_groups, Asked, Item<count>>;
    static_assert(!has_groups ||
                      std::is_constructible_v<Asked, sycl::nd_item<count>, Item<count>, Item<count>>,
                  "for an nd_range, the lambda takes a chorus::NdItem of as many dimensions");
    static_assert(has_groups || std::is_convertible_v<Item<count>, Asked>,
                  "for a range, the lambda takes a sycl::id, an index or a chorus::Item");
    static_assert(std::tuple_size_v<Pointers> == sizeof...(Arguments),
                  "the lambda takes one pointer for each buffer");
    static_assert(std::is_trivially_copyable_v<Lambda>,
                  "the lambda may capture only plain values, and no buffer");

    template <std::size_t index>
    using Pointee = std::remove_pointer_t<std::tuple_element_t<index, Pointers>>;

public:
    /// Without a footprint, a work-item may touch any element.
    template <std::size_t index, class T>
    static Declared declare(const Buffer<T>& buffer) {
        if constexpr (std::is_const_v<Pointee<index>>) {
            return reads(buffer, all());
        } else {
            static_assert(!std::is_const_v<T>, "for a Buffer<const T>, the lambda takes a pointer to const");
            return updates(buffer, all());
        }
    }

    template <std::size_t index>
    static Declared declare(const Declared& declared) {
        if (!std::is_const_v<Pointee<index>> && declared.access == RawBuffer::Access::read)
            throw Error("argument " + std::to_string(index + 1) +
                        " is declared with reads(), so the lambda must take a pointer to const");
        return declared;
    }

    template <std::size_t index>
    static LocalMemory declare(const LocalMemory& local) {
        static_assert(has_groups, "only an nd_range has local memory");
        return local;
    }

    static BackendKernel described(std::string_view name) {
        static constexpr auto pointees = []<std::size_t... index>(std::index_sequence<index...>) {
            return std::array<BackendKernel::Pointee, sizeof...(index)>{pointee_of<Pointee<index>>()...};
        }(Indices());
        return {name, typeid(SyclKernel).name(), pointees, build, start};
    }

private:
    using Indices = std::index_sequence_for<Arguments...>;

    /// The lambda with its pointers.
    template <std::size_t... index>
    static auto bind(sycl::handler& handler, const BackendKernel::Piece& piece,
                     std::index_sequence<index...>) {
        std::array<std::byte, sizeof(Lambda)> bytes{};
        std::copy_n(piece.function, bytes.size(), bytes.begin());
        return [lambda = std::bit_cast<Lambda>(bytes),
                ... handles = handle_of<Pointee<index>, Arguments>(handler, piece.windows[index]),
                ... biases = piece.windows[index].bias](const WorkItem& item) {
            // Indexing an array in the lambda would otherwise keep all that is captured here out of
            // registers.
            Lambda own = lambda;
            own(item, pointer_from<Pointee<index>>(handles, biases)...);
        };
    }

    template <bool in_fastest>
    static auto body(sycl::handler& handler, const BackendKernel::Piece& piece) {
        const auto call = bind(handler, piece, Indices());
        using Call = std::remove_const_t<decltype(call)>;
        const sycl::range<count> whole = in_sycl<count>(piece.global);
        const sycl::range<count> before = in_sycl<count>(piece.chunk.begin);
        if constexpr (has_groups) {
            const sycl::range<count> local = in_sycl<count>(piece.local);
            using Body = GroupBody<Call, in_fastest, count>;
            Body in_groups{call, before, whole, before / local, whole / local};
            if constexpr (WorkItem::sub_group_size > 0) {
                return SubGroupBody<Body, count, WorkItem::sub_group_size>{in_groups};
            } else {
                return in_groups;
            }
        } else {
            return ItemBody<Call, in_fastest, count>{call, before, whole};
        }
    }

    template <bool in_fastest>
    static std::uint64_t build_body(const SyclBackend& backend) {
        return backend.build<decltype(body<in_fastest>(std::declval<sycl::handler&>(),
                                                       std::declval<BackendKernel::Piece>()))>();
    }

    static std::uint64_t build(Backend& backend) {
        const auto& own = static_cast<SyclBackend&>(backend);
        return std::min(build_body<false>(own), build_body<true>(own));
    }

    template <bool in_fastest>
    static void run(sycl::handler& handler, const BackendKernel::Piece& piece) {
        const sycl::range<count> size = in_sycl<count>(piece.chunk.end) - in_sycl<count>(piece.chunk.begin);
        if constexpr (has_groups) {
            handler.parallel_for(sycl::nd_range<count>(size, in_sycl<count>(piece.local)),
                                 body<in_fastest>(handler, piece));
        } else {
            handler.parallel_for(size, body<in_fastest>(handler, piece));
        }
    }

    static Backend::Started start(Backend& backend, const Backend::Order& order,
                                  const BackendKernel::Piece& piece) {
        return static_cast<SyclBackend&>(backend).submit(order, [&](sycl::handler& handler) {
            piece.chunk.begin[0] == 0 ? run<false>(handler, piece) : run<true>(handler, piece);
        });
    }
};

}  // namespace chorus::detail
