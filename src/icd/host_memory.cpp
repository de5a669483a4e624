#include "icd/host_memory.hpp"

#include <atomic>
#include <map>

namespace chorus::icd {
namespace {

struct Exposed {
    Bytes size;
    BufferId buffer;
    std::weak_ptr<Memory> owner;
};

struct Index {
    std::mutex mutex;
    std::map<std::uintptr_t, Exposed> by_address;
};

Index& exposed() {
    static auto* const index = new Index;  // it is used while statics are destroyed
    return *index;
}

std::uintptr_t address_of(const void* pointer) {
    return reinterpret_cast<std::uintptr_t>(pointer);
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

HostEnd host_end(const void* pointer, Pitches pitches, const Sizes& extent) {
    const std::uintptr_t address = address_of(pointer);
    HostEnd end{{the_engine().address_space(), address, pitches}, nullptr};
    const Bytes last = end.place.hull(extent).end;

    Index& index = exposed();
    const std::lock_guard lock(index.mutex);
    const auto after = index.by_address.upper_bound(address);
    if (after == index.by_address.begin()) return end;
    const auto& [start, found] = *std::prev(after);
    if (last <= start + found.size) end.owner = found.owner.lock();
    if (end.owner) end.place = {found.buffer, address - start, pitches};
    return end;
}

void note_exposed(Memory& memory) {
    if (memory.parent) return note_exposed(*memory.parent);
    Index& index = exposed();
    const std::lock_guard lock(index.mutex);
    index.by_address.try_emplace(address_of(memory.storage->memory),
                                 Exposed{memory.size, memory.storage->id, memory.weak_from_this()});
}

void forget_exposed(const Memory& memory) {
    Index& index = exposed();
    const std::lock_guard lock(index.mutex);
    const auto found = index.by_address.find(address_of(memory.storage->memory));
    if (found != index.by_address.end() && found->second.buffer == memory.storage->id)
        index.by_address.erase(found);
}

void load_contents(const Lattice& target, const void* pointer, Pitches pitches, const Sizes& extent) {
    const HostEnd source = host_end(pointer, pitches, extent);
    Loading::State state;
    the_engine().transfer({Transfer::Kind::write, passages(source.place, target, extent)},
                          std::make_unique<Loading>(state));
    the_engine().wait_for([&] { return state.over.load(); });
    if (!state.error.empty()) throw Error(state.error);
}

}  // namespace chorus::icd
