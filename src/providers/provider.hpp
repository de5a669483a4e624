/// The one interface between the runtime and a way of reaching hardware, such as OpenCL, CUDA or SYCL.
///
/// A `Provider` enumerates and describes devices. Opening one gives a `DeviceContext`, which compiles
/// programs and makes the `Device` that runs commands. One runtime can mix several providers' devices.
#pragma once

#include "analysis/analysis.hpp"
#include "base/disk_cache.hpp"
#include "base/log.hpp"
#include "chorus/backend.hpp"
#include "providers/capabilities.hpp"
#include "providers/device.hpp"
#include "providers/device_build.hpp"
#include "providers/source.hpp"

#include <functional>

namespace chorus {

/// What the analyzer made of a program for one kind of device.
struct AnalysisResult {
    std::optional<Analysis> analysis;
    std::string failure;  ///< Why there is no analysis.
};

/// A device in use. It is thread-safe, and each function throws `Error` if the device refuses.
class DeviceContext {
public:
    enum class ImageAccess : std::uint8_t { read, write, either };
    using ImageFormat = std::pair<std::uint32_t, std::uint32_t>;  ///< The channels' order and type.

    virtual ~DeviceContext() = default;

    /// Does the slow part of opening the device, which otherwise happens when it is first needed.
    virtual void connect() const {}
    /// Times a few small commands and a large copy each way. It takes a few milliseconds.
    virtual Link measure_link() const = 0;
    virtual std::unique_ptr<Device> make_device(const DeviceTraits& traits, bool traced) const = 0;
    virtual std::vector<ImageFormat> image_formats(ImageLayout::Kind /*kind*/, ImageAccess /*access*/) const {
        return {};
    }

    /// Builds OpenCL C. The source and the cache must outlive the result.
    virtual std::unique_ptr<DeviceBuild> build(const Source& source,
                                               const std::shared_ptr<const AnalysisResult>& analyzed,
                                               const DiskCache& cache, bool reproducible) const;
    /// Builds the source unchanged and unanalysed, or restores what `DeviceBuild::saved` gave, if that is not
    /// empty.
    virtual std::unique_ptr<DeviceBuild> build_as_written(const Source& source, const std::string& reason,
                                                          const DiskCache& cache,
                                                          std::string_view saved) const;
    /// Takes every kernel of the text through all of the compiler, also those steps that wait for a first
    /// launch.
    virtual void compile_fully(const std::string& text, const std::vector<std::string>& options) const;
    /// How the OpenCL C compiler defines these macros under these options.
    virtual MacroAnswers ask_macros(const std::vector<std::string>& names, const std::string& options,
                                    const DiskCache& cache) const;
    /// Compiles OpenCL C only to throw its errors or return its warnings. Unless it `links`, its functions
    /// need not all be defined.
    virtual std::string check_source(const Source& source, bool links) const;
    /// Builds a C++ function object for arguments like these.
    virtual std::unique_ptr<DeviceBuild> build_function(const detail::BackendKernel& kernel,
                                                        std::span<const Parameter> parameters) const;
};

/// One of a runtime's devices, before it is opened: a card, a CPU, or a sub-device or clone of either.
struct PhysicalDevice {
    DeviceInfo info;
    DeviceTraits traits;
    Capabilities capabilities;
    std::string model;     ///< The name without its sub-device or clone suffix.
    std::string identity;  ///< All that a build depends on besides its source and options.
    DeviceId hardware;     ///< The first device that is the same card or CPU.
    std::function<std::shared_ptr<const DeviceContext>(const PhysicalDevice& self)> make_context;
    std::vector<Core> feeder_cores{};   ///< Cores that a CPU device leaves free for this card's worker.
    bool shares_pinned_memory = false;  ///< What one device of its platform pins is pinned for all of them.
    /// The lead devices are the strongest card and those of its kind that are not far weaker. The others are
    /// minor.
    bool is_lead = true;
    std::string provider = "OpenCL";
    /// The `info.index` of each card, its own included, from which the driver says that it can copy directly.
    std::set<unsigned> peers{};
    bool takes_unaligned_sub_buffers = false;

    std::shared_ptr<const DeviceContext> open() const { return make_context(*this); }
    /// Devices with equal keys are of one class, and so are taken to be equally fast.
    auto class_key() const { return std::tie(identity, info.compute_units); }
    /// Whether the two come from one maker and are of one type, and so run a work-group in the same way.
    bool is_akin_to(const PhysicalDevice& other) const {
        return std::tie(info.platform, info.vendor, info.type) ==
               std::tie(other.info.platform, other.info.vendor, other.info.type);
    }
};

class Provider {
public:
    /// Says which hardware this process is to use. Null keeps all.
    using Filter = std::function<bool(const DeviceInfo&)>;

    virtual ~Provider() = default;

    /// The devices that the options choose. Sub-devices and clones of the same hardware share `info.index`.
    virtual std::vector<PhysicalDevice> enumerate(const Options& options, const Filter& keeps,
                                                  const Log& log) const = 0;
    /// Asks the CPU drivers to start no more threads than this. Call it before `enumerate`.
    virtual void limit_cpu_threads(std::size_t /*count*/) const {}
};

using Providers = std::vector<std::shared_ptr<const Provider>>;

/// The providers that find their devices without the program's help.
Providers default_providers();

/// The devices of all providers in turn, with their hardware, classes, pinning domains and roles filled in.
std::vector<PhysicalDevice> enumerate_devices(const Options& options,
                                              const Providers& providers = default_providers(),
                                              const Provider::Filter& keeps = {}, const Log& log = Log());

/// For providers: derives the planner's traits from a device's description.
DeviceTraits traits_of(const DeviceInfo& info, bool is_discrete, double lanes_times_gigahertz,
                       const Options& options);

}  // namespace chorus
