#include "frontends/icd/host_memory.hpp"

#include "frontends/icd/device.hpp"

#include <atomic>
#include <map>

namespace chorus::icd {
namespace {

ByteRange addresses_of(const void* pointer, Bytes size) {
    const auto address = reinterpret_cast<std::uintptr_t>(pointer);
    return {address, saturating_add(address, size)};
}

ByteRange addresses_of(const Memory& memory) {
    return addresses_of(memory.storage->memory, memory.size);
}

/// One of the engine's buffers that some of the program's memory belongs to.
struct Owner {
    BufferId buffer;
    Bytes address;                   ///< Of the buffer's first byte.
    std::shared_ptr<Memory> memory;  ///< Null for the address space.
};

/// Addresses with the same owners. There are several only where buffers' host pointers overlap.
struct Segment {
    ByteRange addresses;
    SmallVector<Owner, 1> owners;  ///< The newest first.
};

/// An interval map from addresses to the buffers that are exposed there.
class ExposedMemory {
public:
    static ExposedMemory& get() {
        static auto* const only = new ExposedMemory;  // leaked: static destructors may use it
        return *only;
    }

    void add(Memory& memory) {
        const ByteRange range = addresses_of(memory);
        const std::lock_guard lock(mutex_);
        const auto last = boundary_at(range.end);
        for (auto next = boundary_at(range.begin); next != last; ++next)
            next->second.insert(next->second.begin(),
                                {memory.storage->id, range.begin, memory.weak_from_this()});
    }

    void remove(const Memory& memory) {
        const ByteRange range = addresses_of(memory);
        const std::lock_guard lock(mutex_);
        for (auto next = boundaries_.find(range.begin);
             next != boundaries_.end() && next->first <= range.end;) {
            std::erase_if(next->second,
                          [&](const Entry& entry) { return entry.buffer == memory.storage->id; });
            const bool changes_nothing = next == boundaries_.begin()
                                             ? next->second.empty()
                                             : std::ranges::equal(std::prev(next)->second, next->second, {},
                                                                  &Entry::buffer, &Entry::buffer);
            next = changes_nothing ? boundaries_.erase(next) : std::next(next);
        }
    }

    /// The segments that cover `range`, in address order.
    SmallVector<Segment, 1> segments(ByteRange range, BufferId address_space) {
        SmallVector<Segment, 1> result;  // declared first, so that no owner is destroyed under the lock
        const std::lock_guard lock(mutex_);
        for (auto after = boundaries_.upper_bound(range.begin); !range.empty(); ++after) {
            const Bytes end = after == boundaries_.end() ? range.end : std::min(after->first, range.end);
            Segment& segment = result.emplace_back(Segment{{std::exchange(range.begin, end), end}, {}});
            for (const Entry& entry : entries_before(after)) {
                if (auto memory = entry.memory.lock())
                    segment.owners.push_back({entry.buffer, entry.address, std::move(memory)});
            }
            if (segment.owners.empty()) segment.owners.push_back({address_space, 0, nullptr});
            if (after == boundaries_.end()) break;
        }
        return result;
    }

private:
    struct Entry {
        BufferId buffer;
        Bytes address;
        std::weak_ptr<Memory> memory;
    };
    /// Each key's entries hold from that address up to the next key.
    using Boundaries = std::map<Bytes, std::vector<Entry>>;

    std::span<const Entry> entries_before(Boundaries::const_iterator boundary) const {
        return boundary == boundaries_.begin() ? std::span<const Entry>() : std::prev(boundary)->second;
    }

    Boundaries::iterator boundary_at(Bytes address) {
        const auto after = boundaries_.upper_bound(address);
        const std::span<const Entry> entries = entries_before(after);
        return boundaries_.try_emplace(after, address, entries.begin(), entries.end());
    }

    std::mutex mutex_;
    Boundaries boundaries_;
};

BufferRange range_in(const Owner& owner, ByteRange addresses) {
    return {owner.buffer, {addresses.begin - owner.address, addresses.end - owner.address}};
}

/// Hazards are tracked per buffer. So where memory has several owners, the transfer goes through one of them,
/// and is ordered after the work on all.
const Owner& choose_owner(const Segment& segment, BufferId preferred) {
    if (segment.owners.size() > 1) {
        SmallVector<BufferRange> aliases;
        for (const Owner& owner : segment.owners) aliases.push_back(range_in(owner, segment.addresses));
        the_engine().order_host_uses(std::move(aliases));
    }
    const Owner* const chosen = std::ranges::find(segment.owners, preferred, &Owner::buffer);
    return chosen == segment.owners.end() ? segment.owners.front() : *chosen;
}

class Loading final : public Observer {
public:
    struct State {
        std::atomic<bool> over = false;
        std::string error;
    };

    explicit Loading(State& state) : state_(state) {}

    void finished(const Outcome& outcome) override {
        state_.error = outcome.error;
        state_.over = true;
    }

private:
    State& state_;
};

}  // namespace

void transfer_with_host(Transfer::Kind kind, const PitchedRegion& region, const void* pointer,
                        Pitches pitches, const Sizes& extent, std::unique_ptr<Observer> observer) {
    const PitchedRegion host{the_engine().address_space(), reinterpret_cast<std::uintptr_t>(pointer),
                             pitches};
    const SmallVector<CopyRegion, 1> whole = copy_regions(host, region, extent);
    const SmallVector<Segment, 1> segments = ExposedMemory::get().segments(host.hull(extent), host.buffer);
    const bool reads = kind == Transfer::Kind::read;

    Transfer transfer{kind, {}};
    bool is_in_place = true;
    for (const Segment& segment : segments) {
        const Owner& owner = choose_owner(segment, region.buffer);
        for (const CopyRegion& copy : whole) {
            for (const CopyRegion& part : copy.leaving(segment.addresses)) {
                const Box in_owner = part.from.at(part.from.first.begin - owner.address);
                is_in_place = is_in_place && owner.buffer == part.target && in_owner == part.to;
                transfer.regions.push_back(reads ? CopyRegion{part.target, part.to, owner.buffer, in_owner}
                                                 : CopyRegion{owner.buffer, in_owner, part.target, part.to});
            }
        }
    }
    if (!is_in_place) return the_engine().transfer(std::move(transfer), std::move(observer));
    // Reading or writing a buffer at its own host pointer is OpenCL's way to synchronize the two.
    the_engine().access(region.buffer, region.bytes(extent), reads ? Access::read : Access::overwrite,
                        std::move(observer));
}

void load_contents(const PitchedRegion& target, const void* pointer, Pitches pitches, const Sizes& extent) {
    Loading::State state;
    transfer_with_host(Transfer::Kind::write, target, pointer, pitches, extent,
                       std::make_unique<Loading>(state));
    the_engine().wait_for([&] { return state.over.load(); });
    if (!state.error.empty()) throw Error(state.error);
}

void follow_earlier_owners(const Memory& memory) {
    SmallVector<BufferRange> aliases{{memory.storage->id, {0, memory.size}}};
    const auto segments = ExposedMemory::get().segments(addresses_of(memory), the_engine().address_space());
    for (const Segment& segment : segments) {
        for (const Owner& owner : segment.owners) aliases.push_back(range_in(owner, segment.addresses));
    }
    the_engine().order_host_uses(std::move(aliases));
}

void note_exposed(Memory& memory) {
    if (memory.parent) return note_exposed(*memory.parent);
    std::call_once(memory.exposure, [&] {
        ExposedMemory::get().add(memory);
        memory.is_exposed = true;
        if (!has_unified_memory()) return;
        const bool may_be_constant = memory.host_pointer != nullptr && (memory.flags & CL_MEM_READ_ONLY) != 0;
        the_engine().share_with_host(memory.storage->id,
                                     may_be_constant ? HostSharing::input : HostSharing::full);
    });
}

void forget_exposed(const Memory& memory) {
    if (memory.is_exposed) ExposedMemory::get().remove(memory);
}

}  // namespace chorus::icd
