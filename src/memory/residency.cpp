#include "memory/residency.hpp"

#include <algorithm>
#include <bit>

namespace chorus {

void Residency::provide(DeviceIndex device, std::span<Request> requests) {
    BlockTable& blocks = blocks_[device];
    blocks.begin_chunk();

    // What is left when every request has its bare need. No block may exceed its need by more than remains
    // of that, or the last request could find the device full of blocks that this very chunk is using.
    Bytes slack = devices_[device].memory;
    for (const Request& request : requests) {
        if (!request.zero_copy) slack -= window_around(request.needed).size();
    }
    const auto excess = [&](const Request& request) {
        return request.zero_copy ? 0
                                 : blocks[request.window->block].size - window_around(request.needed).size();
    };
    const auto hold = [&](const Request& request) {
        blocks.use(request.window->block);
        slack -= excess(request);
    };

    for (Request& request : requests) {
        if (request.needed.empty()) continue;
        request.window = find(device, request);
        if (request.window != nullptr && excess(request) > slack) request.window = nullptr;
        if (request.window != nullptr) hold(request);
    }
    for (Request& request : requests) {
        if (request.needed.empty() || request.window != nullptr) continue;
        request.window = request.zero_copy ? &add_view(device, request) : &add_window(device, request, slack);
        hold(request);
    }
}

Window* Residency::find(DeviceIndex device, const Request& request) {
    Window* best = nullptr;
    for (Window& window : buffers_[request.id].windows) {
        if (window.device != device || window.view != request.zero_copy) continue;
        if (window.range.contains(request.needed) &&
            (best == nullptr || window.current.contains(request.needed))) {
            best = &window;
        }
    }
    return best;
}

Window& Residency::add_view(DeviceIndex device, const Request& request) {
    Directory& buffer = buffers_[request.id];
    const Bytes largest = devices_[device].largest_block;
    const Bytes begin = buffer.size <= largest ? 0 : window_around(request.needed).begin;
    const ByteRange range{begin, std::min(buffer.size, saturating_add(begin, largest))};

    // Only a buffer beyond the largest allocation gets several views, and its chunks may want ever new ones.
    constexpr int most_views = 8;
    const auto is_view = [&](const Window& window) { return window.view && window.device == device; };
    if (std::count_if(buffer.windows.begin(), buffer.windows.end(), is_view) == most_views) {
        const auto oldest = std::find_if(buffer.windows.begin(), buffer.windows.end(), is_view);
        blocks_[device].release(oldest->block);
        buffer.windows.erase(oldest);
    }
    return buffer.windows.emplace_back(
        Window{device, blocks_[device].add_view(request.id, range), range, {}, true});
}

Window& Residency::add_window(DeviceIndex device, const Request& request, Bytes slack) {
    BlockTable& blocks = blocks_[device];
    const ByteRange bare = window_around(request.needed);
    const Bytes most = std::min(bare.size() + slack, devices_[device].largest_block);
    const ByteRange wished = window_around(request.wished.hull(request.needed));
    const ByteRange range = wished.size() <= most ? wished : bare;

    // What fits a device's constant memory must not be put in a block that does not.
    const Bytes roomiest =
        std::min(most, range.size() <= 64 * kibibyte ? std::bit_ceil(range.size()) : 2 * range.size());
    for (;;) {
        if (const auto block = blocks.acquire(request.id, range.size(), roomiest)) {
            Window& window = buffers_[request.id].windows.emplace_back(Window{device, *block, range});
            absorb_smaller_windows(request.id, window);
            return window;
        }
        const BlockId oldest = blocks.least_recently_used().value();
        const BufferId owner = blocks[oldest].owner.value();
        std::list<Window>& windows = buffers_[owner].windows;
        evict(owner, *std::find_if(windows.begin(), windows.end(), [&](const Window& window) {
                  return window.device == device && window.block == oldest;
              }));
    }
}

void Residency::absorb_smaller_windows(BufferId id, Window& window) {
    Directory& buffer = buffers_[id];
    for (auto next = buffer.windows.begin(); next != buffer.windows.end();) {
        Window& other = *next++;
        if (other.device != window.device || other.view || blocks_[other.device].in_use(other.block))
            continue;
        if (!window.range.contains(other.range)) continue;
        mover_.to_window({id, buffer, &window}, other.current);
        evict(id, other);
    }
}

void Residency::evict(BufferId id, Window& window) {
    Directory& buffer = buffers_[id];
    mover_.to_host(id, buffer, buffer.held_only_by(window));
    blocks_[window.device].make_spare(window.block);
    buffer.windows.remove_if([&](const Window& other) { return &other == &window; });
}

}  // namespace chorus
