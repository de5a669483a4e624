#include "support/rig.hpp"

#include "runtime/memory_fit.hpp"

#include <algorithm>

namespace chorus::test {

Spec card(double speed, Bytes memory) {
    Spec spec;
    spec.traits = {
        .memory = {.capacity = memory, .largest_block = memory, .needs_pinned = true, .shares_blocks = true},
        .overlaps = true};
    spec.traits.link.upload_rate = spec.traits.link.download_rate = 20e9;
    spec.speed = [speed](Seconds) { return speed; };
    return spec;
}

Spec processor(double speed) {
    Spec spec = card(speed);
    spec.traits.zero_copy = true;
    spec.traits.memory.needs_pinned = spec.traits.overlaps = false;
    return spec;
}

std::vector<Spec> twins(std::size_t count, const Spec& spec) {
    std::vector specs(count, spec);
    return specs;
}

std::vector<Spec> unlike(std::vector<Spec> specs) {
    for (DeviceId index = 0; index < specs.size(); ++index) specs[index].traits.device_class = index;
    return specs;
}

Shape line_of(std::uint64_t items, std::uint64_t local) {
    return {1, {items, 1, 1}, {local, 1, 1}};
}

Shape plane_of(std::uint64_t width, std::uint64_t height) {
    return {2, {width, height, 1}, {std::min<std::uint64_t>(width, 64), 2, 1}};
}

Rig::Rig(std::vector<Spec> specs, Mode mode, Policy policy, const Host& host)
    : mode_(mode), clock_(host.copy_rate) {
    VirtualClock* const clock = mode == Mode::threaded ? nullptr : &clock_;
    std::vector<Device*> devices;
    for (Spec& spec : specs) {
        spec.name += ' ' + std::to_string(devices.size());
        spec.seed += devices.size();
        spec.holds_data = mode != Mode::times_only;
        devices.push_back(&devices_.emplace_back(spec, clock));
    }
    if (!host.trace.empty()) {
        trace::RuntimeFacts facts = describe_devices(devices);
        facts.simulated = clock != nullptr;
        facts.fixed_shares = !policy.shares.empty();
        recorder_ = std::make_unique<trace::Recorder>(
            std::make_shared<trace::TraceFile>(host.trace), facts,
            [clock] { return clock != nullptr ? clock->now() : steady_now(); });
    }
    engine_.emplace(devices,
                    Engine::Settings{std::move(policy),
                                     {.copy_threads = 2, .simulation = clock, .recorder = recorder_.get()}});
}

BufferId Rig::buffer(std::uint64_t words, bool pinned) {
    const HostMemory memory = allocate_pageable(words * sizeof(Word));
    const std::span contents(reinterpret_cast<Word*>(memory.get()), words);
    if (mode_ != Mode::times_only) std::ranges::fill(contents, 0);
    const BufferId id = engine_->add_buffer({memory, pinned ? std::optional(PinningDomain()) : std::nullopt},
                                            contents.size_bytes());
    const std::lock_guard lock(mutex_);
    memories_[id] = contents;
    return id;
}

std::span<Rig::Word> Rig::host(BufferId id, Access access, std::uint64_t first, std::uint64_t count) {
    std::unique_lock lock(mutex_);
    const std::span<Word> words =
        memories_.at(id).subspan(first, std::min(count, memories_.at(id).size() - first));
    lock.unlock();
    engine_->access(id, ByteRange{first * sizeof(Word), first * sizeof(Word) + words.size_bytes()}, access);
    return words;
}

Rig::Kernel Rig::kernel(Seconds per_item) const {
    Kernel kernel{{}, std::make_shared<ThrottledProfile>(devices_.size())};
    kernel.code.cost = [per_item](const Chunk& c) {
        return per_item * real((c.end[0] - c.begin[0]) * (c.end[1] - c.begin[1]) * (c.end[2] - c.begin[2]));
    };
    return kernel;
}

LaunchRequest Rig::request(Kernel& kernel, const Shape& shape, const std::vector<Argument>& arguments) {
    LaunchRequest request;
    LaunchFootprint footprint{shape, {}};
    for (const Argument& argument : arguments) {
        const std::lock_guard lock(mutex_);
        const auto slot =
            static_cast<Slot>(std::ranges::find(request.buffers, argument.buffer) - request.buffers.begin());
        if (slot == request.buffers.size()) request.buffers.push_back(argument.buffer);
        request.operands.push_back({.slot = slot});
        const Extent extent = argument.sweep ? Extent({argument.sweep(shape)})
                                             : Extent(argument.footprint, shape, sizeof(Word),
                                                      memories_.at(argument.buffer).size_bytes());
        footprint.uses.push_back({slot, argument.access, extent, 0, argument.merging});
        if (!argument.combiner) continue;
        request.combiners.resize(arguments.size());
        request.combiners[slot] = argument.combiner;
    }
    auto known =
        std::ranges::find_if(kernel.footprints, [&](const auto& other) { return *other == footprint; });
    if (known == kernel.footprints.end())
        known = kernel.footprints.insert(known, std::make_shared<LaunchFootprint>(footprint));

    const auto spec = std::make_shared<LaunchSpec>();
    spec->name = "kernel";
    for (Slot slot = 0; slot < request.buffers.size(); ++slot)
        spec->slot_names.push_back("buffer " + std::to_string(slot + 1));
    spec->parameter_names = spec->slot_names;
    spec->profile = kernel.profile;
    spec->footprint = *known;
    spec->cuts.may_fold = true;
    spec->is_deterministic = true;
    spec->has_one_build = kernel.may_be_replayed && devices_.size() == 1;
    const bool is_inferred =
        std::ranges::all_of(arguments, [](const Argument& argument) { return argument.sweep != nullptr; });
    for (unsigned axis = 0; is_inferred && axis < shape.axis(); ++axis) {
        LaunchFootprint other = footprint;
        other.shape.chosen_axis = axis;
        for (std::size_t index = 0; index < arguments.size(); ++index)
            other.uses[index].extent = Extent({arguments[index].sweep(other.shape)});
        if (!other.overlapping_write())
            spec->cuts.others.push_back(std::make_shared<LaunchFootprint>(std::move(other)));
    }
    spec->whole = footprint.overlapping_write().has_value();
    if (spec->whole)
        std::tie(spec->strategy, spec->reason) = std::pair(Strategy::whole, "its writes overlap");
    spec->kernels.assign(devices_.size(), std::make_shared<SimulatedKernel>(kernel.code));
    request.spec = spec;
    const auto find_eligible = [&] {
        for (DeviceId device = 0; device < devices_.size(); ++device) {
            if (engine_->excess_demand(device, request.view()).empty()) spec->eligible.push_back(device);
        }
    };
    find_eligible();
    if (!spec->eligible.empty()) {
        spec->may_be_replayed = kernel.may_be_replayed && spec->runs_as_plain_calls();
        return request;
    }
    std::vector<DeviceId> all(devices_.size());
    for (DeviceId device = 0; device < all.size(); ++device) all[device] = device;
    spec->storage.images.resize(request.buffers.size());
    detail::MemoryFit(*engine_, request, *spec).leave_on_host(all, spec->storage);
    find_eligible();
    return request;
}

std::shared_ptr<LaunchTask> Rig::launch(Kernel& kernel, const Shape& shape,
                                        const std::vector<Argument>& arguments) {
    LaunchRequest made = request(kernel, shape, arguments);
    return made.spec->eligible.empty() ? nullptr : engine_->launch(std::move(made));
}

Bytes Rig::moved(std::size_t device, Queue queue) {
    Bytes total = 0;
    for (const SimulatedDevice::Event& event : devices_[device].timeline())
        total += event.queue == queue ? event.bytes : 0;
    return total;
}

}  // namespace chorus::test
