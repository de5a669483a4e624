/// What a lambda is told of its work-item. SYCL's own items would speak of one device's chunk, and cannot be
/// made.
#pragma once

#include <sycl/sycl.hpp>

#include <cstddef>

namespace chorus {

/// Like `sycl::item`, for the whole launch.
template <int count>
class Item {
public:
    static constexpr int dimensions = count;

    Item(sycl::id<count> id, sycl::range<count> range) : id_(id), range_(range) {}

    sycl::id<count> get_id() const { return id_; }
    std::size_t get_id(int dimension) const { return id_[dimension]; }
    std::size_t operator[](int dimension) const { return id_[dimension]; }
    sycl::range<count> get_range() const { return range_; }
    std::size_t get_range(int dimension) const { return range_[dimension]; }

    std::size_t get_linear_id() const {
        std::size_t linear = id_[0];
        for (int dimension = 1; dimension < count; ++dimension)
            linear = linear * range_[dimension] + id_[dimension];
        return linear;
    }

    operator sycl::id<count>() const { return id_; }
    operator std::size_t() const
        requires(count == 1)
    {
        return id_[0];
    }

private:
    sycl::id<count> id_;
    sycl::range<count> range_;
};

/// Like `sycl::nd_item`, for the whole launch. `lanes` is the size of the sub-groups, if the lambda needs
/// any: attributes on the lambda do not reach the kernel, and all devices must agree.
template <int count, std::size_t lanes = 0>
class NdItem {
public:
    static constexpr int dimensions = count;
    static constexpr std::size_t sub_group_size = lanes;

    NdItem(const sycl::nd_item<count>& in_piece, const Item<count>& item, const Item<count>& group)
        : in_piece_(in_piece), item_(item), group_(group) {}

    sycl::id<count> get_global_id() const { return item_.get_id(); }
    std::size_t get_global_id(int dimension) const { return item_[dimension]; }
    std::size_t get_global_linear_id() const { return item_.get_linear_id(); }
    sycl::range<count> get_global_range() const { return item_.get_range(); }
    std::size_t get_global_range(int dimension) const { return item_.get_range(dimension); }

    std::size_t get_group(int dimension) const { return group_[dimension]; }
    std::size_t get_group_linear_id() const { return group_.get_linear_id(); }
    sycl::range<count> get_group_range() const { return group_.get_range(); }
    std::size_t get_group_range(int dimension) const { return group_.get_range(dimension); }

    sycl::id<count> get_local_id() const { return in_piece_.get_local_id(); }
    std::size_t get_local_id(int dimension) const { return in_piece_.get_local_id(dimension); }
    std::size_t get_local_linear_id() const { return in_piece_.get_local_linear_id(); }
    sycl::range<count> get_local_range() const { return in_piece_.get_local_range(); }
    std::size_t get_local_range(int dimension) const { return in_piece_.get_local_range(dimension); }

    /// For barriers and group algorithms. Do not ask it for its id or the number of groups: those are the
    /// chunk's.
    sycl::group<count> local_group() const { return in_piece_.get_group(); }
    sycl::sub_group get_sub_group() const {
        static_assert(lanes > 0, "state the size of the sub-groups, as in chorus::NdItem<1, 32>");
        return in_piece_.get_sub_group();
    }

private:
    sycl::nd_item<count> in_piece_;
    Item<count> item_;
    Item<count> group_;
};

}  // namespace chorus
