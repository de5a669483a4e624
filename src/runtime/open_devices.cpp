#include "runtime/open_devices.hpp"

#include "base/error.hpp"
#include "base/text.hpp"

namespace chorus::detail {
namespace {

class ClosedDevice final : public Device {
public:
    explicit ClosedDevice(const PhysicalDevice& device)
        : name_(device.info.name), device_class_(device.traits.device_class) {}

    const std::string& name() const override { return name_; }
    DeviceTraits traits() const override { return {.device_class = device_class_}; }
    SubmitCapabilities submit_capabilities() const override { return {}; }
    bool submit(std::span<const Command> /*commands*/) override { return false; }
    void collect(std::vector<Completion>& /*completions*/) override {}
    void drain() noexcept override {}
    std::optional<Seconds> next_due() const override { return std::nullopt; }
    HostMemory allocate_pinned(Bytes /*size*/) override { return nullptr; }

private:
    std::string name_;
    DeviceId device_class_;
};

}  // namespace

std::vector<OpenDevice> open_devices(std::span<const PhysicalDevice> devices, bool traced, const Log& log) {
    std::vector<OpenDevice> opened(devices.size());
    const auto attempt = [&](std::size_t index, const std::function<void()>& step) {
        try {
            if (opened[index].failure.empty()) step();
        } catch (const Error& error) {
            opened[index] = {nullptr, std::make_unique<ClosedDevice>(devices[index]),
                             fmt::format("{} is left out: {}", devices[index].info.name, error.what())};
            log("{}", opened[index].failure);
        }
    };
    in_parallel(devices.size(), [&](std::size_t index) {
        attempt(index, [&] {
            opened[index].context = devices[index].open();
            if (!devices[index].traits.is_deferred) opened[index].context->connect();
        });
    });

    // Links are measured one at a time. Sub-devices and clones share one measurement, so that noise cannot
    // make them seem different.
    std::map<DeviceId, Link> links;
    std::vector<std::string> failures;
    for (std::size_t index = 0; index < devices.size(); ++index) {
        attempt(index, [&] {
            const PhysicalDevice& device = devices[index];
            if (device.traits.is_deferred) {
                opened[index].device = opened[index].context->make_device(device.traits, traced);
                return log("{} is a minor device, and is opened when a program repays that",
                           device.info.name);
            }
            if (!links.contains(device.hardware))
                links.emplace(device.hardware, opened[index].context->measure_link());
            DeviceTraits traits = device.traits;
            const Link& link = traits.link = links[device.hardware];
            opened[index].device = opened[index].context->make_device(traits, traced);
            log("{}: {:.1f} us a command, {:.1f} us a round trip, {:.1f} GB/s up, {:.1f} GB/s down",
                device.info.name, link.command / microsecond, link.round_trip / microsecond,
                link.upload_rate / 1e9, link.download_rate / 1e9);
        });
        if (!opened[index].context) failures.push_back(opened[index].failure);
    }
    if (failures.size() == devices.size()) fail("no device could be opened:\n  {}", join(failures, "\n  "));
    return opened;
}

}  // namespace chorus::detail
