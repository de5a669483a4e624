#include "memory/transfer_planner.hpp"

#include "core/tuning.hpp"

namespace chorus {
namespace {

/// The part of a region of one row that starts from these bytes.
CopyRegion part_from(const CopyRegion& whole, const Box& part) {
    const Bytes position = part.first.begin - whole.from.first.begin + whole.to.first.begin;
    return {whole.source, part, whole.target, part.at(position)};
}

/// The source bytes of a one-row region that land in `landing`.
Box origin_of(const CopyRegion& whole, ByteRange landing) {
    return Box(landing).at(landing.begin - whole.to.first.begin + whole.from.first.begin);
}

/// Recording where each row of such a box is would take longer than moving it, and would fragment the
/// directory for every later command.
bool has_many_narrow_rows(const Box& box) {
    return box.rows >= tuning::many_rows && box.first.size() <= tuning::narrow_row;
}

/// The bytes to record as written by a copy into this box. If the gaps between rows are cheaper to move than
/// to track, the result is the hull, and the gaps must be current where the copy lands. Gaps may be brought
/// to the host but never to a device, since the program may have mapped them and be writing to them.
ByteSet landing_of(const Box& box) {
    return has_many_narrow_rows(box) && box.pitch <= tuning::narrow_row ? box.hull() : ByteSet(box);
}

/// Rotates a pattern for bytes that move from `from` to `to`, since its phase counts from the buffer's start.
Pattern moved(const Pattern& pattern, Bytes from, Bytes to) {
    const Bytes size = pattern->size();
    const Bytes turn = (from % size + size - to % size) % size;
    if (turn == 0) return pattern;
    std::vector<std::byte> turned = *pattern;
    std::ranges::rotate(turned, turned.begin() + static_cast<std::ptrdiff_t>(turn));
    return std::make_shared<const std::vector<std::byte>>(std::move(turned));
}

}  // namespace

void TransferPlanner::fill(BufferId id, const ByteSet& bytes, const Pattern& pattern) {
    Directory& buffer = buffers_[id];
    buffer.filled(bytes, pattern);
    if (buffer.fills.size() <= tuning::most_patterns) return;
    mover_.to_host(id, buffer, buffer.fills.front().bytes);
    buffer.fills.erase(buffer.fills.begin());
}

void TransferPlanner::copy(const CopyRegion& region, bool may_guess) {
    Directory& from = buffers_[region.source];
    if (region.from.rows > 1) return copy_rows(region);

    ByteSet rest = region.from.first;
    for (const Filled& filled : std::vector(from.fills)) {  // the list may change on the way
        const Pattern pattern = moved(filled.pattern, region.from.first.begin, region.to.first.begin);
        for (const ByteRange part : (rest & filled.bytes))
            fill(region.target, part_from(region, part).to.first, pattern);
        rest.remove(filled.bytes);
    }
    ByteSet untried = rest;
    // Bytes that a device holds are copied there. Making room may evict windows, so each search restarts.
    for (int parts = 0; parts < tuning::most_device_copies; ++parts) {
        const auto holder = std::ranges::find_if(
            from.windows, [&](const Window& window) { return untried.overlaps(window.current); });
        if (holder == from.windows.end()) break;
        const ByteRange part = *(untried & holder->current).begin();
        untried.remove(part);
        if (copy_on_device(*holder, part_from(region, part))) rest.remove(part);
    }
    if (may_guess && !rest.empty()) copy_where_needed(region, rest);
    mover_.to_host(region.source, from, rest);
    for (const Box& box : rest.boxes()) copy_on_host(part_from(region, box));
}

/// The source then stays on those devices, so a program that starts each round from a copy of it uploads it
/// only once. A source that the program has a pointer into is left alone: staging buffers are often written
/// while mapped.
void TransferPlanner::copy_where_needed(const CopyRegion& region, ByteSet& rest) {
    const Directory& from = buffers_[region.source];
    Directory& to = buffers_[region.target];
    if (!from.is_hidden || region.from.size() != from.size || region.source == region.target ||
        to.sharing != HostSharing::none)
        return;
    const Forecast::Needs* const needs = forecast_.written(to.forecast, to.size);
    if (needs == nullptr) return;
    for (const auto& [memory, wanted] : *needs) {
        const ByteRange landing = wanted & region.to.first;
        if (landing.empty() || memory == host_memory || !demand_.has_ample_memory(memory) ||
            std::max(from.size, to.size) > topology_.memory(memory).largest_block)
            continue;
        for (const ByteRange part : rest& origin_of(region, landing).first) {
            copy_in(memory, part_from(region, part));
            rest.remove(part);
        }
    }
}

/// Rows that several devices hold are cut where the holders meet, so that each device copies its own.
void TransferPlanner::copy_rows(const CopyRegion& region) {
    Directory& from = buffers_[region.source];
    SmallVector<CopyRegion, 3> parts;
    ByteSet rest = region.from.hull();
    if (has_many_narrow_rows(region.from) && from.is_unfragmented(rest.hull())) {
        for (const Window& window : from.windows) {
            for (const ByteRange held : rest& window.current)
                std::ranges::copy(region.leaving(held), std::back_inserter(parts));
            rest.remove(window.current);
        }
    }
    for (const ByteRange range : rest) std::ranges::copy(region.leaving(range), std::back_inserter(parts));

    for (const CopyRegion& part : parts) {
        const ByteSet rows(part.from);
        const auto holder = std::ranges::find_if(
            from.windows, [&](const Window& window) { return window.current.contains(rows); });
        if (holder == from.windows.end() || !copy_on_device(*holder, part)) copy_rows_to_host(part);
    }
}

void TransferPlanner::copy_rows_to_host(const CopyRegion& region) {
    Directory& to = buffers_[region.target];
    const ByteSet landing = landing_of(region.to);
    if (landing.size() > region.to.size()) mover_.to_host(region.target, to, landing);
    fetch_rows(region);
    to.written(landing, to.on_host);
}

void TransferPlanner::copy_on_host(const CopyRegion& region) {
    Directory& to = buffers_[region.target];
    mover_.copy({region.source, buffers_[region.source]}, region.from, {region.target, to}, region.to);
    to.written(ByteSet(region.to), to.on_host);
}

bool TransferPlanner::copy_on_device(const Window& holder, const CopyRegion& region) {
    const MemoryId memory = holder.memory;
    Directory& to = buffers_[region.target];
    const Bytes size = window_around(region.to.hull()).size();
    const ByteSet written = landing_of(region.to);
    const bool writes_gaps = written.size() > region.to.size();
    if (writes_gaps && !to.absent_from(memory, written).empty()) return false;
    if (region.source == region.target || !holder.contains({region.from.hull()}) ||
        size > topology_.memory(memory).largest_block ||
        size > topology_.memory(memory).capacity - blocks_[memory][holder.block].held()) {
        return false;
    }
    copy_in(memory, region);
    return true;
}

/// The memory must have room for both ends.
void TransferPlanner::copy_in(MemoryId memory, const CopyRegion& region) {
    Directory& to = buffers_[region.target];
    const ByteRange taken = region.from.hull();
    const ByteRange landing = region.to.hull();
    const ByteSet written = landing_of(region.to);
    std::array requests{
        Residency::Request{region.source, {taken}, {taken}},
        Residency::Request{
            region.target, {landing}, {demand_.has_ample_memory(memory) ? ByteRange{0, to.size} : landing}}};
    residency_.provide(memory, requests);
    const Place source{region.source, buffers_[region.source], requests[0].window};
    mover_.to_window(source, ByteSet(region.from));
    const Place target{region.target, to, requests[1].window};
    if (written.size() > region.to.size()) mover_.to_window(target, written);
    mover_.copy(source, region.from, target, region.to);
    to.written(written, target.window->current);
}

void TransferPlanner::duplicate(BufferId source, const ByteSet& bytes, BufferId target) {
    Directory& from = buffers_[source];
    Directory& to = buffers_[target];
    mover_.to_host(source, from, bytes);
    for (const Box& box : bytes.boxes()) mover_.copy({source, from}, box, {target, to}, box);
    to.written(bytes, to.on_host);
}

void TransferPlanner::duplicate_on(DeviceId device, BufferId source, const ByteSet& bytes, BufferId target) {
    if (bytes.empty()) return;
    std::array requests{Residency::Request{source, {bytes.hull()}, {{0, buffers_[source].size}}},
                        Residency::Request{target, {bytes.hull()}, {bytes.hull()}}};
    residency_.provide(Topology::memory_of(device), requests);
    const Place from{source, buffers_[source], requests[0].window};
    const Place to{target, buffers_[target], requests[1].window};
    mover_.to_window(from, bytes);
    for (const Box& box : bytes.boxes()) mover_.copy(from, box, to, box);
    to.buffer.written(bytes, to.window->current);
}

/// Without a precedent, a machine's only card is the best guess, since the program meant its data for it.
Forecast::Needs TransferPlanner::likely_needs(BufferId id) {
    const std::span<const DeviceTraits> devices = topology_.devices();
    const Bytes size = buffers_[id].size;
    const Forecast::Needs* const known = forecast_.written(buffers_[id].forecast, size);
    if (known != nullptr && devices.size() > 1) return *known;
    const auto is_card = [](const DeviceTraits& device) { return !device.zero_copy && !device.is_deferred; };
    if (std::ranges::count_if(devices, is_card) != 1) return {};
    const auto card = std::ranges::find_if(devices, is_card) - devices.begin();
    return {{Topology::memory_of(DeviceId(card)), {0, size}}};
}

void TransferPlanner::copy_from_program(const CopyRegion& region, bool may_guess) {
    Directory& to = buffers_[region.target];
    if (!may_guess || to.sharing != HostSharing::none) return copy_on_host(region);
    if (region.to.rows > 1) return copy_rows_from_program(region);
    const Place program{region.source, buffers_[region.source]};
    const ByteRange range = region.to.first;
    to.invalidate(range);

    ByteSet unsent = range;
    ByteSet for_host;
    for (const auto& [place, wanted] : likely_needs(region.target)) {
        const ByteRange part = range & wanted;
        if (part.empty()) continue;
        // A guess is not worth evicting anything for.
        if (place == host_memory || !demand_.holds_all_buffers(place) ||
            to.size > topology_.memory(place).largest_block) {
            for_host.add(part);
            continue;
        }
        Residency::Request request{
            region.target, {part}, {demand_.has_ample_memory(place) ? ByteRange{0, to.size} : wanted}};
        residency_.provide(place, {&request, 1});
        mover_.transfer(program, origin_of(region, part), {region.target, to, request.window}, part);
        request.window->current.add(part);
        unsent.remove(part);
    }
    for_host.add(unsent);
    for (const ByteRange part : for_host)
        mover_.copy(program, origin_of(region, part), {region.target, to}, part);
    to.on_host.add(for_host);
}

/// Narrow rows go to every place that holds the bytes around them, so the directory stays as it is.
void TransferPlanner::copy_rows_from_program(const CopyRegion& region) {
    Directory& to = buffers_[region.target];
    const ByteRange hull = region.to.hull();
    if (!has_many_narrow_rows(region.to) || !to.is_unfragmented(hull)) return copy_rows_to_host(region);

    const Place program{region.source, buffers_[region.source]};
    for (Window& window : to.windows) {
        for (const ByteRange held : window.current& hull) {
            for (const CopyRegion& part : region.landing(held))
                mover_.transfer(program, part.from, {region.target, to, &window}, part.to);
        }
    }
    for (const ByteRange held : to.on_host& hull) {
        for (const CopyRegion& part : region.landing(held))
            mover_.copy(program, part.from, {region.target, to}, part.to);
    }
}

/// Copies to the target's host memory, and leaves the target's directory to the caller. Narrow rows come
/// straight from the places that hold them, so the source's directory stays as it is too.
void TransferPlanner::fetch_rows(const CopyRegion& region) {
    Directory& from = buffers_[region.source];
    const Place target{region.target, buffers_[region.target]};
    const ByteRange hull = region.from.hull();
    if (!has_many_narrow_rows(region.from) || !from.is_unfragmented(hull)) {
        if (!from.on_host.contains(hull)) mover_.to_host(region.source, from, ByteSet(region.from));
        return mover_.copy({region.source, from}, region.from, target, region.to);
    }

    ByteSet remote = from.absent_from_host(hull);
    for (const ByteRange held : from.on_host& hull) {
        for (const CopyRegion& part : region.leaving(held))
            mover_.copy({region.source, from}, part.from, target, part.to);
    }
    for (Window& window : from.windows) {
        for (const ByteRange held : remote& window.current) {
            for (const CopyRegion& part : region.leaving(held))
                mover_.transfer({region.source, from, &window}, part.from, target, part.to);
        }
        remote.remove(window.current);
    }
}

void TransferPlanner::copy_to_program(const CopyRegion& region) {
    if (region.from.rows > 1) return copy_rows_to_host(region);
    Directory& from = buffers_[region.source];
    const ByteSet wanted = region.from.first;
    ByteSet remote = from.absent_from_host(wanted);
    const ByteSet near = wanted - remote;
    Directory& program = buffers_[region.target];
    for (Window& window : from.windows) {
        const ByteSet held = remote & window.current;
        mover_.download({region.source, from, &window}, held, {region.target, program},
                        region.to.first.begin - region.from.first.begin);
        remote.remove(held);
    }
    mover_.to_host(region.source, from, near);
    for (const Box& box : near.boxes()) copy_on_host(part_from(region, box));
    program.written(region.to.first, program.on_host);
}

}  // namespace chorus
