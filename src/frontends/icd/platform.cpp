#include "frontends/icd/platform.hpp"

#include "base/files.hpp"
#include "base/option_table.hpp"
#include "base/text.hpp"

namespace chorus::icd {
namespace {

constinit std::atomic<bool> is_platform_started = false;

/// What a device's handle points to.
struct DeviceHandle {
    HandleHeader head;
    cl_device_type type;
};

void get_platform_ids(cl_uint room, cl_platform_id* platforms, cl_uint* count) {
    require(platforms != nullptr || count != nullptr, CL_INVALID_VALUE);
    deliver_list({the_platform()}, room, platforms, count);
}

std::string platform_name() {
    const Platform* const platform = Platform::find();
    return platform != nullptr && platform->identity() == Identity::vendor
               ? platform->runtime->lead().info.platform
               : "Chorus";
}

/// Many programs choose their platform by looking for a maker's name in this.
std::string platform_vendor() {
    const Platform* const platform = Platform::find();
    if (platform == nullptr || platform->identity() == Identity::chorus) return "Chorus";
    const std::string& maker = platform->runtime->lead().capabilities.names.platform_vendor;
    return platform->identity() == Identity::vendor ? maker : maker + " (Chorus)";
}

Info platform_info(cl_platform_id platform, cl_platform_info what) {
    check_platform(platform);
    switch (what) {
        case CL_PLATFORM_PROFILE:
            return std::string("FULL_PROFILE");
        case CL_PLATFORM_VERSION:
            return version_text(Platform::find() != nullptr
                                    ? Platform::get().runtime->lead().capabilities.names.platform_version
                                    : "");
        case CL_PLATFORM_NUMERIC_VERSION:
            return cl_version{CL_MAKE_VERSION(3, 0, 0)};
        case CL_PLATFORM_NAME:
            return platform_name();
        case CL_PLATFORM_VENDOR:
            return platform_vendor();
        case CL_PLATFORM_EXTENSIONS:
            return std::string("cl_khr_icd");
        case CL_PLATFORM_EXTENSIONS_WITH_VERSION:
            return with_versions({"cl_khr_icd"}, CL_MAKE_VERSION(1, 0, 0));
        case CL_PLATFORM_HOST_TIMER_RESOLUTION:
            return cl_ulong{0};
        case CL_PLATFORM_ICD_SUFFIX_KHR:
            return std::string("CHORUS");
        default:
            refuse(CL_INVALID_VALUE);
    }
}

void get_device_ids(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id* devices,
                    cl_uint* count) {
    check_platform(platform);
    require((devices != nullptr || count != nullptr) && (room > 0 || devices == nullptr), CL_INVALID_VALUE);
    if (count != nullptr) *count = 0;
    deliver_list({find_device(type)}, room, devices, count);
}

void* CL_API_CALL extension_function(const char* name) {
    const std::string_view wanted = name == nullptr ? "" : name;
    if (wanted == "clIcdGetPlatformIDsKHR") return reinterpret_cast<void*>(entry<get_platform_ids>);
    if (wanted == "clGetKernelSubGroupInfoKHR")
        return reinterpret_cast<void*>(dispatch_table().clGetKernelSubGroupInfoKHR);
    return wanted == "clGetPlatformInfo" ? reinterpret_cast<void*>(entry<platform_info>) : nullptr;
}

void* CL_API_CALL extension_function_for(cl_platform_id platform, const char* name) {
    return platform == the_platform() ? extension_function(name) : nullptr;
}

void unload_compiler() {}

void unload_platform_compiler(cl_platform_id platform) {
    require(platform == the_platform(), CL_INVALID_PLATFORM);
}

}  // namespace

cl_platform_id the_platform() {
    static HandleHeader head{&dispatch_table(), CL_INVALID_PLATFORM};
    return reinterpret_cast<cl_platform_id>(&head);
}

cl_device_type type_of(cl_device_id device) {
    require(HandleHeader::is(device, CL_INVALID_DEVICE), CL_INVALID_DEVICE);
    return reinterpret_cast<const DeviceHandle*>(device)->type;
}

cl_device_id find_device(cl_device_type type) {
    static std::array<DeviceHandle, 3> handles{
        {{{&dispatch_table(), CL_INVALID_DEVICE}, CL_DEVICE_TYPE_GPU},
         {{&dispatch_table(), CL_INVALID_DEVICE}, CL_DEVICE_TYPE_ACCELERATOR},
         {{&dispatch_table(), CL_INVALID_DEVICE}, CL_DEVICE_TYPE_CPU}}};
    constexpr cl_device_type known = CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_ACCELERATOR |
                                     CL_DEVICE_TYPE_DEFAULT | CL_DEVICE_TYPE_CUSTOM;
    // The vendors' drivers ignore spare bits, and programs have come to set them.
    require((type & known) != 0, CL_INVALID_DEVICE_TYPE);
    const Platform* const platform = Platform::find();
    require(platform != nullptr, CL_DEVICE_NOT_FOUND);
    // Many programs ask for one type and give up without it, so under `chorus run` any type matches.
    const bool is_own_type = (type & (platform->type() | CL_DEVICE_TYPE_DEFAULT)) != 0;
    require(is_own_type || environment(run_folder_variable), CL_DEVICE_NOT_FOUND);
    for (DeviceHandle& handle : handles) {
        if ((handle.type & (is_own_type ? platform->type() : type)) != 0)
            return reinterpret_cast<cl_device_id>(&handle);
    }
    refuse(CL_DEVICE_NOT_FOUND);
}

bool Platform::has_started() {
    return is_platform_started;
}

Platform* Platform::find() {
    static Platform* const only = []() -> Platform* {
        is_platform_started = true;
        try {
            return new Platform;
        } catch (const std::exception& error) {
            Log::write(error.what());
            return nullptr;
        }
    }();
    return only;
}

Platform::Platform()
    : runtime(std::make_shared<detail::RuntimeState>(Options::from_environment(), default_providers(),
                                                     nullptr,
                                                     detail::RuntimeState::Client::unmodified_program)) {}

void Platform::open() {
    std::call_once(opened_, [this] {
        engine().prepare_staging();
        // At exit this runs after the engine's own guard, which lets the work in flight finish.
        exit_guard_.emplace([this] { runtime->keep_timings(); });
    });
}

cl_device_type Platform::type() const {
    const auto has = [&](const char* type) {
        return std::ranges::count(runtime->infos(), type, &DeviceInfo::type) > 0;
    };
    if (has("gpu")) return CL_DEVICE_TYPE_GPU;
    return has("accelerator") ? CL_DEVICE_TYPE_ACCELERATOR : CL_DEVICE_TYPE_CPU;
}

Seconds Platform::take_transfer_time() {
    Seconds total = 0;
    for (DeviceId device = 0; device < runtime->devices().size(); ++device) {
        const DeviceWork& work = engine().accounting().run().device_work()[device];
        total += engine().devices()[device].link.transfer_time(work.bytes_in, work.bytes_out);
    }
    return total - std::exchange(counted_transfer_time_, total);
}

std::string version_text(std::string_view makers) {
    const Platform* const platform = Platform::find();
    if (platform == nullptr || platform->identity() != Identity::vendor)
        return "OpenCL 3.0 Chorus " CHORUS_VERSION;
    // The number is that of the functions, which are Chorus's.
    constexpr std::string_view start = "OpenCL 3.0";
    return std::string(start).append(makers.substr(std::min(start.size(), makers.size())));
}

std::vector<cl_name_version> with_versions(const std::vector<std::string>& names, cl_version version) {
    std::vector<cl_name_version> list;
    for (const std::string& name : names)
        name.copy(list.emplace_back(cl_name_version{version, {}}).name, CL_NAME_VERSION_MAX_NAME_SIZE - 1);
    return list;
}

void add_platform_functions(cl_icd_dispatch& table) {
    table.clGetPlatformIDs = entry<get_platform_ids>;
    table.clGetPlatformInfo = entry<platform_info>;
    table.clGetDeviceIDs = entry<get_device_ids>;
    table.clGetExtensionFunctionAddress = extension_function;
    table.clGetExtensionFunctionAddressForPlatform = extension_function_for;
    table.clUnloadCompiler = entry<unload_compiler>;
    table.clUnloadPlatformCompiler = entry<unload_platform_compiler>;
}

}  // namespace chorus::icd
