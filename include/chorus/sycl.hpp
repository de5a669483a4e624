/// SYCL 2020 lambdas on several queues at once. docs/sycl.md describes it.
#pragma once

#include <chorus/chorus.hpp>
#include <chorus/sycl/items.hpp>
#include <chorus/sycl/kernel.hpp>

#include <tuple>

namespace chorus {

/// The devices of some queues, working as one. Buffers, `wait`, `work` and the options are those of any
/// Runtime.
class SyclRuntime : public detail::BackendRuntime {
public:
    /// Chorus makes queues of its own on the same contexts and devices.
    explicit SyclRuntime(const std::vector<sycl::queue>& queues,
                         const Options& options = Options::from_environment())
        : BackendRuntime(detail::SyclBackend::of(queues), options) {}

    /// The arguments are buffers with their footprints, and last a lambda. That takes an Item, a `sycl::id`
    /// or an index, and a pointer for each buffer. `name` is for errors, traces and timings.
    template <int dimensions, class... Arguments>
    Launch parallel_for(std::string_view name, sycl::range<dimensions> range,
                        const Arguments&... arguments) const {
        return start<dimensions, false>(name, detail::range_of(range), std::tie(arguments...),
                                        std::make_index_sequence<sizeof...(Arguments) - 1>());
    }

    template <class... Arguments>
    Launch parallel_for(std::string_view name, std::size_t count, const Arguments&... arguments) const {
        return parallel_for(name, sycl::range<1>(count), arguments...);
    }

    /// The lambda takes an NdItem, and also a pointer for each `chorus::local<T>(count)`.
    template <int dimensions, class... Arguments>
    Launch parallel_for(std::string_view name, sycl::nd_range<dimensions> range,
                        const Arguments&... arguments) const {
        return start<dimensions, true>(name, detail::range_of(range, name), std::tie(arguments...),
                                       std::make_index_sequence<sizeof...(Arguments) - 1>());
    }

    /// As `chorus::reduce`. `combine` must be associative, but need not commute.
    template <class T, class Combine>
    std::remove_const_t<T> reduce(const Buffer<T>& buffer, const std::remove_const_t<T>& identity,
                                  Combine combine) const {
        using Value = std::remove_const_t<T>;
        const detail::RawBuffer result =
            detail::reduce_by_levels(detail::Inside::raw(buffer), 1, [&](const detail::Level& level) {
                parallel_for("reduce", sycl::range<1>(level.results), level.in, level.out,
                             [=, rows = level.rows, fan_in = level.fan_in](std::size_t index, const Value* in,
                                                                           Value* out) {
                                 Value total = identity;
                                 for (std::size_t row = index * fan_in;
                                      row < rows && row < (index + 1) * fan_in; ++row)
                                     total = combine(total, in[row]);
                                 out[index] = total;
                             });
            });
        return *reinterpret_cast<const Value*>(result.access(detail::RawBuffer::Access::read, 0, 1).data());
    }

    template <class T>
    std::remove_const_t<T> reduce(const Buffer<T>& buffer, Op op) const {
        using Value = std::remove_const_t<T>;
        using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, Value>;
        return reduce(buffer, detail::standard_operator<Value>(op).identity, [op](Value a, Value b) {
            if (op == Op::sum) return static_cast<Value>(static_cast<Wrapping>(a) + static_cast<Wrapping>(b));
            return (op == Op::min ? b < a : b > a) ? b : a;
        });
    }

private:
    template <int dimensions, bool has_groups, class... Arguments, std::size_t... index>
    Launch start(std::string_view name, const Range& range, std::tuple<const Arguments&...> arguments,
                 std::index_sequence<index...>) const {
        const auto& lambda = std::get<sizeof...(index)>(arguments);
        using Code = detail::SyclKernel<dimensions, has_groups, std::decay_t<decltype(lambda)>,
                                        std::tuple_element_t<index, std::tuple<Arguments...>>...>;
        const std::tuple declared{Code::template declare<index>(std::get<index>(arguments))...};
        return launch(Code::described(name), range,
                      std::array{detail::argument(std::get<index>(declared))..., detail::argument(lambda)});
    }
};

}  // namespace chorus
