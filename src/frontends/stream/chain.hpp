/// What a Stream does to each frame, as plain data: its buffers, launches and host stages.
#pragma once

#include "engine/launch_request.hpp"

#include <chorus/stream.hpp>

#include <functional>
#include <optional>
#include <vector>

namespace chorus::detail {

struct Chain {
    /// Every frame has its own instance of each buffer.
    struct Buffer {
        Role role;
        Bytes size;
        Bytes element = 1;
        std::optional<std::size_t> counter{};  ///< The buffer that holds the count of elements in use.
        bool remembered = false;               ///< The next frame reads it.
    };

    /// One of a frame's buffers, or of the frame before it.
    struct Reference {
        std::size_t buffer;
        bool previous = false;
    };

    struct Launch {
        LaunchRequest request;
        SmallVector<std::pair<Slot, Reference>> substitutes{};   ///< The slots that take a frame's buffers.
        std::vector<std::shared_ptr<const LaunchSpec>> alone{};  ///< By device, or empty: unsplit specs.
        /// If set, runs a launch that may be split as a checked launch, and blocks until it has finished.
        std::function<void(const LaunchRequest&)> run_checked{};
    };

    /// Launches, then downloads, then a stage on the host.
    struct Segment {
        std::vector<Launch> launches{};
        std::vector<std::size_t> wanted{};  ///< The buffers to download.
        Stream::Stage stage{};              ///< The last segment ends in the sink instead.
    };

    std::vector<Buffer> buffers;
    std::vector<Segment> segments = std::vector<Segment>(1);
    std::vector<DeviceId> eligible;  ///< The devices that can run every launch.

    bool is_repeatable = true;  ///< No launch writes an input, or has effects beyond its buffers.

    /// Throws if the user's buffer is not one of the stream's.
    std::function<Reference(const RawBuffer&)> identify;
};

}  // namespace chorus::detail
