#include "runtime/opening.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "providers/opencl/link_probe.hpp"
#include "providers/opencl/opencl_device.hpp"
#include "providers/sycl/backend_device.hpp"
#include "providers/traits_of.hpp"

#include <algorithm>
#include <map>

namespace chorus::detail {
namespace {

class ClosedDevice final : public Device {
public:
    ClosedDevice(std::string name, DeviceId device_class)
        : name_(std::move(name)), device_class_(device_class) {}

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

/// Opening a device takes several steps, and it is left out from the first that fails.
class Opening {
public:
    Opening(std::size_t count, const Log& log) : log_(log) {
        opened.devices.resize(count);
        opened.failures.resize(count);
        opened.contexts.resize(count);
    }

    void attempt(std::size_t index, const std::string& name, DeviceId device_class,
                 const std::function<void()>& step) {
        try {
            if (opened.failures[index].empty()) step();
        } catch (const Error& error) {
            opened.failures[index] = fmt::format("{} is left out: {}", name, error.what());
            opened.contexts[index].reset();
            opened.devices[index] = std::make_unique<ClosedDevice>(name, device_class);
            log_("{}", opened.failures[index]);
        }
    }

    Opened finish() {
        if (std::ranges::none_of(opened.failures, &std::string::empty))
            fail("no device could be opened:\n  {}", join(opened.failures, "\n  "));
        for (const std::unique_ptr<Device>& device : opened.devices) {
            const Link link = device->traits().link;
            log_("{}: {:.1f} us a command, {:.1f} us a round trip, {:.1f} GB/s up, {:.1f} GB/s down",
                 device->name(), link.command / microsecond, link.round_trip / microsecond,
                 link.upload_rate / 1e9, link.download_rate / 1e9);
        }
        return std::move(opened);
    }

    Opened opened;

private:
    const Log& log_;
};

}  // namespace

Opened open_members(std::span<const opencl::SelectedDevice> members, bool traced, const Log& log) {
    Opening opening(members.size(), log);
    auto& contexts = opening.opened.contexts;
    const auto attempt = [&](std::size_t index, const std::function<void()>& step) {
        opening.attempt(index, members[index].info.name, members[index].traits.device_class, step);
    };
    in_parallel(members.size(), [&](std::size_t index) {
        attempt(index, [&] { contexts[index] = std::make_shared<opencl::Context>(members[index]); });
    });
    // Links are measured one at a time. Parts and clones of a device share one, or chance would tell them
    // apart.
    std::map<const opencl::ListedDevice*, Link> links;
    for (std::size_t index = 0; index < members.size(); ++index) {
        attempt(index, [&] {
            const opencl::ListedDevice* const listed = members[index].listed;
            if (!links.contains(listed)) links.emplace(listed, opencl::measure_link(*contexts[index]));
            opening.opened.devices[index] =
                std::make_unique<opencl::OpenclDevice>(contexts[index], links[listed], traced);
        });
    }
    return opening.finish();
}

Opened open_backends(std::span<const std::shared_ptr<Backend>> backends, std::span<const DeviceInfo> infos,
                     const Options& options, const Log& log) {
    Opening opening(backends.size(), log);
    for (std::size_t index = 0; index < backends.size(); ++index) {
        const Backend::Facts facts = backends[index]->facts();
        DeviceTraits traits =
            traits_of(infos[index], facts.info.type != "cpu", facts.lanes_times_gigahertz, options);
        const auto is_alike = [&](const std::shared_ptr<Backend>& other) {
            const DeviceInfo info = other->facts().info;
            return info.name == facts.info.name && info.compute_units == facts.info.compute_units;
        };
        traits.device_class =
            static_cast<DeviceId>(std::ranges::find_if(backends, is_alike) - backends.begin());
        opening.attempt(index, infos[index].name, traits.device_class, [&] {
            opening.opened.devices[index] = std::make_unique<BackendDevice>(backends[index], infos[index],
                                                                            traits, !options.trace.empty());
        });
    }
    return opening.finish();
}

}  // namespace chorus::detail
