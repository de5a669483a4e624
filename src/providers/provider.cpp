#include "providers/provider.hpp"

#include "base/error.hpp"
#include "core/tuning.hpp"
#include "providers/cuda/cuda_provider.hpp"

namespace chorus {

std::unique_ptr<DeviceBuild> DeviceContext::build(const Source& /*source*/,
                                                  const std::shared_ptr<const AnalysisResult>& /*analyzed*/,
                                                  const DiskCache& /*cache*/, bool /*reproducible*/) const {
    fail("it runs no OpenCL C");
}

std::unique_ptr<DeviceBuild> DeviceContext::build_as_written(const Source& /*source*/,
                                                             const std::string& /*reason*/,
                                                             const DiskCache& /*cache*/,
                                                             std::string_view /*saved*/) const {
    fail("it runs no OpenCL C");
}

void DeviceContext::compile_fully(const std::string& /*text*/,
                                  const std::vector<std::string>& /*options*/) const {
    fail("it runs no OpenCL C");
}

MacroAnswers DeviceContext::ask_macros(const std::vector<std::string>& /*names*/,
                                       const std::string& /*options*/, const DiskCache& /*cache*/) const {
    fail("it runs no OpenCL C");
}

std::string DeviceContext::check_source(const Source& /*source*/, bool /*links*/) const {
    fail("it runs no OpenCL C");
}

std::unique_ptr<DeviceBuild> DeviceContext::build_function(const detail::BackendKernel& /*kernel*/,
                                                           std::span<const Parameter> /*parameters*/) const {
    fail("it runs no C++ functions");
}

Providers default_providers() {
    return {std::make_shared<cuda::CudaProvider>()};
}

std::vector<PhysicalDevice> enumerate_devices(const Options& options, const Providers& providers,
                                              const Provider::Filter& keeps, const Log& log) {
    std::vector<PhysicalDevice> all;
    for (const auto& provider : providers) {
        const auto own = std::ssize(all);
        for (PhysicalDevice& found : provider->enumerate(options, keeps, log)) {
            PhysicalDevice& device = all.emplace_back(std::move(found));
            const auto first_with_same = [&](auto key) {
                return std::ranges::find(all.begin() + own, all.end(), key(device), key) - all.begin();
            };
            device.hardware = DeviceId(first_with_same([](const PhysicalDevice& d) { return d.info.index; }));
            device.traits.device_class = DeviceId(first_with_same(std::mem_fn(&PhysicalDevice::class_key)));
            device.traits.memory.pinning_domain =
                PinningDomain(device.shares_pinned_memory ? first_with_same([](const PhysicalDevice& d) {
                    return std::tie(d.info.platform, d.provider);
                })
                                                          : std::ssize(all) - 1);
        }
    }

    if (all.empty()) return all;
    const auto rank = [](const PhysicalDevice& device) {
        return std::pair(device.info.type != "cpu", device.traits.nominal_speed);
    };
    const PhysicalDevice& strongest = *std::ranges::max_element(all, {}, rank);
    for (PhysicalDevice& device : all)
        device.is_lead =
            device.is_akin_to(strongest) &&
            device.traits.nominal_speed >= tuning::least_lead_speed * strongest.traits.nominal_speed;
    return all;
}

DeviceTraits traits_of(const DeviceInfo& info, bool is_discrete, double lanes_times_gigahertz,
                       const Options& options) {
    const bool is_cpu = info.type == "cpu";
    DeviceTraits traits;
    // The driver, the code and any display need some memory too.
    traits.memory.capacity = info.memory - info.memory / tuning::reserved_memory_divisor;
    if (options.memory_limit != 0)
        traits.memory.capacity = std::min<Bytes>(traits.memory.capacity, options.memory_limit);
    traits.memory.largest_block = info.largest_allocation;
    traits.zero_copy = info.in_place;
    traits.memory.needs_pinned = is_discrete;
    traits.memory.always_staged = options.deadline > 0;
    traits.overlaps = is_discrete && options.overlap;
    traits.memory.shares_blocks = true;
    traits.units = info.compute_units;
    traits.busy_items = is_cpu ? 1 : traits.units * tuning::busy_items_per_unit;
    traits.efficient_items = is_cpu ? 1 : traits.units * tuning::efficient_items_per_unit;
    traits.nominal_speed = real(info.compute_units) * lanes_times_gigahertz;
    return traits;
}

}  // namespace chorus
