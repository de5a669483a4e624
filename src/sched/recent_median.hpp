/// The median of the last few timings, which ignores outliers such as a compilation or a descheduled thread.
/// Outliers only ever add time, so of two middle values the lower counts.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

namespace chorus {

class RecentMedian {
public:
    void add(double value) {
        values_[added_++ % values_.size()] = value;
        auto sorted = values_;
        const auto middle = static_cast<std::ptrdiff_t>((count() - 1) / 2);
        std::nth_element(sorted.begin(), sorted.begin() + middle,
                         sorted.begin() + static_cast<std::ptrdiff_t>(count()));
        typical_ = sorted[static_cast<std::size_t>(middle)];
    }

    std::size_t count() const { return std::min(added_, values_.size()); }
    bool full() const { return added_ >= values_.size(); }
    bool empty() const { return added_ == 0; }
    double typical() const { return typical_; }

private:
    std::array<double, 5> values_{};
    std::size_t added_ = 0;
    double typical_ = 0;
};

}  // namespace chorus
