/// The steps that the planner emits and the executor carries out. They are plain data, and form a graph.
#pragma once

#include "core/byte_set.hpp"
#include "core/shape.hpp"
#include "core/ticket.hpp"
#include "core/traits.hpp"

#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

namespace chorus {

class LaunchDetails;

using Pattern = std::shared_ptr<const std::vector<std::byte>>;

/// The pinned ring in host memory through which pageable data travels to and from a memory.
struct StagingRing {
    MemoryId served;
};

/// A range of a buffer's host memory that is pinned where it lies. It is in use only once it has succeeded.
struct Registration {
    std::shared_ptr<void> handle;
    std::atomic<bool> has_succeeded = false;
};

/// One end of a copy or a fill: a position in an allocation of a memory.
struct Location {
    MemoryId memory;
    std::variant<BufferId, StagingRing, BlockId> allocation;  ///< The first two are the host's.
    Bytes offset;
    Bytes pitch = 0;  ///< Between the starts of rows, where there are several.

    bool is_on_host() const { return memory == host_memory; }
    bool is_buffer() const { return std::holds_alternative<BufferId>(allocation); }
    bool is_staging() const { return std::holds_alternative<StagingRing>(allocation); }
    BlockId block() const { return std::get<BlockId>(allocation); }
};

/// Where a kernel finds one of its buffers.
struct Binding {
    BlockId block = no_block;
    Bytes base_offset = 0;  ///< The position in the buffer of the block's first byte.
    bool is_view = false;   ///< The block is the buffer's host memory.
};

namespace step {

/// With `pages`, the block is sparse: it has `size` addresses, and memory only behind those pages. Such a
/// block may exist already, and then gains the pages.
struct Allocate {
    BlockId block;
    Bytes size;
    std::optional<Location> view_of{};  ///< Host memory that the block is another name for.
    ByteSet pages{};
};

struct Release {
    BlockId block;
};

/// A copy between two devices' memories is carried out by the device that receives it.
struct Copy {
    Location from;
    Location to;
    Bytes size;  ///< Of all rows together.
    BufferId source;
    BufferId target;
    Box landing;  ///< The bytes' final place in the target buffer, even for a copy into a ring.
};

struct Fill {
    Location to;
    Bytes size;  ///< Of all rows together.
    Pattern pattern;
    BufferId target;
    std::uint64_t rows = 1;  ///< Only the host fills several rows at once.
};

struct Run {
    SliceRange slices;
    SmallVector<Binding> bindings;          ///< By slot.
    const LaunchDetails* helper = nullptr;  ///< A kernel of Chorus's own that runs in place of the task's.
    bool is_replica = false;                ///< It only writes bytes whose value is settled elsewhere.
};

/// Merges the devices' private copies into the buffer itself, on the host.
struct Merge {
    enum class Kind : std::uint8_t {
        copies,
        comparison,    ///< Only finds out whether the one source differs from the buffer.
        change_lists,  ///< The sources are lists of changes, and the last of them gets all of those together.
    };

    SmallVector<BufferId> sources;
    BufferId target;
    ByteRange range;
    std::size_t use;  ///< The index of the footprint's use that says how to merge.
    Kind kind = Kind::copies;
};

/// Pins the segment of a staging ring that starts here, unless it is pinned already.
struct Pin {
    Location segment;
};

/// Nothing but the buffer's removal waits for this, and its failure is no error.
struct Register {
    Location start;
    Bytes size;
    MemoryId served;
    std::shared_ptr<Registration> result;
};

struct Unregister {
    std::vector<std::shared_ptr<Registration>> registrations;
};

/// Gives the host's pages within these bytes back to the system.
struct Discard {
    BufferId buffer;
    ByteRange range;
};

/// Does nothing but wait.
struct Join {};

}  // namespace step

struct Step {
    static constexpr std::uint32_t no_chunk = UINT32_MAX;
    using Action = std::variant<step::Join, step::Allocate, step::Release, step::Copy, step::Fill, step::Run,
                                step::Merge, step::Pin, step::Register, step::Unregister, step::Discard>;

    Ticket ticket;
    DeviceId device = the_host;
    std::uint32_t chunk = no_chunk;  ///< The chunk of a launch that the step serves.
    Action action;
    Tickets after;  ///< Always earlier steps, so a plan cannot deadlock.
};

}  // namespace chorus
