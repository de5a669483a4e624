/// Makes a kernel of a lambda, which runs any piece of a launch on any windows of its buffers.
#pragma once

#include <chorus/sycl/backend.hpp>
#include <chorus/sycl/items.hpp>

#include <bit>
#include <tuple>
#include <typeinfo>

namespace chorus::detail {

// SYCL's last dimension runs fastest, and Chorus's first.
template <int count>
Range range_of(const sycl::range<count>& range) {
    if constexpr (count == 1) return {range[0]};
    if constexpr (count == 2) return {range[1], range[0]};
    if constexpr (count == 3) return {range[2], range[1], range[0]};
}

template <int count>
Range range_of(const sycl::nd_range<count>& range) {
    const Range all = range_of(range.get_global_range());
    const auto [x, y, z] = range_of(range.get_local_range()).global_size();
    const Range::Sizes& sizes = all.global_size();
    if (x * y * z == 0 || sizes[0] % x + sizes[1] % y + sizes[2] % z != 0)
        throw Error("an nd_range's local range must divide its global range");
    if constexpr (count == 1) return all.local(x);
    if constexpr (count == 2) return all.local(x, y);
    if constexpr (count == 3) return all.local(x, y, z);
}

template <int count>
sycl::range<count> in_sycl(const Range::Sizes& sizes) {
    if constexpr (count == 1) return {sizes[0]};
    if constexpr (count == 2) return {sizes[1], sizes[0]};
    if constexpr (count == 3) return {sizes[2], sizes[1], sizes[0]};
}

/// `--verify` lets floating-point numbers differ by rounding, so it must know them in vectors too.
template <class T>
constexpr BackendKernel::Pointee pointee_of() {
    using Plain = std::remove_cv_t<T>;
    if constexpr (requires {
                      typename Plain::value_type;
                      Plain().size();
                  }) {
        using Lane = typename Plain::value_type;
        if constexpr (std::is_arithmetic_v<Lane>)
            return {type_of<Plain>(), type_of<Lane>(), sizeof(T) / sizeof(Lane), std::is_const_v<T>};
    }
    return {type_of<Plain>(), type_of<Plain>(), 1, std::is_const_v<T>};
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

/// An offset in the fastest dimension makes vectorised code several percent slower, so the kernels that need
/// none are compiled without.
template <bool in_fastest, int count>
sycl::id<count> shifted(sycl::id<count> id, const sycl::id<count>& offset) {
    for (int dimension = 0; dimension < (in_fastest ? count : count - 1); ++dimension)
        id[dimension] += offset[dimension];
    return id;
}

template <class Result, class Lambda, class WorkItem, class... T>
std::tuple<T*...> pointers_of(Result (Lambda::*)(WorkItem, T*...) const);

template <class WorkItem, class Lambda, class... Arguments>
class SyclKernel {
    static_assert(
        requires { pointers_of(&Lambda::operator()); },
        "the lambda takes a work-item and then pointers, all with their types written out");
    using Pointers = decltype(pointers_of(&Lambda::operator()));
    static_assert(std::tuple_size_v<Pointers> == sizeof...(Arguments),
                  "the lambda takes one pointer for each buffer");
    static_assert(std::is_trivially_copyable_v<Lambda>,
                  "the lambda may capture only plain values, and no buffer");

    template <std::size_t index>
    using Pointee = std::remove_pointer_t<std::tuple_element_t<index, Pointers>>;

    static constexpr int count = WorkItem::dimensions;
    static constexpr bool has_groups = std::is_same_v<WorkItem, NdItem<count>>;

public:
    /// Without a footprint, a work-item may touch any element.
    template <std::size_t index, class T>
    static Declared declare(const Buffer<T>& buffer) {
        if constexpr (std::is_const_v<Pointee<index>>) {
            return reads(buffer, all());
        } else {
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
        return {name, typeid(SyclKernel).name(), pointees, start};
    }

private:
    using Indices = std::index_sequence_for<Arguments...>;

    static Backend::Started start(Backend& backend, const Backend::Order& order,
                                  const BackendKernel::Piece& piece) {
        return static_cast<SyclBackend&>(backend).submit(order, [&](sycl::handler& handler) {
            piece.chunk.begin[0] == 0 ? run<false>(handler, piece, Indices())
                                      : run<true>(handler, piece, Indices());
        });
    }

    template <bool in_fastest, std::size_t... index>
    static void run(sycl::handler& handler, const BackendKernel::Piece& piece,
                    std::index_sequence<index...>) {
        std::array<std::byte, sizeof(Lambda)> bytes{};
        std::copy_n(piece.function, bytes.size(), bytes.begin());
        const auto call = [lambda = std::bit_cast<Lambda>(bytes),
                           ... handles = handle_of<Pointee<index>, Arguments>(handler, piece.windows[index]),
                           ... biases = piece.windows[index].bias](const WorkItem& item) {
            // Indexing an array in the lambda would otherwise keep all that is captured here out of
            // registers.
            Lambda own = lambda;
            own(item, pointer_from<Pointee<index>>(handles, biases)...);
        };

        const sycl::range<count> whole = in_sycl<count>(piece.global);
        const sycl::range<count> before = in_sycl<count>(piece.chunk.begin);
        const sycl::range<count> size = in_sycl<count>(piece.chunk.end) - before;
        const sycl::id<count> first = before;
        if constexpr (has_groups) {
            const sycl::range<count> local = in_sycl<count>(piece.local);
            const sycl::id<count> first_group = before / local;
            handler.parallel_for(
                sycl::nd_range<count>(size, local), [=, groups = whole / local](sycl::nd_item<count> item) {
                    call({item,
                          {shifted<in_fastest>(item.get_global_id(), first), whole},
                          {shifted<in_fastest>(item.get_group().get_group_id(), first_group), groups}});
                });
        } else {
            handler.parallel_for(size, [=](sycl::id<count> id) {
                call({shifted<in_fastest>(id, first), whole});
            });
        }
    }
};

}  // namespace chorus::detail
