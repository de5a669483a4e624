#include "plan/mover.hpp"

#include <bit>

namespace chorus {
namespace {

using Mode = Hazards::Mode;

// Long transfers go in parts, so that each stage of their way can start before the last has ended.
constexpr Bytes largest_direct_part = 32 * mebibyte;
constexpr Bytes largest_staged_part = 4 * mebibyte;

Location locate(const Place& place, Bytes position) {
    if (place.window == nullptr) return {Location::Space::host, place.id, position};
    return {Location::Space::block, place.window->block, position - place.window->range.begin};
}

DeviceIndex device_of(const Place& place) {
    return place.window == nullptr ? the_host : place.window->device;
}

/// OpenCL fills only whole patterns of 1, 2, 4, ... 128 bytes.
bool device_can_fill(ByteRange range, Bytes pattern_size) {
    return std::has_single_bit(pattern_size) && pattern_size <= 128 && range.begin % pattern_size == 0 &&
           range.end % pattern_size == 0;
}

}  // namespace

void Mover::touch(const Place& place, ByteRange range, Mode mode) {
    if (place.window == nullptr) {
        schedule_.touch(place.buffer.host_hazards, range, mode);
        return;
    }
    const Window& window = *place.window;
    Hazards& hazards = blocks_[window.device][window.block].hazards;
    if (window.view) {
        schedule_.touch(place.buffer.host_hazards, range, mode);
        schedule_.touch(hazards, Schedule::everything, Mode::read);  // the view must exist until then
    } else if (devices_[window.device].shares_blocks) {
        schedule_.touch(hazards, {range.begin - window.range.begin, range.end - window.range.begin}, mode);
    } else {
        schedule_.touch(hazards, Schedule::everything, mode);
    }
}

void Mover::to_host(BufferId id, Directory& buffer, const ByteSet& bytes) {
    if (buffer.on_host.contains(bytes)) return;
    const Place host{id, buffer};
    for (const Filled& filled : buffer.fills) {
        for (const ByteRange range : (bytes - buffer.on_host) & filled.bytes) {
            fill(host, range, filled.pattern);
            buffer.on_host.add(range);
        }
    }
    for (Window& window : buffer.windows) {
        if (!window.range.overlaps(bytes.hull())) continue;
        const Hazards& hazards = blocks_[window.device][window.block].hazards;
        const Bytes bias = window.range.begin;
        for (ByteRange range : (bytes - buffer.on_host) & window.current) {
            buffer.on_host.add(range);
            // What each unfinished piece writes comes back by itself, while the next is still being computed.
            for (const Bytes end :
                 hazards.write_ends({range.begin - bias, range.end - bias}, schedule_.book())) {
                transfer({id, buffer, &window}, host, {range.begin, end + bias});
                range.begin = end + bias;
            }
            transfer({id, buffer, &window}, host, range);
        }
    }
}

void Mover::to_window(const Place& place, const ByteSet& bytes) {
    Window& window = *place.window;
    Directory& buffer = place.buffer;
    if (window.view) return to_host(place.id, buffer, bytes);
    if (window.current.contains(bytes)) return;

    for (const Filled& filled : buffer.fills) {
        for (const ByteRange range : (bytes - window.current) & filled.bytes) {
            if (!device_can_fill(range, filled.pattern->size())) continue;
            fill(place, range, filled.pattern);
            window.current.add(range);
        }
    }
    for (Window& other : buffer.windows) {
        if (other.device != window.device || &other == &window || !other.range.overlaps(bytes.hull()))
            continue;
        for (const ByteRange range : (bytes - window.current) & other.current) {
            copy({place.id, buffer, &other}, range, place, range.begin);
            window.current.add(range);
        }
    }
    const ByteSet missing = bytes - window.current;
    to_host(place.id, buffer, missing);
    for (const ByteRange range : missing) transfer({place.id, buffer}, place, range);
    window.current.add(missing);
}

void Mover::copy(const Place& from, ByteRange range, const Place& to, Bytes position) {
    touch(from, range, Mode::read);
    touch(to, {position, position + range.size()}, Mode::write);
    schedule_.add(std::min(device_of(from), device_of(to)),
                  step::Copy{locate(from, range.begin), locate(to, position), range.size(), from.id, to.id});
}

void Mover::transfer(const Place& from, const Place& to, ByteRange range) {
    const DeviceIndex device = std::min(device_of(from), device_of(to));
    const bool staged = devices_[device].needs_pinned && !from.buffer.pinned;
    const std::uint64_t parts = divide_up(range.size(), staged ? largest_staged_part : largest_direct_part);
    if (parts == 0) return;
    const Bytes part_size = round_up(divide_up(range.size(), parts), 4 * kibibyte);

    for (Bytes begin = range.begin; begin < range.end; begin += part_size) {
        const ByteRange part{begin, std::min(range.end, begin + part_size)};
        if (staged) {
            transfer_staged(from, to, part);
        } else {
            copy(from, part, to, begin);
        }
    }
}

/// Reusing a stretch of a ring is one more hazard, so the ring needs no lock and cannot overflow.
void Mover::transfer_staged(const Place& from, const Place& to, ByteRange range) {
    const bool upload = from.window == nullptr;
    const DeviceIndex device = device_of(upload ? to : from);
    Rings& rings = rings_[device];
    Bytes& head = upload ? rings.upload_head : rings.download_head;
    if (head + range.size() > staging_ring_size) head = 0;
    const Location stop{Location::Space::staging, device, head + (upload ? 0 : staging_ring_size)};
    const ByteRange stretch{stop.offset, stop.offset + range.size()};
    head += round_up(range.size(), 4 * kibibyte);

    touch(from, range, Mode::read);
    schedule_.touch(rings.hazards, stretch, Mode::write);
    schedule_.add(device_of(from), step::Copy{locate(from, range.begin), stop, range.size(), from.id, to.id});

    schedule_.touch(rings.hazards, stretch, Mode::read);
    touch(to, range, Mode::write);
    schedule_.add(device_of(to), step::Copy{stop, locate(to, range.begin), range.size(), from.id, to.id});
}

void Mover::fill(const Place& place, ByteRange range, const Pattern& pattern) {
    touch(place, range, Mode::write);
    schedule_.add(device_of(place), step::Fill{locate(place, range.begin), range.size(), pattern, place.id});
}

}  // namespace chorus
