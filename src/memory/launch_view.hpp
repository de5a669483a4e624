/// A launch, as far as memory is concerned.
#pragma once

#include "analysis/launch_footprint.hpp"
#include "core/ids.hpp"
#include "core/shadow_size.hpp"

#include <span>

namespace chorus {

/// What a launch asks of a device's memory that its footprint does not show. Either list may be short.
struct Storage {
    SmallVector<ShadowSize> images;  ///< By slot: of all images that lie in the buffer.
    SmallVector<bool> is_on_host;    ///< By slot: no device has room for the buffer, so it is used in place.
    Bytes widest_span = UINT64_MAX;  ///< The most of one buffer that a kernel call may span.

    bool operator==(const Storage&) const = default;
};

struct LaunchView {
    const LaunchFootprint* footprint = nullptr;
    std::span<const BufferId> buffers;  ///< By slot.
    Bytes alignment = 1;                ///< What the kernel assumes of its buffers.
    bool from_buffer_start = false;     ///< The original kernel runs, so windows must start where buffers do.
    bool has_one_build = false;  ///< Only one device has a build of the kernel, so no other can take part.
    const Storage* storage = nullptr;
    bool is_deterministic = false;  ///< Devices of one class would all write the same bits.
    double merged_part = 1;         ///< The fraction of a private copy that is expected to cross a link.

    ShadowSize images(Slot slot) const {
        return storage != nullptr && slot < storage->images.size() ? storage->images[slot] : ShadowSize();
    }
    bool is_on_host(Slot slot) const {
        return storage != nullptr && slot < storage->is_on_host.size() && storage->is_on_host[slot];
    }
};

}  // namespace chorus
