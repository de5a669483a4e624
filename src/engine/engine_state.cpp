#include "engine/engine_state.hpp"

namespace chorus {
namespace {

std::vector<DeviceTraits> traits_of_all(std::span<Device* const> devices) {
    std::vector<DeviceTraits> traits;
    traits.reserve(devices.size());
    for (const Device* device : devices) traits.push_back(device->traits());
    return traits;
}

double surcharge_of(std::span<Device* const> devices, double copy_rate) {
    double most = 0;
    for (const DeviceTraits& traits : traits_of_all(devices)) {
        if (!traits.zero_copy) most = std::max(most, 1 - traits.link.upload_rate / copy_rate);
    }
    return most;
}

}  // namespace

EngineState::EngineState(std::span<Device* const> members, Policy policy, const Executor::Settings& execution,
                         Log logger, const Deliver& deliver)
    : devices(members.begin(), members.end()),
      log(logger),
      link_surcharge(surcharge_of(members, policy.pageable_rate)),
      planner(traits_of_all(members)),
      balancer(planner, std::move(policy)),
      executor(members, execution, deliver) {}

BufferId EngineState::add_buffer(HostPool::Allocation memory, Bytes size, const Pattern& fill) {
    const BufferId id = planner.add_buffer(size, alignment_of(memory.memory.get()), memory.pinned, fill);
    balancer.reset_buffer(id, fill ? 0 : size);
    recovery.reset_buffer(id, size, next_sequence);
    executor.attach(id, memory.memory.get());
    if (id >= memories.size()) memories.resize(id + 1);
    memories[id] = std::move(memory.memory);
    return id;
}

BufferId EngineState::add_address_space() {
    const BufferId id = planner.add_address_space();
    balancer.reset_buffer(id, 0);
    recovery.reset_buffer(id, 0, 0);
    executor.attach_address_space(id);
    return id;
}

void EngineState::remove_buffer(BufferId id) {
    planner.remove_buffer(id);
    balancer.reset_buffer(id, 0);
}

void EngineState::release_buffer(BufferId id) {
    released.push_back(std::move(memories[id]));
    recovery.reset_buffer(id, 0, next_sequence);
    planner.reuse(id);
}

}  // namespace chorus
