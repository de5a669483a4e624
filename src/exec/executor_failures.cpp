// What the executor does once a step has failed, or a device has fallen silent.

#include "base/error.hpp"
#include "base/overloaded.hpp"
#include "exec/executor.hpp"

#include <algorithm>

namespace chorus {

void Executor::note_failure(DeviceIndex device, const std::string& error) {
    if (device == the_host) {
        if (!has_wreckage()) wreckage_.cause = error;
        return;
    }
    DeviceEntry& entry = devices_[device];
    if (entry.failed) return;
    entry.failure = fmt::format("{} failed: {}", entry.device->name(), error);
    entry.failed = any_device_failed_ = true;
    if (!has_wreckage()) wreckage_.cause = entry.failure;
    wreckage_.failed_devices.push_back(device);
    host_pool_.stop_using(*entry.device);
}

bool Executor::watch(Seconds deadline) {
    bool any_work = false;
    for (DeviceIndex device = 0; device < devices_.size(); ++device) {
        DeviceEntry& entry = devices_[device];
        any_work = any_work || entry.unfinished > 0;
        if (entry.unfinished == 0 || ++entry.silent_watches <= watches_per_deadline) continue;
        note_failure(device, fmt::format("it finished nothing within the deadline of {} s", deadline));
        entry.abandoned = true;
        entry.unfinished = 0;
        graph_.fail_submitted(device, entry.failure);
    }
    return any_work;
}

bool Executor::is_doomed(const StepGraph::Node& node) const {
    const Step& step = node.step;
    if (step.device != the_host && has_failed(step.device)) return true;
    if (const auto* copy = std::get_if<step::Copy>(&step.action))
        return is_spoilt(copy->source) ||
               (copy->from.space == Location::Space::staging && is_spoilt(copy->target));
    std::span<const BufferId> inputs;
    if (const auto* merge = std::get_if<step::Merge>(&step.action)) {
        if (is_spoilt(merge->target)) return true;
        inputs = merge->sources;
    }
    if (std::holds_alternative<step::Run>(step.action)) inputs = node.owner->launch()->buffers(step.device);
    return std::ranges::any_of(inputs, [&](BufferId id) { return is_spoilt(id); });
}

void Executor::spoil_outputs(const StepGraph::Node& node) {
    const auto spoil = [&](BufferId id) -> Damage& { return wreckage_.damage[id]; };
    std::visit(Overloaded{
                   [&](const step::Copy& copy) {
                       const bool only_moves = copy.source == copy.target && copy.source != address_space_;
                       const Location::Space to = copy.to.space;
                       // A device that never got some bytes is no reason to doubt them where they are.
                       if (only_moves && to == Location::Space::block && has_failed(node.step.device)) return;
                       Damage& damage = spoil(copy.target);
                       if (only_moves && to != Location::Space::staging)
                           (to == Location::Space::host ? damage.on_host : damage.on_devices)
                               .add(ByteSet(copy.landing));
                   },
                   [&](const step::Merge& merge) { spoil(merge.target); },
                   [&](const step::Run&) {
                       const LaunchDetails& launch = *node.owner->launch();
                       const auto ids = launch.buffers(node.step.device);
                       for (std::size_t slot = 0; slot < ids.size(); ++slot) {
                           if (launch.writes(slot)) spoil(ids[slot]);
                       }
                   },
                   [](const auto&) {},
               },
               node.step.action);
}

Executor::Wreckage Executor::clear_wreckage() {
    return std::exchange(wreckage_, {});
}

}  // namespace chorus
