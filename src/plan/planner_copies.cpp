// The planner's copies: between buffers, and between a buffer and the program's own memory.

#include "plan/planner.hpp"

#include <algorithm>
#include <array>

namespace chorus {
namespace {

/// The part of a passage of one row that starts from these bytes.
Passage leaving(const Passage& whole, const Box& part) {
    const Bytes position = part.first.begin - whole.from.first.begin + whole.to.first.begin;
    return {whole.source, part, whole.target, part.at(position)};
}

/// The part that ends in these.
Box origin_of(const Passage& whole, ByteRange landing) {
    return Box(landing).at(landing.begin - whole.to.first.begin + whole.from.first.begin);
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
    if (passage.from.rows > 1) {
        const ByteSet rows(passage.from);
        const auto holder = std::ranges::find_if(
            from.windows, [&](const Window& window) { return window.current.contains(rows); });
        if (holder != from.windows.end() && copy_on_device(*holder, passage)) return;
        mover_.to_host(passage.source, from, rows);
        return copy_on_host(passage);
    }

    ByteSet rest = passage.from.first;
    for (const Filled& filled : std::vector(from.fills)) {  // the list may change on the way
        const Pattern pattern = moved(filled.pattern, passage.from.first.begin, passage.to.first.begin);
        for (const ByteRange part : (rest & filled.bytes))
            fill(passage.target, leaving(passage, part).to.first, pattern);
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
        if (copy_on_device(*holder, leaving(passage, part))) rest.remove(part);
    }
    mover_.to_host(passage.source, from, rest);
    for (const Box& box : rest.boxes()) copy_on_host(leaving(passage, box));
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
    mover_.copy(source, passage.from, {passage.target, to, requests[1].window}, passage.to);
    to.written(ByteSet(passage.to), requests[1].window->current);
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
    if (passage.to.rows > 1 || !may_guess) return copy_on_host(passage);
    const Place program{passage.source, buffers_[passage.source]};
    Directory& to = buffers_[passage.target];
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

void Planner::give_out(const Passage& passage) {
    Directory& from = buffers_[passage.source];
    if (passage.from.rows > 1) {
        mover_.to_host(passage.source, from, ByteSet(passage.from));
        return copy_on_host(passage);
    }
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
    for (const Box& box : near.boxes()) copy_on_host(leaving(passage, box));
    program.written(passage.to.first, program.on_host);
}

}  // namespace chorus
