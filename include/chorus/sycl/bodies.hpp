/// The function objects that SYCL runs. Each turns a chunk's work-items into those of the whole launch.
#pragma once

#include <chorus/sycl/items.hpp>

namespace chorus::detail {

/// An offset in the fastest dimension makes vectorised code several percent slower, so the kernels that need
/// none are compiled without.
template <bool in_fastest, int count>
sycl::id<count> shifted(sycl::id<count> id, const sycl::id<count>& offset) {
    for (int dimension = 0; dimension < (in_fastest ? count : count - 1); ++dimension)
        id[dimension] += offset[dimension];
    return id;
}

template <class Call, bool in_fastest, int count>
struct ItemBody {
    Call call;
    sycl::id<count> first;
    sycl::range<count> whole;

    void operator()(sycl::id<count> id) const { call({shifted<in_fastest>(id, first), whole}); }
};

template <class Call, bool in_fastest, int count>
struct GroupBody {
    Call call;
    sycl::id<count> first;
    sycl::range<count> whole;
    sycl::id<count> first_group;
    sycl::range<count> groups;

    void operator()(sycl::nd_item<count> item) const {
        call({item,
              {shifted<in_fastest>(item.get_global_id(), first), whole},
              {shifted<in_fastest>(item.get_group().get_group_id(), first_group), groups}});
    }
};

template <class Body, int count, std::size_t lanes>
struct SubGroupBody {
    Body body;

    [[sycl::reqd_sub_group_size(lanes)]] void operator()(sycl::nd_item<count> item) const { body(item); }
};

}  // namespace chorus::detail
