#include "engine/engine_state.hpp"

namespace chorus {
namespace {

Topology topology_of(std::span<Device* const> devices) {
    std::vector<DeviceTraits> traits;
    std::ranges::transform(devices, std::back_inserter(traits), &Device::traits);
    Topology topology(std::move(traits));
    for (DeviceId from = 0; from < devices.size(); ++from) {
        for (DeviceId to = 0; to < devices.size(); ++to) {
            if (from == to) continue;
            const MemoryId source = Topology::memory_of(from);
            const MemoryId target = Topology::memory_of(to);
            topology.add_peer_link(source, target, devices[to]->peer_rate(*devices[from]));
            if (devices[to]->can_relay(*devices[from])) topology.add_relay(source, target);
        }
    }
    return topology;
}

std::vector<std::string> names_of(std::span<Device* const> devices) {
    std::vector<std::string> names;
    std::ranges::transform(devices, std::back_inserter(names), &Device::name);
    return names;
}

}  // namespace

EngineState::EngineState(std::span<Device* const> devices, Policy policy, const Executor::Settings& execution,
                         const Accounting::Settings& accounting, Log log, const Deliver& deliver)
    : log_(log),
      planner_(topology_of(devices)),
      balancer_(planner_, std::move(policy)),
      accounting_(planner_.devices(), names_of(devices), accounting),
      executor_(devices, planner_, address_space_, execution, deliver) {
    balancer_.usage().reset(address_space_, 0);
    for (const DeviceTraits& traits : planner_.devices()) {
        if (!traits.zero_copy)
            link_surcharge_ =
                std::max(link_surcharge_, 1 - traits.link.upload_rate / balancer_.policy().pageable_rate);
    }
}

BufferId EngineState::add_buffer(HostAllocation host, Bytes size, const Pattern& fill) {
    records_.resize(planner_.buffer_count() + 1);
    const BufferId id = planner_.add_buffer(size, std::move(host), fill);
    balancer_.usage().reset(id, fill ? 0 : size);
    executor_.add_buffer(id);
    accounting_.forget(id);
    note_change(id);
    return id;
}

void EngineState::remove_buffer(BufferId id) {
    planner_.remove_buffer(id);
    balancer_.usage().reset(id, 0);
}

/// Nothing throws once the id is free, so a call that has thrown can be made again.
void EngineState::release_buffer(BufferId id) {
    discard(records_[id].writer);
    records_[id].lost = {};
    std::shared_ptr<const void>& memory = garbage_.emplace_back();
    memory = planner_.release_buffer(id);
}

}  // namespace chorus
