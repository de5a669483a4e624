/// Between SYCL's ranges, whose last dimension runs fastest, and Chorus's, whose first does.
#pragma once

#include <chorus/launch.hpp>

#include <sycl/sycl.hpp>

#include <string>
#include <string_view>

namespace chorus::detail {

template <int count>
Range range_of(const sycl::range<count>& range) {
    if constexpr (count == 1) return {range[0]};
    if constexpr (count == 2) return {range[1], range[0]};
    if constexpr (count == 3) return {range[2], range[1], range[0]};
}

template <int count>
Range range_of(const sycl::nd_range<count>& range, std::string_view kernel) {
    const auto refuse = [&](const std::string& why) {
        throw Error("cannot launch " + std::string(kernel) + ": " + why);
    };
    for (int dimension = 0; dimension < count; ++dimension) {
        const std::size_t global = range.get_global_range()[dimension];
        const std::size_t local = range.get_local_range()[dimension];
        if (local == 0 || global % local != 0)
            refuse("the local range " + std::to_string(local) + " must divide the global range " +
                   std::to_string(global));
    }
    if (range != sycl::nd_range<count>(range.get_global_range(), range.get_local_range()))
        refuse("an nd_range takes no offset. Add it in the lambda");
    const Range all = range_of(range.get_global_range());
    const auto [x, y, z] = range_of(range.get_local_range()).global_size();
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

}  // namespace chorus::detail
