/// Decides which windows each memory holds, and evicts the least recently used to make room.
#pragma once

#include "memory/block_table.hpp"
#include "memory/directory.hpp"
#include "memory/mover.hpp"

#include <deque>
#include <span>

namespace chorus {

/// Windows start at multiples of this, so a pointer less its base offset is aligned as the buffer's would be.
inline constexpr Bytes window_alignment = 128;

/// The smallest window that holds `range`.
inline ByteRange window_around(ByteRange range) {
    return {round_down(range.begin, window_alignment), range.end};
}

class Residency {
public:
    /// One buffer of a chunk.
    struct Request {
        BufferId id;
        ByteRange needed;  ///< Must lie in one window.
        ByteRange wished;  ///< What a new window covers if there is room.
        bool zero_copy;
        Window* window = nullptr;  ///< The answer. Null where nothing is needed.
    };

    Residency(const Topology& topology, std::deque<Directory>& buffers, std::deque<BlockTable>& blocks,
              Mover& mover)
        : topology_(topology), buffers_(buffers), blocks_(blocks), mover_(mover) {}

    /// Gives every request a window at once. What they need must fit the memory together.
    void provide(MemoryId memory, std::span<Request> requests);

private:
    Window* find(MemoryId memory, const Request& request);
    Window& add_view(MemoryId memory, const Request& request);
    Window& add_window(MemoryId memory, const Request& request, Bytes slack);
    void absorb_smaller_windows(BufferId id, Window& window);
    void evict(BufferId id, Window& window);

    const Topology& topology_;
    std::deque<Directory>& buffers_;
    std::deque<BlockTable>& blocks_;
    Mover& mover_;
};

}  // namespace chorus
