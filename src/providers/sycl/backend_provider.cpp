#include "providers/sycl/backend_provider.hpp"

#include "base/error.hpp"
#include "base/hash.hpp"
#include "core/tuning.hpp"
#include "providers/sycl/backend_device.hpp"

#include <cstring>

namespace chorus {
namespace {

using detail::Backend;
using detail::BackendKernel;

class BackendBuild final : public DeviceBuild {
public:
    BackendBuild(Backend& backend, const BackendKernel& kernel, std::span<const Parameter> parameters) {
        identity_ = digest({kernel.name, kernel.type_name});
        KernelSummary& summary = kernels_.emplace_back();
        summary.name = kernel.name;
        summary.observes_groups = false;  // a kernel that can observe groups has an explicit local size
        summary.parameters.assign(parameters.begin(), parameters.end());
        const Backend::Facts facts = backend.facts();
        kernel_->start = kernel.start;
        kernel_->limits = kernel_->utmost_limits = {std::min(facts.info.largest_group, kernel.build(backend)),
                                                    facts.largest_group_sizes};
    }

    const std::string& text() const override { return identity_; }
    bool has_original() override { return true; }
    std::shared_ptr<DeviceKernel> kernel(const std::string& /*name*/, bool /*rewritten*/,
                                         std::uint64_t /*group_items*/) override {
        return kernel_;
    }

private:
    const std::shared_ptr<BackendDeviceKernel> kernel_ = std::make_shared<BackendDeviceKernel>();
};

class BackendContext final : public DeviceContext {
public:
    BackendContext(std::shared_ptr<Backend> backend, PhysicalDevice device)
        : backend_(std::move(backend)), device_(std::move(device)) {}

    Link measure_link() const override try {
        const Bytes size =
            std::clamp<Bytes>(device_.traits.memory.capacity / 2, 1,
                              device_.traits.memory.needs_pinned ? tuning::link_probe_size : mebibyte);
        const HostMemory there = backend_->allocate(size, false);
        if (!there) fail("it has no memory");
        HostMemory here = device_.traits.memory.needs_pinned ? backend_->allocate(size, true) : nullptr;
        if (!here) here = allocate_pageable(size);
        std::memset(here.get(), 0, size);
        const auto best_time = [&](const HostMemory& to, const HostMemory& from, Bytes bytes,
                                   int commands = 1) {
            Seconds best = 1;
            for (int attempt = 0; attempt < tuning::link_probe_attempts; ++attempt) {
                const Seconds begin = steady_now();
                Backend::Started last;
                for (int command = 0; command < commands; ++command)
                    last = backend_->copy({}, to.get(), from.get(), bytes);
                last->wait();
                best = std::min(best, steady_now() - begin);
            }
            return best / commands;
        };
        const Seconds round_trip = best_time(there, here, 1);
        const auto rate = [&](Seconds time) { return real(size) / std::max(time - round_trip, microsecond); };
        return {best_time(there, here, 1, tuning::link_probe_commands), round_trip + tuning::worker_latency,
                rate(best_time(there, here, size)), rate(best_time(here, there, size))};
    } catch (const std::exception& error) {
        fail("{}", error.what());
    }

    std::unique_ptr<Device> make_device(const DeviceTraits& traits, bool traced) const override {
        return std::make_unique<BackendDevice>(backend_, device_.info, traits, traced);
    }

    std::unique_ptr<DeviceBuild> build_function(const BackendKernel& kernel,
                                                std::span<const Parameter> parameters) const override try {
        return std::make_unique<BackendBuild>(*backend_, kernel, parameters);
    } catch (const std::exception& error) {
        fail("{}", error.what());
    }

private:
    const std::shared_ptr<Backend> backend_;
    const PhysicalDevice device_;
};

}  // namespace

std::vector<PhysicalDevice> BackendProvider::enumerate(const Options& options, const Filter& keeps,
                                                       const Log& /*log*/) const {
    if (backends_.empty()) fail("a runtime needs at least one queue");
    std::vector<PhysicalDevice> devices;
    for (unsigned index = 0; index < backends_.size(); ++index) {
        const Backend::Facts facts = backends_[index]->facts();
        PhysicalDevice device{facts.info, {}, {}, facts.info.name, facts.info.name + '|' + facts.info.driver,
                              {},         {}};
        DeviceInfo& info = device.info;
        info.index = index;
        if (backends_.size() > 1) info.name += fmt::format(" (queue {})", index + 1);
        info.in_place = info.in_place && options.zero_copy && options.deadline == 0;
        device.traits = traits_of(info, info.type != "cpu", facts.lanes_times_gigahertz, options);
        device.make_context = [backend = backends_[index]](const PhysicalDevice& self) {
            return std::make_shared<const BackendContext>(backend, self);
        };
        if (!keeps || keeps(info)) devices.push_back(std::move(device));
    }
    return devices;
}

}  // namespace chorus
