// The planner's copies: between buffers, and between a buffer and the program's own memory.

#include "plan/planner.hpp"

#include <algorithm>
#include <array>

namespace chorus {
namespace {

constexpr Bytes narrow_row = kibibyte;

/// The part of a passage of one row that starts from these bytes.
Passage part_from(const Passage& whole, const Box& part) {
    const Bytes position = part.first.begin - whole.from.first.begin + whole.to.first.begin;
    return {whole.source, part, whole.target, part.at(position)};
}

/// The part that ends in these.
Box origin_of(const Passage& whole, ByteRange landing) {
    return Box(landing).at(landing.begin - whole.to.first.begin + whole.from.first.begin);
}

/// Noting where each row of such a box is would take longer than moving it, and would leave the buffer in
/// fragments that every later command has to go through.
bool has_many_narrow_rows(const Box& box) {
    constexpr std::uint64_t many_rows = 16;
    return box.rows >= many_rows && box.first.size() <= narrow_row;
}

/// The bytes to note as written for a copy into this box. Where the rows lie so close that the gaps are
/// cheaper to move than to keep track of, it is the hull, and the gaps must be where the copy lands. They may
/// be brought to the host, but never to a device: the program may have mapped them and be writing to them.
ByteSet landing_of(const Box& box) {
    return has_many_narrow_rows(box) && box.pitch <= narrow_row ? box.hull() : ByteSet(box);
}

/// A pattern's phase counts from the start of its buffer.
Pattern moved(const Pattern& pattern, Bytes from, Bytes to) {
    const Bytes size = pattern->size();
    const Bytes turn = (from % size + size - to % size) % size;
    if (turn == 0) return pattern;
    std::vector<std::byte> turned = *pattern;
    std::ranges::rotate(turned, turned.begin() + static_cast<std::ptrdiff_t>(turn));
    return std::make_shared<const std::vector<std::byte>>(std::move(turned));
}

}  // namespace

void Planner::copy(const Passage& passage) {
    Directory& from = buffers_[passage.source];
    if (passage.from.rows > 1) return copy_rows(passage);

    ByteSet rest = passage.from.first;
    for (const Filled& filled : std::vector(from.fills)) {  // the list may change on the way
        const Pattern pattern = moved(filled.pattern, passage.from.first.begin, passage.to.first.begin);
        for (const ByteRange part : (rest & filled.bytes))
            fill(passage.target, part_from(passage, part).to.first, pattern);
        rest.remove(filled.bytes);
    }
    // What a device holds is copied there, unless it is in many parts. Making room may evict the other
    // windows, so each search starts anew.
    constexpr int most_parts = 64;
    ByteSet untried = rest;
    for (int parts = 0; parts < most_parts; ++parts) {
        const auto holder = std::ranges::find_if(
            from.windows, [&](const Window& window) { return !(untried & window.current).empty(); });
        if (holder == from.windows.end()) break;
        const ByteRange part = *(untried & holder->current).begin();
        untried.remove(part);
        if (copy_on_device(*holder, part_from(passage, part))) rest.remove(part);
    }
    mover_.to_host(passage.source, from, rest);
    for (const Box& box : rest.boxes()) copy_on_host(part_from(passage, box));
}

/// Rows that several devices hold are cut where the holders meet, so that each device copies its own.
void Planner::copy_rows(const Passage& passage) {
    Directory& from = buffers_[passage.source];
    SmallVector<Passage, 3> parts;
    ByteSet rest = passage.from.hull();
    if (has_many_narrow_rows(passage.from) && from.is_unfragmented(rest.hull())) {
        for (const Window& window : from.windows) {
            for (const ByteRange held : rest& window.current)
                std::ranges::copy(passage.leaving(held), std::back_inserter(parts));
            rest.remove(window.current);
        }
    }
    for (const ByteRange range : rest) std::ranges::copy(passage.leaving(range), std::back_inserter(parts));

    for (const Passage& part : parts) {
        const ByteSet rows(part.from);
        const auto holder = std::ranges::find_if(
            from.windows, [&](const Window& window) { return window.current.contains(rows); });
        if (holder == from.windows.end() || !copy_on_device(*holder, part)) copy_rows_to_host(part);
    }
}

void Planner::copy_rows_to_host(const Passage& passage) {
    Directory& to = buffers_[passage.target];
    const ByteSet landing = landing_of(passage.to);
    if (landing.size() > passage.to.size()) mover_.to_host(passage.target, to, landing);
    fetch_rows(passage);
    to.written(landing, to.on_host);
}

void Planner::copy_on_host(const Passage& passage) {
    Directory& to = buffers_[passage.target];
    mover_.copy({passage.source, buffers_[passage.source]}, passage.from, {passage.target, to}, passage.to);
    to.written(ByteSet(passage.to), to.on_host);
}

bool Planner::copy_on_device(const Window& holder, const Passage& passage) {
    const DeviceIndex device = holder.device;
    Directory& to = buffers_[passage.target];
    const ByteRange taken = passage.from.hull();
    const ByteRange landing = passage.to.hull();
    const Bytes size = window_around(landing).size();
    const ByteSet written = landing_of(passage.to);
    const bool writes_gaps = written.size() > passage.to.size();
    if (writes_gaps && !to.absent_from(device, written).empty()) return false;
    if (passage.source == passage.target || size > devices_[device].largest_block ||
        size > devices_[device].memory - blocks_[device][holder.block].size) {
        return false;
    }
    std::array requests{
        Residency::Request{passage.source, taken, taken, false},
        Residency::Request{passage.target, landing, roomy(device) ? ByteRange{0, to.size} : landing, false}};
    residency_.provide(device, requests);
    const Place source{passage.source, buffers_[passage.source], requests[0].window};
    mover_.to_window(source, ByteSet(passage.from));
    const Place target{passage.target, to, requests[1].window};
    if (writes_gaps) mover_.to_window(target, written);
    mover_.copy(source, passage.from, target, passage.to);
    to.written(written, target.window->current);
    return true;
}

void Planner::duplicate(BufferId source, const ByteSet& bytes, BufferId target) {
    Directory& from = buffers_[source];
    Directory& to = buffers_[target];
    mover_.to_host(source, from, bytes);
    for (const Box& box : bytes.boxes()) mover_.copy({source, from}, box, {target, to}, box);
    to.written(bytes, to.on_host);
}

/// Without a precedent, a machine's only card is the best guess: it is where the program meant its data to
/// go.
Forecast::Needs Planner::likely_needs(BufferId id) {
    const Bytes size = buffers_[id].size;
    const Forecast::Needs* const known = forecast_.written(id, size);
    if (known != nullptr && devices_.size() > 1) return *known;
    if (std::ranges::count(devices_, false, &DeviceTraits::in_place) != 1) return {};
    const auto card = std::ranges::find(devices_, false, &DeviceTraits::in_place) - devices_.begin();
    return {{static_cast<DeviceIndex>(card), {0, size}}};
}

void Planner::take_in(const Passage& passage, bool may_guess) {
    Directory& to = buffers_[passage.target];
    if (!may_guess || to.sharing != HostSharing::none) return copy_on_host(passage);
    if (passage.to.rows > 1) return take_in_rows(passage);
    const Place program{passage.source, buffers_[passage.source]};
    const ByteRange range = passage.to.first;
    to.invalidate(range);

    ByteSet unsent = range;
    ByteSet for_host;
    for (const auto& [place, wanted] : likely_needs(passage.target)) {
        const ByteRange part = range & wanted;
        if (part.empty()) continue;
        // A guess is not worth evicting anything for.
        if (place == the_host || total_bytes_ > devices_[place].memory ||
            to.size > devices_[place].largest_block) {
            for_host.add(part);
            continue;
        }
        Residency::Request request{passage.target, part, roomy(place) ? ByteRange{0, to.size} : wanted,
                                   false};
        residency_.provide(place, {&request, 1});
        mover_.transfer(program, origin_of(passage, part), {passage.target, to, request.window}, part);
        request.window->current.add(part);
        unsent.remove(part);
    }
    for_host.add(unsent);
    for (const ByteRange part : for_host)
        mover_.copy(program, origin_of(passage, part), {passage.target, to}, part);
    to.on_host.add(for_host);
}

/// Narrow rows go to every place that holds the bytes around them, so the directory stays as it is.
void Planner::take_in_rows(const Passage& passage) {
    Directory& to = buffers_[passage.target];
    const ByteRange hull = passage.to.hull();
    if (!has_many_narrow_rows(passage.to) || !to.is_unfragmented(hull)) return copy_rows_to_host(passage);

    const Place program{passage.source, buffers_[passage.source]};
    for (Window& window : to.windows) {
        for (const ByteRange held : window.current& hull) {
            for (const Passage& part : passage.landing(held))
                mover_.transfer(program, part.from, {passage.target, to, &window}, part.to);
        }
    }
    for (const ByteRange held : to.on_host& hull) {
        for (const Passage& part : passage.landing(held))
            mover_.copy(program, part.from, {passage.target, to}, part.to);
    }
}

/// Copies to the target's host memory, and leaves the target's directory to the caller. Narrow rows come
/// straight from the places that hold them, so the source's directory stays as it is too.
void Planner::fetch_rows(const Passage& passage) {
    Directory& from = buffers_[passage.source];
    const Place target{passage.target, buffers_[passage.target]};
    const ByteRange hull = passage.from.hull();
    if (!has_many_narrow_rows(passage.from) || !from.is_unfragmented(hull)) {
        if (!from.on_host.contains(hull)) mover_.to_host(passage.source, from, ByteSet(passage.from));
        return mover_.copy({passage.source, from}, passage.from, target, passage.to);
    }

    ByteSet remote = from.absent_from_host(hull);
    for (const ByteRange held : from.on_host& hull) {
        for (const Passage& part : passage.leaving(held))
            mover_.copy({passage.source, from}, part.from, target, part.to);
    }
    for (Window& window : from.windows) {
        for (const ByteRange held : remote& window.current) {
            for (const Passage& part : passage.leaving(held))
                mover_.transfer({passage.source, from, &window}, part.from, target, part.to);
        }
        remote.remove(window.current);
    }
}

void Planner::give_out(const Passage& passage) {
    if (passage.from.rows > 1) return copy_rows_to_host(passage);
    Directory& from = buffers_[passage.source];
    const ByteSet wanted = passage.from.first;
    ByteSet remote = from.absent_from_host(wanted);
    const ByteSet near = wanted - remote;
    Directory& program = buffers_[passage.target];
    for (Window& window : from.windows) {
        const ByteSet held = remote & window.current;
        mover_.download({passage.source, from, &window}, held, {passage.target, program},
                        passage.to.first.begin - passage.from.first.begin);
        remote.remove(held);
    }
    mover_.to_host(passage.source, from, near);
    for (const Box& box : near.boxes()) copy_on_host(part_from(passage, box));
    program.written(passage.to.first, program.on_host);
}

}  // namespace chorus
