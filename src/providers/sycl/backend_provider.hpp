/// The provider of SYCL queues. Chorus is not built with a SYCL compiler, so <chorus/sycl.hpp> wraps each
/// queue in a `Backend` inside the user's program, and passes the backends to the library.
#pragma once

#include "providers/provider.hpp"

namespace chorus {

class BackendProvider final : public Provider {
public:
    explicit BackendProvider(std::vector<std::shared_ptr<detail::Backend>> backends)
        : backends_(std::move(backends)) {}

    /// The user has chosen the queues, so `--devices` and `--clone` do not apply.
    std::vector<PhysicalDevice> enumerate(const Options& options, const Filter& keeps,
                                          const Log& log) const override;

private:
    std::vector<std::shared_ptr<detail::Backend>> backends_;
};

}  // namespace chorus
