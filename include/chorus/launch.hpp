#pragma once

#include <chorus/error.hpp>
#include <chorus/export.hpp>

#include <array>
#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace chorus {

namespace detail {
struct LaunchState;
}

/// The work-items of a launch, in one to three dimensions: `n`, `{w, h}` or `Range(w, h).local(16, 16)`.
class Range {
public:
    using Sizes = std::array<std::uint64_t, 3>;

    template <std::integral... Size>
        requires(sizeof...(Size) >= 1 && sizeof...(Size) <= 3)
    Range(Size... sizes) : dimensions_(sizeof...(Size)), global_(padded(1, sizes...)) {}

    /// The work-group size. Without it Chorus chooses one. Where it does not divide the range, the last
    /// group is smaller, as in OpenCL 2.0.
    template <std::integral... Size>
    [[nodiscard]] Range local(Size... sizes) const {
        if ((std::cmp_equal(sizes, 0) || ...)) throw Error("a local size cannot be zero");
        return with(&Range::local_, 1, sizes...);
    }

    /// The global id of the first work-item.
    template <std::integral... Size>
    [[nodiscard]] Range offset(Size... ids) const {
        return with(&Range::offset_, 0, ids...);
    }

    unsigned dimensions() const { return dimensions_; }
    const Sizes& global_size() const { return global_; }
    const Sizes& local_size() const { return local_; }  ///< Zeros where Chorus chooses.
    const Sizes& global_offset() const { return offset_; }

private:
    template <std::integral... Size>
    static Sizes padded(std::uint64_t rest, Size... sizes) {
        if ((std::cmp_less(sizes, 0) || ...)) throw Error("a range cannot have a negative size or offset");
        Sizes result{static_cast<std::uint64_t>(sizes)...};
        for (std::size_t d = sizeof...(Size); d < result.size(); ++d) result[d] = rest;
        return result;
    }

    template <std::integral... Size>
    Range with(Sizes Range::*field, std::uint64_t rest, Size... sizes) const {
        if (sizeof...(Size) != dimensions_) {
            throw Error("a local size or offset needs one number for each of the range's dimensions");
        }
        Range result = *this;
        result.*field = padded(rest, sizes...);
        return result;
    }

    unsigned dimensions_;
    Sizes global_;
    Sizes local_{};
    Sizes offset_{};
};

/// What one device did, for one launch or since the runtime began.
struct DeviceWork {
    std::uint64_t work_items = 0;
    std::uint64_t bytes_in = 0;
    std::uint64_t bytes_out = 0;
    double busy_seconds = 0;  ///< Time in kernels.
};

struct LaunchReport {
    double seconds = 0;  ///< From the first chunk handed out to the last one finished.
    double balance = 1;  ///< The earliest finish over the latest, among the devices that took part.
    std::vector<DeviceWork> devices;  ///< In the order of Runtime::devices().
    std::vector<std::string> notes;   ///< Why the launch stayed whole, and why any device was left out.
};

/// A launch under way. Dropping the handle does not stop it, and reading a buffer needs no `wait`.
class CHORUS_API Launch {
public:
    // Moving copies, so that no handle is ever empty.
    Launch(const Launch&) = default;
    Launch& operator=(const Launch&) = default;

    /// Waits for this launch alone. Throws if it failed.
    LaunchReport wait() const;  // NOLINT(modernize-use-nodiscard): most callers only want to wait

private:
    friend class Kernel;
    explicit Launch(std::shared_ptr<detail::LaunchState> state) : state_(std::move(state)) {}

    std::shared_ptr<detail::LaunchState> state_;
};

}  // namespace chorus
