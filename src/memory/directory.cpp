#include "memory/directory.hpp"
#include "core/tuning.hpp"

namespace chorus {

void Directory::invalidate(const ByteSet& bytes, const ByteSet* except) {
    if (&on_host != except) on_host.remove(bytes);
    for (Window& window : windows) {
        if (&window.current != except) window.current.remove(bytes);
    }
    for (Filled& fill : fills) fill.bytes.remove(bytes);
    std::erase_if(fills, [](const Filled& fill) { return fill.bytes.empty(); });
}

void Directory::written(const ByteSet& bytes, ByteSet& holder) {
    invalidate(bytes, &holder);
    if (!holder.contains(bytes)) holder.add(bytes);
}

void Directory::filled(const ByteSet& bytes, const Pattern& pattern) {
    if (bytes.empty()) return;
    invalidate(bytes);
    const auto same =
        std::ranges::find_if(fills, [&](const Filled& fill) { return *fill.pattern == *pattern; });
    if (same == fills.end()) {
        fills.push_back({bytes, pattern});
    } else {
        same->bytes.add(bytes);
    }
}

void Directory::replicated(const ByteSet& bytes, Window& window, std::uint64_t task) {
    for (Window& other : windows) {
        if (other.memory == window.memory && &other != &window) other.current.remove(bytes);
    }
    (window.view ? on_host : window.current).add(bytes);
    std::uint64_t& changed_by = window.view ? host_changed_by : window.changed_by;
    changed_by = std::max(changed_by, task);
}

ByteSet Directory::without_fills(ByteSet bytes) const {
    for (const Filled& fill : fills) bytes.remove(fill.bytes);
    return bytes;
}

ByteSet Directory::absent_from(MemoryId memory, ByteSet bytes) const {
    for (const Window& window : windows) {
        if (window.memory == memory) bytes.remove(window.current);
    }
    return without_fills(std::move(bytes));
}

bool Directory::has_in(MemoryId memory, const ByteSet& bytes) const {
    const auto is_there = [&](const Window& window) { return window.memory == memory; };
    if (fills.empty() && std::ranges::count_if(windows, is_there) == 1)
        return std::ranges::find_if(windows, is_there)->current.contains(bytes);
    return absent_from(memory, bytes).empty();
}

ByteSet Directory::absent_from_host(ByteSet bytes) const {
    bytes.remove(on_host);
    return without_fills(std::move(bytes));
}

bool Directory::is_unfragmented(ByteRange range) const {
    const auto is_fragmented = [&](const ByteSet& held) {
        return held.has_more_ranges_in(range, tuning::most_unfragmented_ranges);
    };
    return !is_fragmented(on_host) && std::ranges::none_of(windows, is_fragmented, &Window::current) &&
           std::ranges::none_of(fills, [&](const Filled& fill) { return fill.bytes.overlaps(range); });
}

ByteSet Directory::held_only_by(const Window& window) const {
    ByteSet bytes = absent_from_host(window.current);
    for (const Window& other : windows) {
        if (&other != &window) bytes.remove(other.current);
    }
    return bytes;
}

}  // namespace chorus
