#include "memory/residency.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "core/tuning.hpp"

#include <bit>

namespace chorus {

namespace {

/// The pages that a sparse window lacks for a request that it is otherwise fit for.
ByteSet missing_pages(const Window& window, const Coverage& needed) {
    return window.is_sparse() && needed.is_sparse() ? needed.pages - window.pages : ByteSet();
}

ByteSet from_start_of(const Window& window, const ByteSet& bytes) {
    ByteSet moved;
    for (const ByteRange range : bytes)
        moved.add({range.begin - window.range.begin, range.end - window.range.begin});
    return moved;
}

struct MissingShadows {
    Bytes size;
    bool are_cropped;
};

/// The driver knows only the block, which may be longer than its window.
MissingShadows missing_shadows(const BlockTable::Block& block, const Residency::Request& request) {
    const Bytes window = std::max(block.size, request.window->range.size());
    const bool are_cropped = request.shadows.is_cropped(window);
    return {saturating_subtract(request.shadows.for_window(window),
                                are_cropped ? block.cropped_shadows : block.whole_shadows),
            are_cropped};
}

}  // namespace

void Residency::provide(MemoryId memory, std::span<Request> requests) {
    BlockTable& blocks = blocks_[memory];
    blocks.begin_chunk();

    // The slack is the capacity left when every request has its bare need. No block may exceed its need by
    // more than the remaining slack, or the last request could find the memory full of this chunk's blocks.
    Bytes needed = 0;
    for (const Request& request : requests) needed += request.least_memory();
    const Bytes capacity = topology_.memory(memory).capacity;
    if (needed > capacity)
        fail("a chunk needs {} at once, but its device may use {}", format_bytes(needed),
             format_bytes(capacity));
    Bytes slack = capacity - needed;
    const auto excess = [&](const Request& request) -> Bytes {
        if (request.zero_copy) return 0;
        const BlockTable::Block& block = blocks[request.window->block];
        return block.held() + missing_pages(*request.window, request.needed).size() +
               missing_shadows(block, request).size - request.least_memory();
    };
    const auto hold = [&](const Request& request) {
        blocks.use(request.window->block);
        blocks[request.window->block].is_transient &= request.is_transient;
        slack -= excess(request);
    };

    for (Request& request : requests) {
        if (request.needed.range.empty()) continue;
        request.window = find(memory, request);
        if (request.window != nullptr && excess(request) > slack) request.window = nullptr;
        if (request.window != nullptr) hold(request);
    }
    for (Request& request : requests) {
        if (request.needed.range.empty()) continue;
        if (request.window == nullptr) {
            request.window =
                request.zero_copy ? &add_view(memory, request) : &add_window(memory, request, slack);
            hold(request);
        }
        Window& window = *request.window;
        if (const ByteSet missing = missing_pages(window, request.needed); !missing.empty())
            add_pages(window, request.id, missing);
        if (const auto [more, are_cropped] = missing_shadows(blocks[window.block], request); more > 0) {
            make_room(memory, more);
            blocks.add_shadows(window.block, more, are_cropped);
        }
    }
}

bool Residency::find_whole_windows(MemoryId memory, std::span<const BufferId> buffers,
                                   std::vector<Request>& requests) {
    SmallVector<Window*, 32> found;
    for (const BufferId id : buffers) {
        Directory& buffer = buffers_[id];
        const auto window = std::ranges::find(buffer.windows, memory, &Window::memory);
        if (std::ranges::count(buffer.windows, memory, &Window::memory) != 1 || window->view ||
            window->is_sparse() || window->range != ByteRange{0, buffer.size})
            return false;
        found.push_back(&*window);
    }
    BlockTable& blocks = blocks_[memory];
    blocks.begin_chunk();
    for (std::size_t index = 0; index < found.size(); ++index) {
        blocks.use(found[index]->block);
        blocks[found[index]->block].is_transient = false;
        Request& request = requests.emplace_back();
        request.id = buffers[index];
        request.window = found[index];
    }
    return true;
}

/// Kernels of one loop have different halos, so a sparse window that has most of the pages gains the rest.
Window* Residency::find(MemoryId memory, const Request& request) {
    const Coverage& needed = request.needed;
    Window* best = nullptr;
    Window* growing = nullptr;
    for (Window& window : buffers_[request.id].windows) {
        if (window.memory != memory || window.view != request.zero_copy ||
            !window.range.contains(needed.range))
            continue;
        if (window.contains(needed)) {
            if (best == nullptr || window.current.contains(needed.range)) best = &window;
        } else if (needed.is_sparse() && !request.is_transient &&
                   2 * missing_pages(window, needed).size() <= needed.size()) {
            growing = &window;
        }
    }
    return best != nullptr ? best : growing;
}

Window& Residency::add_view(MemoryId memory, const Request& request) {
    Directory& buffer = buffers_[request.id];
    const MemoryTraits& traits = topology_.memory(memory);
    const Bytes largest = traits.reaches_host ? UINT64_MAX : traits.largest_block;
    const Bytes begin = buffer.size <= largest ? 0 : window_around(request.needed.range).begin;
    const ByteRange range{begin, std::min(buffer.size, saturating_add(begin, largest))};

    const auto is_view = [&](const Window& window) { return window.view && window.memory == memory; };
    if (std::count_if(buffer.windows.begin(), buffer.windows.end(), is_view) == tuning::most_views) {
        const auto oldest = std::find_if(buffer.windows.begin(), buffer.windows.end(), is_view);
        const BlockId block = oldest->block;
        buffer.windows.erase(oldest);
        blocks_[memory].release(block);
    }
    return buffer.windows.emplace_back(
        Window{{range}, memory, blocks_[memory].add_view(request.id, range), {}, true, mover_.task()});
}

Window& Residency::add_window(MemoryId memory, const Request& request, Bytes slack) {
    const Bytes largest = topology_.memory(memory).largest_block;
    const Bytes most = request.needed.size() + request.shadows.growth_within(request.needed.size(), slack);
    Coverage wished = request.wished;
    wished.range = wished.range.hull(request.needed.range);
    // Two windows that differ only at their ends would hand the same bytes back and forth.
    const Bytes widest = wished.range.size() + wished.range.size() / tuning::window_margin_divisor;
    for (const Window& other : buffers_[request.id].windows) {
        if (other.memory == memory && !other.view && !other.is_sparse() && !wished.is_sparse() &&
            !request.is_transient && other.range.overlaps(wished.range) &&
            wished.range.hull(other.range).size() <= std::min(widest, most))
            wished.range = wished.range.hull(other.range);
    }
    const bool may_be_wished = wished.contains(request.needed) && wished.size() <= most &&
                               window_around(wished.range).size() <= largest;
    const Coverage& coverage = may_be_wished ? wished : request.needed;
    Window& window = coverage.is_sparse() ? add_sparse_window(memory, request, coverage)
                                          : add_dense_window(memory, request, window_around(coverage.range),
                                                             std::min(most, largest));
    blocks_[memory][window.block].is_transient = request.is_transient;
    absorb_smaller_windows(request.id, window);
    return window;
}

Window& Residency::add_dense_window(MemoryId memory, const Request& request, ByteRange range, Bytes most) {
    BlockTable& blocks = blocks_[memory];
    // What fits a device's constant memory must not be put in a block that does not.
    const bool is_small = range.size() <= 64 * kibibyte;
    // Freeing a block stalls a card, so the short last chunk of a stream takes a block like the others'.
    const Bytes size = request.is_transient && !is_small
                           ? std::max(range.size(), std::min(most, blocks.largest_transient(request.id)))
                           : range.size();
    Bytes roomiest = std::min(most, is_small ? std::bit_ceil(size) : tuning::roomiest_spare * size);
    std::optional<BlockId> block;
    while (!(block = blocks.take_spare(request.id, range.size(), roomiest,
                                       request.shadows.for_window(range.size()))) &&
           !blocks.make_room(size)) {
        evict_one(memory);
        // In a full memory, a lasting window must not waste room that another one needs.
        if (!request.is_transient) roomiest = std::min(roomiest, size + size / tuning::window_margin_divisor);
    }
    if (!block) block = blocks.allocate(request.id, size);
    return buffers_[request.id].windows.emplace_back(
        Window{{range}, memory, *block, {}, false, mover_.task()});
}

/// Addresses cost nothing, so the window reserves all of its buffer if the driver allows that.
Window& Residency::add_sparse_window(MemoryId memory, const Request& request, const Coverage& coverage) {
    const MemoryTraits& traits = topology_.memory(memory);
    Directory& buffer = buffers_[request.id];
    ByteRange range{0, round_up(buffer.size, traits.page)};
    if (range.size() > traits.largest_block) range = ByteSet(coverage.range).pages(traits.page).hull();
    make_room(memory, coverage.size());
    Window window{{range, coverage.pages}, memory, no_block, {}, false, mover_.task()};
    window.block = blocks_[memory].add_pages(request.id, std::nullopt, range.size(),
                                             from_start_of(window, window.pages));
    return buffer.windows.emplace_back(std::move(window));
}

void Residency::add_pages(Window& window, BufferId id, const ByteSet& pages) {
    make_room(window.memory, pages.size());
    window.changed_by = std::max(window.changed_by, mover_.task());
    window.pages.add(pages);
    blocks_[window.memory].add_pages(id, window.block, window.range.size(), from_start_of(window, pages));
}

void Residency::make_room(MemoryId memory, Bytes size) {
    while (!blocks_[memory].make_room(size)) evict_one(memory);
}

void Residency::evict_one(MemoryId memory) {
    const BlockId victim = blocks_[memory].victim();
    const BufferId owner = blocks_[memory][victim].owner.value();
    evict(owner, *std::ranges::find_if(buffers_[owner].windows, [&](const Window& window) {
              return window.memory == memory && window.block == victim;
          }));
}

void Residency::absorb_smaller_windows(BufferId id, Window& window) {
    Directory& buffer = buffers_[id];
    for (auto next = buffer.windows.begin(); next != buffer.windows.end();) {
        Window& other = *next++;
        if (other.memory != window.memory || other.view || blocks_[other.memory].in_use(other.block))
            continue;
        if (!window.contains(other)) continue;
        mover_.to_window({id, buffer, &window}, other.current);
        evict(id, other);
    }
}

void Residency::evict(BufferId id, Window& window) {
    Directory& buffer = buffers_[id];
    window.changed_by = UINT64_MAX;
    mover_.to_host(id, buffer, buffer.held_only_by(window));
    blocks_[window.memory].make_spare(window.block);
    buffer.windows.remove_if([&](const Window& other) { return &other == &window; });
}

}  // namespace chorus
