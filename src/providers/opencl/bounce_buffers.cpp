#include "providers/opencl/bounce_buffers.hpp"

#include <algorithm>
#include <bit>

namespace chorus::opencl {

cl_mem BounceBuffers::acquire(Ticket command, Bytes size) {
    auto found =
        std::ranges::find_if(entries_, [&](const Entry& entry) { return !entry.user && entry.size >= size; });
    if (found == entries_.end()) {
        size = std::bit_ceil(size);
        found = entries_.insert(found, {context_.create_buffer(size), size});
    }
    found->user = command;
    return found->buffer.get();
}

void BounceBuffers::release(std::span<const Completion> completions) {
    for (Entry& entry : entries_) {
        if (entry.user &&
            std::ranges::find(completions, *entry.user, &Completion::ticket) != completions.end())
            entry.user.reset();
    }
    std::size_t spares = 0;
    std::erase_if(entries_, [&](const Entry& entry) {
        return !entry.user && ++spares > tuning::most_spare_bounce_buffers;
    });
}

void BounceBuffers::release_all() noexcept {
    entries_.clear();
}

}  // namespace chorus::opencl
