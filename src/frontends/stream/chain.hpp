#pragma once

#include "engine/launch_request.hpp"

#include <chorus/stream.hpp>

#include <functional>
#include <optional>
#include <vector>

namespace chorus::detail {

/// What a stream does to each frame, as plain data.
struct Chain {
    /// Each frame has one of these.
    struct Buffer {
        Role role;
        Bytes size;
        Bytes element = 1;
        std::optional<std::size_t> counter{};  ///< The buffer whose first element says how many are in use.
        bool remembered = false;               ///< The next frame reads it.
    };

    /// One of a frame's buffers, or of the frame before it.
    struct Reference {
        std::size_t buffer;
        bool previous = false;
    };

    struct Launch {
        LaunchRequest request;
        SmallVector<std::pair<Slot, Reference>> substitutes{};  ///< For the request's buffers.
        std::vector<std::shared_ptr<const LaunchSpec>>
            alone{};  ///< By device, if not empty: for it to run all.
        /// If there is one, it runs a launch that may be split, and returns when that has finished.
        std::function<void(const LaunchRequest&)> run_checked{};
    };

    /// Kernels, then the way back to the host, then a stop there.
    struct Segment {
        std::vector<Launch> launches{};
        std::vector<std::size_t> wanted{};  ///< The buffers to bring back.
        Stream::Stage stage{};              ///< The last segment ends in the sink instead.
    };

    std::vector<Buffer> buffers;
    std::vector<Segment> segments = std::vector<Segment>(1);
    std::vector<DeviceId> eligible;  ///< They can run every launch.

    bool is_repeatable = true;  ///< No launch writes an input, or has effects beyond its buffers.

    /// Throws if the user's buffer is not one of the stream's.
    std::function<Reference(const RawBuffer&)> identify;
};

}  // namespace chorus::detail
