#include "engine/merger.hpp"

#include "base/error.hpp"
#include "exec/merge.hpp"

#include <cstring>

namespace chorus {
namespace {

/// A list of changes begins with their count, in the place of an entry.
ByteRange list_bytes(std::uint64_t count) {
    return {0, (1 + count) * sizeof(Change)};
}

std::uint64_t room_for_changes(Bytes compared) {
    return compared / tuning::change_list_divisor / sizeof(Change);
}

Bytes unit_of(const Use& use) {
    return std::min<Bytes>(use.merging.element, sizeof Change::value);
}

bool is_compared(const Use& use) {
    return use.access == Access::merge || use.access == Access::speculate;
}

void apply(const detail::Combiner& combiner, std::byte* into, const std::byte* from, Bytes size) {
    try {
        combiner.combine(into, from, size);
    } catch (const std::exception& error) {
        fail("an operator threw: {}", error.what());
    }
}

}  // namespace

Merger::Merger(EngineState& state, Task& task, HelperCalls& helpers, const Launch& launch,
               std::span<const DeviceId> devices)
    : state_(state),
      task_(task),
      helpers_(helpers),
      launch_(launch),
      copies_(make_copies(devices)),
      changes_(launch.view.footprint->uses.size() * devices.size()),
      joined_lists_(launch.view.footprint->uses.size()) {
    const auto add_list = [&](std::uint64_t room) {
        const BufferId list = add_device_temporary(state_, task_, list_bytes(room).end);
        state_.planner().set_purpose(list, Purpose::private_copy);
        return list;
    };
    for (std::size_t index = 0; index < joined_lists_.size(); ++index) {
        if (!may_list_changes(index, devices)) continue;
        const std::uint64_t room = room_for_changes(listed_range(index).size());
        for (std::size_t share = 0; share < devices.size(); ++share)
            changes(share, index).list = add_list(room);
        joined_lists_[index] = add_list(room * devices.size());
    }
}

bool Merger::copies_on_devices(Slot slot, std::span<const DeviceId> devices) const {
    const Planner& planner = state_.planner();
    const Directory& buffer = planner.directory(launch_.view.buffers[slot]);
    // A device holds the buffer, its private copy, its own list of changes and the joined one at once.
    const Bytes at_once =
        2 * buffer.size + (1 + devices.size()) * (buffer.size / tuning::change_list_divisor + kibibyte);
    const auto has_room = [&](DeviceId device) {
        const MemoryTraits& memory = planner.devices()[device].memory;
        return planner.demand().holds_all_buffers(Topology::memory_of(device)) &&
               at_once <= memory.capacity && buffer.size <= memory.largest_block;
    };
    const auto is_worth_it = [&](const Use& own) {
        return own.slot == slot && is_compared(own) &&
               own.elements(launch_.view.footprint->shape.whole()).hull().size() >=
                   tuning::least_compared_on_device;
    };
    return buffer.sharing == HostSharing::none &&
           std::ranges::any_of(launch_.view.footprint->uses, is_worth_it) &&
           std::ranges::all_of(devices, has_room) && std::ranges::any_of(devices, [&](DeviceId device) {
               return !planner.devices()[device].zero_copy;
           });
}

bool Merger::may_list_changes(std::size_t index, std::span<const DeviceId> devices) const {
    const Use& own = use(index);
    return is_compared(own) && copies_.origin(own.slot) == PrivateCopies::Origin::device &&
           !own.may_blend() && listed_range(index).size() / unit_of(own) <= INT32_MAX &&
           std::ranges::all_of(devices, [&](DeviceId device) { return helpers_.run_on(device); });
}

bool Merger::keeps_uncontested_bytes(std::size_t index) const {
    return use(index).access == Access::merge &&
           copies_.origin(use(index).slot) == PrivateCopies::Origin::device;
}

PrivateCopies Merger::make_copies(std::span<const DeviceId> devices) {
    using enum PrivateCopies::Origin;
    const LaunchFootprint& footprint = *launch_.view.footprint;
    const std::span<const BufferId> buffers = launch_.view.buffers;
    std::vector<PrivateCopies::Origin> origins;
    for (Slot slot = 0; slot < buffers.size(); ++slot) {
        const bool is_kept = slot < launch_.partials.size() && launch_.partials[slot];
        origins.push_back(is_kept ? kept : copies_on_devices(slot, devices) ? device : host);
    }
    std::vector<PrivateCopies::Share> shares;
    for (const DeviceId own : devices) {
        PrivateCopies::Share& share =
            shares.emplace_back(PrivateCopies::Share{own, {buffers.begin(), buffers.end()}});
        for (Slot slot = 0; slot < buffers.size(); ++slot) {
            if (!footprint.has_private_copies(slot)) continue;
            const Bytes size = state_.planner().directory(buffers[slot]).size;
            share.buffers[slot] = origins[slot] == kept     ? launch_.partials[slot]->by_device[own].value()
                                  : origins[slot] == device ? add_device_temporary(state_, task_, size)
                                                            : add_temporary(state_, task_, size);
            state_.planner().set_purpose(share.buffers[slot], Purpose::private_copy);
        }
    }
    std::vector<Pattern> identities;
    identities.reserve(footprint.uses.size());
    for (const Use& own : footprint.uses) {
        identities.push_back(own.access != Access::accumulate ? nullptr
                             : own.merging.reduction          ? identity_of(own.merging)
                                                     : std::make_shared<const std::vector<std::byte>>(
                                                           launch_.combiners[own.slot]->identity));
    }
    return {state_.planner(), launch_.view, std::move(shares), std::move(origins), std::move(identities)};
}

void Merger::list_changes(std::size_t index) {
    const ByteSet compared = keeps_uncontested_bytes(index) ? copies_.contested(index) : listed_range(index);
    Bytes size = 0;
    for (const PrivateCopies::Share& share : copies_.shares())
        size += (share.written[index] & compared).size();
    // So few bytes travel in less time than the host would wait for their lists.
    if (keeps_uncontested_bytes(index) &&
        real(size) <= std::max(real(tuning::least_compared_on_device),
                               tuning::least_merged_part * real(listed_range(index).size())))
        return joined_lists_[index].reset();
    for (std::size_t share = 0; share < copies_.shares().size(); ++share) {
        changes(share, index).room = room_for_changes(size / copies_.shares().size());
        list_changes(share, index, copies_.shares()[share].written[index] & compared);
    }
}

void Merger::list_changes(std::size_t share, std::size_t index, const ByteSet& bytes) {
    const PrivateCopies::Share& own = copies_.shares()[share];
    const Changes& found = changes(share, index);
    const Slot slot = use(index).slot;
    const Bytes element = use(index).merging.element;
    const BufferId list = found.list.value();
    // The entries are never read before they are written, so they count as zeros, which need not be uploaded.
    state_.planner().transfers().fill(list, list_bytes(found.room),
                                      std::make_shared<const std::vector<std::byte>>(1));
    for (const ByteRange range : bytes) {
        helpers_.plan({.helper = Helper::find_changes,
                       .device = own.device,
                       .buffers = {{list, Access::update, list_bytes(found.room)},
                                   {own.buffers[slot], Access::read, range},
                                   {launch_.view.buffers[slot], Access::read, range}},
                       .numbers = {range.begin, range.end, element, listed_range(index).begin, found.room},
                       .elements = range.size() / element});
    }
    state_.planner().host_access(list, list_bytes(0), Access::read);
}

bool Merger::find_changes() {
    bool waits = false;
    for (std::size_t index = 0; index < joined_lists_.size(); ++index) {
        const bool is_contested = use(index).access == Access::speculate;
        if (joined_lists_[index]) list_changes(index);
        for (const PrivateCopies::Share& own : copies_.shares()) {
            for (const ByteRange range :
                 is_contested && !joined_lists_[index] ? own.written[index] : ByteSet()) {
                state_.planner().merge({{own.buffers[use(index).slot]},
                                        launch_.view.buffers[use(index).slot],
                                        range,
                                        index,
                                        step::Merge::Kind::comparison});
            }
        }
        waits = waits || is_contested || joined_lists_[index];
    }
    return waits;
}

std::uint64_t Merger::count_of(const Changes& found) const {
    if (!found.list) return found.differs ? 1 : 0;
    Change header{};
    std::memcpy(&header, state_.planner().directory(*found.list).host.memory.get(), sizeof header);
    return header.index;
}

std::vector<bool> Merger::contenders(std::optional<Slot> slot) const {
    std::vector<bool> has_changed(copies_.shares().size());
    for (std::size_t index = 0; index < joined_lists_.size(); ++index) {
        if (use(index).access != Access::speculate || use(index).slot != slot.value_or(use(index).slot))
            continue;
        for (std::size_t share = 0; share < has_changed.size(); ++share)
            has_changed[share] = has_changed[share] || count_of(changes(share, index)) > 0;
    }
    return has_changed;
}

/// False if some list has overflowed.
bool Merger::join_lists(std::size_t index) {
    const BufferId target = launch_.view.buffers[use(index).slot];
    step::Merge merge{{}, target, listed_range(index), index, step::Merge::Kind::change_lists};
    std::vector<ByteRange> lists;
    std::vector<Planner::Replica> replicas;
    ByteSet merged;
    std::uint64_t total = 0;
    for (std::size_t share = 0; share < copies_.shares().size(); ++share) {
        const PrivateCopies::Share& own = copies_.shares()[share];
        const Changes& found = changes(share, index);
        const std::uint64_t count = count_of(found);
        if (count > found.room) return false;
        total += count;
        merge.sources.push_back(found.list.value());
        lists.push_back(list_bytes(count));
        merged.add(own.written[index]);
        if (!state_.devices()[own.device].zero_copy) replicas.push_back({own.device, own.written[index]});
    }
    sent_ += total * sizeof(Change);
    if (total == 0) return true;
    // The merge takes its whole range to the host, and that must not hold bytes which the program may have
    // mapped.
    if (!use(index).merging.writable.contains(merge.range)) return false;

    const BufferId joined = merge.sources.emplace_back(joined_lists_[index].value());
    lists.push_back(list_bytes(total));
    const Bytes origin = merge.range.begin;
    state_.planner().merge_change_lists(std::move(merge), merged, lists, replicas);
    for (const auto& [device, bytes] : replicas) {
        for (const ByteRange range : bytes) {
            helpers_.plan({.helper = Helper::apply_changes,
                           .device = device,
                           .buffers = {{target, Access::update, range}, {joined, Access::read, lists.back()}},
                           .numbers = {range.begin, range.end, unit_of(use(index)), origin, total},
                           .elements = total,
                           .is_replica = true});
        }
    }
    return true;
}

void Merger::join() {
    for (std::size_t index = 0; index < joined_lists_.size(); ++index) {
        for (const PrivateCopies::Share& share : copies_.shares()) copied_ += share.written[index].size();
        if (keeps_uncontested_bytes(index)) copies_.copy_back_uncontested(index);
        if (joined_lists_[index] && join_lists(index)) continue;
        for (const PrivateCopies::Share& share : copies_.shares()) sent_ += share.written[index].size();
        if (use(index).access != Access::speculate) copies_.merge_on_host(index);
        for (std::size_t share = 0; use(index).access == Access::speculate && share < copies_.shares().size();
             ++share) {
            if (count_of(changes(share, index)) > 0) copies_.merge_on_host(index, share);
        }
    }
}

std::optional<double> Merger::merged_part() const {
    if (copied_ == 0 ||
        std::ranges::any_of(launch_.partials, [](const auto& kept) { return kept != nullptr; }))
        return std::nullopt;
    return std::clamp(real(sent_) / real(copied_), tuning::least_merged_part, 1.0);
}

CopyPool::Work Merger::work_for(const step::Merge& merge, std::byte* target,
                                const SmallVector<std::byte*>& sources) const {
    const Use& own = use(merge.use);
    const Bytes start = merge.range.begin;
    if (merge.kind == step::Merge::Kind::comparison) {
        const auto share = std::ranges::find(copies_.shares(), merge.sources.front(),
                                             [&](const auto& one) { return one.buffers[own.slot]; });
        const Changes& found = changes(static_cast<std::size_t>(share - copies_.shares().begin()), merge.use);
        return {merge.range.size(), merge_block,
                [&found, old = target + start, copy = sources.front() + start](Bytes offset, Bytes size) {
                    if (std::memcmp(old + offset, copy + offset, size) != 0) found.differs = true;
                }};
    }
    if (merge.kind == step::Merge::Kind::change_lists) {
        std::vector<std::span<const Change>> lists;
        Bytes size = 0;
        for (const std::byte* source : std::span(sources).first(sources.size() - 1)) {
            const auto* const entries = reinterpret_cast<const Change*>(source);
            size += lists.emplace_back(entries + 1, entries->index).size_bytes();
        }
        return {size, size,
                [lists, into = target + start, unit = unit_of(own),
                 joined = reinterpret_cast<Change*>(sources.back())](Bytes, Bytes) {
                    apply_changes(into, unit, lists, joined + 1);
                }};
    }
    const bool declared = own.access == Access::accumulate && !own.merging.reduction;
    const detail::Combiner* const combiner = declared ? launch_.combiners[own.slot].get() : nullptr;
    return {
        merge.range.size(), declared ? combiner->identity.size() : merge_block,
        [this, &own, combiner, target, start,
         copies = SmallVector<const std::byte*>(sources.begin(), sources.end())](Bytes offset, Bytes size) {
            const Bytes at = start + offset;
            if (is_compared(own)) {
                if (!merge_changes(target, copies, {at, at + size}, own.merging)) blended_ = true;
                return;
            }
            for (const std::byte* copy : copies) {
                if (combiner != nullptr) {
                    apply(*combiner, target + at, copy + at, size);
                } else {
                    combine(target + at, copy + at, size, own.merging);
                }
            }
        },
        declared && !combiner->op};
}

}  // namespace chorus
