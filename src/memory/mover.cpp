#include "memory/mover.hpp"

#include "core/tuning.hpp"
#include "memory/copy_region.hpp"

#include <bit>

namespace chorus {
namespace {

using Mode = Hazards::Mode;

Location locate(const Place& place, const Box& box) {
    if (place.window == nullptr) return {host_memory, place.id, box.first.begin, box.pitch};
    return {place.memory(), place.window->block, box.first.begin - place.window->range.begin, box.pitch};
}

/// OpenCL fills only whole patterns of 1, 2, 4, ... 128 bytes.
bool device_can_fill(ByteRange range, Bytes pattern_size) {
    return std::has_single_bit(pattern_size) && pattern_size <= 128 && range.begin % pattern_size == 0 &&
           range.end % pattern_size == 0;
}

}  // namespace

void Mover::touch(const Place& place, const Box& box, Mode mode) {
    if (place.window == nullptr) {
        schedule_.touch(place.buffer.host_hazards, box, mode);
        return;
    }
    const Window& window = *place.window;
    Hazards& hazards = blocks_[window.memory][window.block].hazards;
    if (window.view) {
        schedule_.touch(place.buffer.host_hazards, box, mode);
        schedule_.touch(hazards, Schedule::everything, Mode::read);  // the view must outlive the step
    } else {
        schedule_.touch(hazards, box.at(box.first.begin - window.range.begin), mode);
    }
}

/// Kernels, fills and copies within a memory take turns in one queue. So only a transfer, which has a queue
/// of its own, can meet another command on an allocation that they may not share.
void Mover::touch_for_transfer(const Place& place, const Box& box, Mode mode, bool with_host) {
    if (place.window == nullptr || place.window->view) return touch(place, box, mode);
    const MemoryTraits& memory = topology_.memory(place.memory());
    if (memory.shares_blocks || (with_host && memory.bounces(box.size()))) return touch(place, box, mode);
    schedule_.touch(blocks_[place.memory()][place.window->block].hazards, Schedule::everything, mode);
}

void Mover::to_host(BufferId id, Directory& buffer, const ByteSet& bytes) {
    if (buffer.on_host.contains(bytes)) return;
    buffer.host_changed_by = std::max(buffer.host_changed_by, schedule_.task());
    const Place host{id, buffer};
    for (const Filled& filled : buffer.fills) {
        const ByteSet made = (bytes - buffer.on_host) & filled.bytes;
        for (const Box& box : made.boxes()) fill(host, box, filled.pattern);
        buffer.on_host.add(made);
    }
    for (Window& window : buffer.windows) {
        if (!window.range.overlaps(bytes.hull())) continue;
        const ByteSet fetched = (bytes - buffer.on_host) & window.current;
        buffer.on_host.add(fetched);
        download({id, buffer, &window}, fetched, host, 0);
    }
}

void Mover::download(const Place& from, const ByteSet& bytes, const Place& to, Bytes shift) {
    const Hazards& hazards = blocks_[from.memory()][from.window->block].hazards;
    const Bytes base_offset = from.window->range.begin;
    const auto fetch = [&](const Box& box) { transfer(from, box, to, box.at(box.first.begin + shift)); };
    for (const Box& box : bytes.boxes()) {
        if (box.rows > 1) {
            fetch(box);
            continue;
        }
        ByteRange range = box.first;
        // Each unfinished chunk's results are fetched separately, to overlap with the next chunk's kernel.
        for (const Bytes end :
             hazards.write_ends({range.begin - base_offset, range.end - base_offset}, schedule_.book())) {
            fetch(ByteRange{range.begin, end + base_offset});
            range.begin = end + base_offset;
        }
        fetch(range);
    }
}

void Mover::to_window(const Place& place, const ByteSet& bytes) {
    Window& window = *place.window;
    Directory& buffer = place.buffer;
    if (window.view) return to_host(place.id, buffer, bytes);
    if (window.current.contains(bytes)) return;
    window.changed_by = std::max(window.changed_by, schedule_.task());

    for (const Filled& filled : buffer.fills) fill_window(place, bytes, filled);
    const auto copy_from = [&](Window& other, const ByteSet& wanted) {
        const ByteSet held = (wanted - window.current) & other.current;
        const Place from{place.id, buffer, &other};
        const bool is_relayed = topology_.link(other.memory, window.memory).is_relayed;
        for (const Box& box : held.boxes())
            is_relayed ? transfer_in_parts(from, box, place, box, false) : copy(from, box, place, box);
        window.current.add(held);
    };
    for (Window& other : buffer.windows) {
        if (other.memory == window.memory && &other != &window && other.range.overlaps(bytes.hull()))
            copy_from(other, bytes);
    }
    for (Window& peer : buffer.windows) {
        if (topology_.link(peer.memory, window.memory).direct) copy_from(peer, bytes - buffer.on_host);
    }
    const ByteSet missing = bytes - window.current;
    to_host(place.id, buffer, missing);
    for (const Box& box : missing.boxes()) transfer({place.id, buffer}, box, place, box);
    window.current.add(missing);
}

/// Devices cannot fill rectangles, so a box's whole hull is filled, provided that it holds no current byte.
void Mover::fill_window(const Place& place, const ByteSet& bytes, const Filled& filled) {
    ByteSet& current = place.window->current;
    for (const Box& box : ((bytes - current) & filled.bytes).boxes()) {
        for (const ByteRange range : place.window->backed(box.hull())) {
            if (!device_can_fill(range, filled.pattern->size()) || current.overlaps(range)) continue;
            fill(place, range, filled.pattern);
            current.add(filled.bytes & range);
        }
    }
}

void Mover::copy(const Place& from, const Box& taken, const Place& to, const Box& landing) {
    if (from.memory() == to.memory()) {
        touch(from, taken, Mode::read);
        touch(to, landing, Mode::write);
    } else {
        touch_for_transfer(from, taken, Mode::read, to.window == nullptr);
        touch_for_transfer(to, landing, Mode::write, from.window == nullptr);
    }
    schedule_.add(
        Topology::device_of(to.window != nullptr ? to.memory() : from.memory()),
        step::Copy{locate(from, taken), locate(to, landing), taken.size(), from.id, to.id, landing});
}

void Mover::transfer(const Place& from, const Box& taken, const Place& to, const Box& landing) {
    if (taken.empty()) return;
    const bool upload = from.window == nullptr;
    const MemoryId served = (upload ? to : from).memory();
    const MemoryTraits& memory = topology_.memory(served);
    const Place& host = upload ? from : to;
    const std::optional<PinningDomain>& pinned_for = host.buffer.host.pinned_for;
    const bool staged =
        memory.always_staged || (pinned_for != memory.pinning_domain &&
                                 (memory.needs_pinned || (pinned_for && memory.refuses_foreign_pins)));
    // The program's own memory has no size, and may be freed unseen, so it is never pinned.
    std::optional<Registrations>& registrations = host.buffer.registrations;
    const bool may_register =
        staged && memory.pins_in_place && !memory.always_staged && !pinned_for && host.buffer.size > 0;
    if (may_register && !registrations)
        registrations.emplace(host.buffer.host.memory.get(), host.buffer.size, memory.pinning_domain);
    if (!may_register || registrations->domain() != memory.pinning_domain)
        return transfer_in_parts(from, taken, to, landing, staged);

    const CopyRegion whole{from.id, taken, to.id, landing};
    const ByteRange hull = (upload ? taken : landing).hull();
    for (ByteRange segment{hull.begin, hull.begin}; segment.end < hull.end;) {
        segment = {segment.end, std::min(hull.end, registrations->segment_end(segment.end))};
        for (const CopyRegion& part : upload ? whole.leaving(segment) : whole.landing(segment)) {
            const Box& on_host = upload ? part.from : part.to;
            const bool is_pinned = registrations->is_pinned(on_host.hull());
            // The segments of a long transfer overlap with each other already.
            if (!is_pinned && taken.size() > tuning::staging_segment &&
                part.from.size() <= tuning::staging_segment) {
                transfer_staged(from, part.from, to, part.to);
            } else {
                transfer_in_parts(from, part.from, to, part.to, !is_pinned);
            }
            if (!is_pinned) registrations->note_staged(on_host, host.id, served, schedule_);
        }
    }
}

void Mover::transfer_in_parts(const Place& from, const Box& taken, const Place& to, const Box& landing,
                              bool staged) {
    const Bytes largest = staged || topology_.link(from.memory(), to.memory()).is_relayed
                              ? std::clamp(std::bit_floor(taken.size() / tuning::copies_per_staged_transfer),
                                           tuning::smallest_staged_copy, tuning::staging_segment)
                              : tuning::largest_direct_copy;
    const Bytes width = taken.first.size();
    const std::uint64_t rows_at_once = std::max<std::uint64_t>(1, largest / width);
    const Bytes part_width = round_up(divide_up(width, divide_up(width, largest)), 4 * kibibyte);
    for (std::uint64_t first = 0; first < taken.rows; first += rows_at_once) {
        for (Bytes column = 0; column < width; column += part_width) {
            const auto part_of = [&](const Box& box) {
                const Bytes start = box.row(first).begin;
                return Box({start + column, start + std::min(width, column + part_width)},
                           std::min(rows_at_once, box.rows - first), box.pitch);
            };
            if (staged) {
                transfer_staged(from, part_of(taken), to, part_of(landing));
            } else {
                copy(from, part_of(taken), to, part_of(landing));
            }
        }
    }
}

void Mover::pin_segment(MemoryId memory, std::size_t segment) {
    Rings& rings = rings_[memory];
    if (rings.pinned[segment]) return;
    const Bytes start = segment * tuning::staging_segment;
    schedule_.touch(rings.hazards, ByteRange{start, start + tuning::staging_segment}, Mode::write);
    schedule_.add(the_host, step::Pin{{host_memory, StagingRing{memory}, start}});
    rings.pinned.set(segment);
}

void Mover::pin_rings_ahead(MemoryId memory) {
    for (const std::size_t first : {std::size_t{0}, segments_per_ring}) {
        for (std::size_t segment = 0; segment < segments_pinned_ahead; ++segment)
            pin_segment(memory, first + segment);
    }
}

/// Reusing a range of a ring is an ordinary hazard, so the ring needs no lock and cannot overflow.
void Mover::transfer_staged(const Place& from, const Box& taken, const Place& to, const Box& landing) {
    const bool upload = from.window == nullptr;
    const MemoryId memory = (upload ? to : from).memory();
    const Bytes size = taken.size();
    Rings& rings = rings_[memory];
    auto& [head, last_use] = upload ? rings.upload : rings.download;
    if (!schedule_.book().pending(last_use)) head = 0;  // so a program with small transfers pins little
    if (head % tuning::staging_segment + size > tuning::staging_segment)
        head = round_up(head, tuning::staging_segment);
    const Bytes ring_size = segments_per_ring * tuning::staging_segment;
    head %= ring_size;
    const Location in_ring{host_memory, StagingRing{memory}, head + (upload ? 0 : ring_size),
                           taken.first.size()};
    const ByteRange stretch{in_ring.offset, in_ring.offset + size};
    head += round_up(size, 4 * kibibyte);

    pin_segment(memory, in_ring.offset / tuning::staging_segment);
    touch_for_transfer(from, taken, Mode::read);
    schedule_.touch(rings.hazards, stretch, Mode::write);
    schedule_.add(Topology::device_of(from.memory()),
                  step::Copy{locate(from, taken), in_ring, size, from.id, to.id, landing});

    schedule_.touch(rings.hazards, stretch, Mode::read);
    touch_for_transfer(to, landing, Mode::write);
    last_use = schedule_.add(Topology::device_of(to.memory()),
                             step::Copy{in_ring, locate(to, landing), size, from.id, to.id, landing});
}

void Mover::fill(const Place& place, const Box& box, const Pattern& pattern) {
    touch(place, box, Mode::write);
    schedule_.add(Topology::device_of(place.memory()),
                  step::Fill{locate(place, box), box.size(), pattern, place.id, box.rows});
}

}  // namespace chorus
