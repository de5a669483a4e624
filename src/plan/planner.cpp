#include "plan/planner.hpp"

#include <algorithm>
#include <array>

namespace chorus {

Planner::Planner(std::vector<DeviceTraits> devices)
    : devices_(std::move(devices)),
      mover_(devices_, blocks_, schedule_),
      residency_(devices_, buffers_, blocks_, mover_) {
    for (DeviceIndex device = 0; device < devices_.size(); ++device) {
        blocks_.emplace_back(device, devices_[device].memory, schedule_);
    }
}

BufferId Planner::add_buffer(Bytes size, Bytes alignment, bool pinned, const Pattern& fill) {
    if (unused_.empty()) {
        unused_.push_back(static_cast<BufferId>(buffers_.size()));
        buffers_.emplace_back();
    }
    const BufferId id = unused_.back();
    unused_.pop_back();
    buffers_[id] = {.size = size, .alignment = alignment, .pinned = pinned, .on_host = ByteRange{0, size}};
    if (fill) buffers_[id].filled(ByteRange{0, size}, fill);
    total_bytes_ += size;
    return id;
}

BufferId Planner::add_address_space() {
    const BufferId id = add_buffer(0, 1, false);
    buffers_[id].on_host = Schedule::everything;
    return id;
}

void Planner::remove_buffer(BufferId id) {
    Directory& buffer = buffers_[id];
    Tickets last_uses;
    for (const Window& window : buffer.windows) {
        BlockTable& blocks = blocks_[window.device];
        if (window.view) {
            last_uses.push_back(blocks.release(window.block));
        } else {
            // Steps name the buffer until they finish, so those that never touch the host count as well.
            blocks[window.block].hazards.collect(Schedule::everything, Hazards::Mode::write, schedule_.book(),
                                                 last_uses);
            blocks.make_spare(window.block);
        }
    }
    for (const Ticket ticket : last_uses) schedule_.follow(ticket);
    schedule_.touch(buffer.host_hazards, Schedule::everything, Hazards::Mode::write);
    schedule_.add(the_host, step::Join{});
    total_bytes_ -= buffer.size;
    forecast_.forget(id);
    buffer = {};
}

void Planner::return_shared_bytes(BufferId id, ByteRange range) {
    Directory& buffer = buffers_[id];
    if (buffer.sharing == HostSharing::none) return;
    if (buffer.sharing == HostSharing::full) mover_.to_host(id, buffer, range);
    for (const Filled& filled : buffer.fills) mover_.to_host(id, buffer, filled.bytes & range);
    buffer.invalidate(buffer.on_host & range, &buffer.on_host);
}

void Planner::host_access(BufferId id, const ByteSet& bytes, Access access) {
    Directory& buffer = buffers_[id];
    if (access != Access::overwrite) mover_.to_host(id, buffer, bytes);
    if (access != Access::read) buffer.written(bytes, buffer.on_host);
    mover_.touch({id, buffer}, bytes.hull(),
                 access == Access::read ? Hazards::Mode::read : Hazards::Mode::write);
    schedule_.add(the_host, step::Join{});
}

void Planner::follow_host_uses(BufferId id, ByteRange range) {
    mover_.touch({id, buffers_[id]}, range, Hazards::Mode::write);
    schedule_.add(the_host, step::Join{});
}

void Planner::fill(BufferId id, const ByteSet& bytes, const Pattern& pattern) {
    // Every write looks through the patterns, so the oldest become plain bytes.
    constexpr std::size_t most_patterns = 8;
    Directory& buffer = buffers_[id];
    buffer.filled(bytes, pattern);
    if (buffer.fills.size() <= most_patterns) return;
    mover_.to_host(id, buffer, buffer.fills.front().bytes);
    buffer.fills.erase(buffer.fills.begin());
}

void Planner::merge(step::Merge merge) {
    Directory& into = buffers_[merge.target];
    for (const BufferId source : merge.sources) write_back(source, merge.range);
    write_back(merge.target, merge.range);
    for (const BufferId source : merge.sources)
        mover_.touch({source, buffers_[source]}, merge.range, Hazards::Mode::read);
    mover_.touch({merge.target, into}, merge.range, Hazards::Mode::write);
    into.written(merge.range, into.on_host);
    schedule_.add(the_host, std::move(merge));
}

void Planner::publish(DeviceIndex device, const Job& job, SliceRange slices) {
    for (const Use& use : job.footprint->uses) {
        if (use.access == Access::overwrite || use.access == Access::accumulate) continue;
        const BufferId id = job.buffers[use.slot];
        const ByteRange hull = use.extent.hull(slices);
        const auto at_hand = [&](const Window& window) {
            return window.device == device && window.current.contains(hull);
        };
        if (buffers_[id].on_host.contains(hull) || std::ranges::any_of(buffers_[id].windows, at_hand))
            continue;
        write_back(id, buffers_[id].absent_from(device, use.extent.bytes(slices)));
    }
}

bool Planner::works_in_place(DeviceIndex device, const Job& job, Slot slot) const {
    return devices_[device].in_place && buffers_[job.buffers[slot]].alignment >= job.alignment;
}

ByteRange Planner::span(const Job& job, Slot slot, SliceRange slices) const {
    const ByteRange hull = job.footprint->hull(slot, slices);
    // A kernel may look at a pointer that it never follows, so even an untouched buffer gets a byte.
    if (hull.empty()) return {0, std::min<Bytes>(1, buffers_[job.buffers[slot]].size)};
    return job.unbiased ? ByteRange{0, hull.end} : hull;
}

std::optional<Bytes> Planner::memory_needed(DeviceIndex device, const Job& job, SliceRange slices) const {
    Bytes total = 0;
    for (Slot slot = 0; slot < job.buffers.size(); ++slot) {
        const Bytes size = window_around(span(job, slot, slices)).size();
        if (size > devices_[device].largest_block) return std::nullopt;
        if (!works_in_place(device, job, slot)) total += size;
    }
    if (total > devices_[device].memory) return std::nullopt;
    return total;
}

std::vector<Bytes> Planner::excess_demand(DeviceIndex device, const Job& job) const {
    const SliceRange whole = job.footprint->shape.whole();
    if (memory_needed(device, job, whole)) return {};

    // Regular slices differ in two ways only. Their halos are cut off near the ends of a buffer, and their
    // windows are aligned in a pattern that soon repeats.
    const std::uint64_t period = job.footprint->irregular() ? whole.size() : window_alignment;
    std::uint64_t widest_halo = 0;
    for (const Use& use : job.footprint->uses) widest_halo = std::max(widest_halo, use.extent.halo_slices());
    const std::uint64_t examined =
        job.unbiased ? 1 : std::min(whole.size(), saturating_add(widest_halo, period));

    for (std::uint64_t slice = 0; slice < examined; ++slice) {
        const SliceRange slices = job.unbiased ? whole : SliceRange{slice, slice + 1};
        if (memory_needed(device, job, slices)) continue;
        std::vector<Bytes> needs;
        needs.reserve(job.buffers.size());
        for (Slot slot = 0; slot < job.buffers.size(); ++slot)
            needs.push_back(window_around(span(job, slot, slices)).size());
        return needs;
    }
    return {};
}

/// With this much room, a window may as well be the whole buffer: then no change of the split needs a new
/// one.
bool Planner::roomy(DeviceIndex device) const {
    return total_bytes_ <= devices_[device].memory / 4;
}

void Planner::gather(const Job& job, const Piece& piece) {
    const bool own_windows = piece.pipelined && !devices_[piece.device].shares_blocks;
    const std::size_t first = requests_.size();
    for (Slot slot = 0; slot < job.buffers.size(); ++slot) {
        const Directory& buffer = buffers_[job.buffers[slot]];
        const ByteRange needed = span(job, slot, piece.slices);
        const bool whole = roomy(piece.device) &&
                           (!job.footprint->shape.is_part() || buffer.size <= small_buffer) &&
                           buffer.size <= devices_[piece.device].largest_block;

        const ByteRange wished = own_windows ? needed
                                 : whole     ? ByteRange{0, buffer.size}
                                             : span(job, slot, piece.reach);
        requests_.push_back({job.buffers[slot], needed, wished, works_in_place(piece.device, job, slot)});
        touched_.push_back(job.footprint->touched(slot, piece.slices));
    }
    residency_.provide(piece.device, std::span(requests_).subspan(first));
    for (std::size_t i = first; i < requests_.size(); ++i) {
        const Residency::Request& request = requests_[i];
        if (request.window == nullptr) continue;
        mover_.to_window({request.id, buffers_[request.id], request.window}, touched_[i].needed);
        forecast_.needed(request.id, {request.in_place ? the_host : piece.device, touched_[i].needed.hull()});
    }
}

void Planner::run(std::span<const Job> jobs, std::span<Piece> pieces) {
    requests_.clear();
    touched_.clear();
    for (std::size_t index = 0; index < pieces.size(); ++index) {
        schedule_.serve_piece(pieces[index].number);
        gather(jobs[index], pieces[index]);
    }

    const std::size_t slots = jobs.front().buffers.size();
    std::size_t next = 0;
    for (Piece& piece : pieces) {
        step::Run run{piece.slices, SmallVector<Binding>(slots)};
        for (Binding& binding : run.bindings) {
            const Residency::Request& request = requests_[next];
            const Touched& touched = touched_[next++];
            if (request.window == nullptr) continue;
            const Place place{request.id, buffers_[request.id], request.window};
            binding = {request.window->block, request.window->range.begin, request.window->view};

            for (const Box& box : touched.written.boxes()) mover_.touch(place, box, Hazards::Mode::write);
            if (touched.needed != touched.written) {
                for (const Box& box : touched.needed.boxes()) mover_.touch(place, box, Hazards::Mode::read);
            }
            if (!touched.written.empty())
                place.buffer.written(touched.written,
                                     request.in_place ? place.buffer.on_host : request.window->current);
            if (touched.needed.empty() && touched.written.empty()) {
                mover_.touch(place, request.needed, Hazards::Mode::read);  // the block must exist until then
            }
        }
        schedule_.follow(piece.run);
        schedule_.serve_piece(piece.number);
        piece.run = schedule_.add_unordered(piece.device, std::move(run));
    }
    schedule_.order();
    schedule_.serve_piece(Step::no_piece);
}

}  // namespace chorus
