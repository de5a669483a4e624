/// A plan is a graph of steps, and steps are plain data.
#pragma once

#include "core/box.hpp"
#include "core/shape.hpp"
#include "core/ticket.hpp"
#include "core/traits.hpp"

#include <cstddef>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

namespace chorus {

using BufferId = std::uint32_t;
using BlockId = std::uint32_t;  ///< An allocation, numbered per device.
using Pattern = std::shared_ptr<const std::vector<std::byte>>;

/// Stands for the host where a step names its device.
inline constexpr DeviceIndex the_host = UINT32_MAX;
inline constexpr BlockId no_block = UINT32_MAX;

struct Location {
    enum class Space : std::uint8_t {
        host,     ///< `id` is a buffer.
        staging,  ///< `id` is the device whose pinned ring this is.
        block,    ///< `id` is a block of the step's device.
    };

    Space space;
    std::uint32_t id;
    Bytes offset;
    Bytes pitch = 0;  ///< Between the starts of rows, where there are several.
};

/// Where a kernel finds one of its buffers.
struct Binding {
    BlockId block = no_block;
    Bytes base_offset = 0;  ///< The position in the buffer of the block's first byte.
    bool is_view = false;   ///< The block is the buffer's host memory.
};

namespace step {

struct Allocate {
    BlockId block;
    Bytes size;
    std::optional<Location> view_of;  ///< Host memory that the block is another name for.
};

struct Release {
    BlockId block;
};

struct Copy {
    Location from;
    Location to;
    Bytes size;  ///< Of all rows together.
    BufferId source;
    BufferId target;
    Box landing;  ///< In the target buffer, which a copy into a ring does not reach yet.
};

struct Fill {
    Location to;
    Bytes size;  ///< Of all rows together.
    Pattern pattern;
    BufferId target;
    std::uint64_t rows = 1;  ///< Only the host fills several.
};

struct Run {
    SliceRange slices;
    SmallVector<Binding> bindings;  ///< By slot.
};

/// Takes what devices did to their private copies into the buffer itself, on the host.
struct Merge {
    SmallVector<BufferId> sources;
    BufferId target;
    ByteRange range;
    std::size_t use;  ///< The use in the launch's footprint that says how.
};

/// Does nothing but wait.
struct Join {};

}  // namespace step

struct Step {
    static constexpr std::uint32_t no_chunk = UINT32_MAX;
    using Action = std::variant<step::Join, step::Allocate, step::Release, step::Copy, step::Fill, step::Run,
                                step::Merge>;

    Ticket ticket;
    DeviceIndex device = the_host;
    std::uint32_t chunk = no_chunk;  ///< Which chunk of a launch it serves.
    Action action;
    Tickets after;  ///< Always earlier steps, so a plan cannot deadlock.
};

}  // namespace chorus
