#include "frontends/icd/device.hpp"

#include "base/text.hpp"
#include "frontends/icd/offered.hpp"

namespace chorus::icd {
namespace {

std::span<const PhysicalDevice> devices() {
    return Platform::get().runtime->devices();
}

std::vector<std::string> list_of(const std::set<std::string, std::less<>>& names) {
    return {names.begin(), names.end()};
}

std::vector<cl_name_version> language_versions() {
    std::vector<cl_name_version> versions;
    for (const cl_version version : {CL_MAKE_VERSION(1U, 0U, 0U), CL_MAKE_VERSION(1U, 1U, 0U),
                                     CL_MAKE_VERSION(1U, 2U, 0U), CL_MAKE_VERSION(3U, 0U, 0U)})
        versions.push_back(with_versions({"OpenCL C"}, version).front());
    return versions;
}

std::string device_name() {
    if (Platform::get().identity() == Identity::vendor) return capabilities().names.device;
    std::vector<std::string> parts;
    for (auto first = devices().begin(); first != devices().end();) {
        const auto other = std::find_if(first, devices().end(), [&](const PhysicalDevice& device) {
            return device.hardware != first->hardware;
        });
        const std::string& name = first->model;
        if (answers_queries(DeviceId(first - devices().begin())))
            parts.push_back(other - first == 1 ? name : fmt::format("{} x {}", other - first, name));
        first = other;
    }
    // Programs read the name into small arrays, and some of them ignore the failure.
    constexpr std::size_t longest = 120;
    const std::string name = fmt::format("Chorus ({})", join(parts, " + "));
    return name.size() <= longest ? name : fmt::format("Chorus ({} devices)", devices().size());
}

/// The answers by which OpenCL 3.0 says that an optional feature is not there.
Info absent_feature(cl_device_info what) {
    switch (what) {
        case CL_DEVICE_BUILT_IN_KERNELS:
        case CL_DEVICE_IL_VERSION:
            return std::string();
        case CL_DEVICE_BUILT_IN_KERNELS_WITH_VERSION:
        case CL_DEVICE_ILS_WITH_VERSION:
        case CL_DEVICE_PARTITION_TYPE:
            return std::vector<char>();
        case CL_DEVICE_PARENT_DEVICE:
            return cl_device_id{};
        case CL_DEVICE_PARTITION_PROPERTIES:
            return cl_device_partition_property{0};
        case CL_DEVICE_PARTITION_AFFINITY_DOMAIN:
        case CL_DEVICE_SVM_CAPABILITIES:
        case CL_DEVICE_QUEUE_ON_DEVICE_PROPERTIES:
        case CL_DEVICE_DEVICE_ENQUEUE_CAPABILITIES:
            return cl_bitfield{0};
        case CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE:
        case CL_DEVICE_GLOBAL_VARIABLE_PREFERRED_TOTAL_SIZE:
            return std::size_t{0};
        case CL_DEVICE_PARTITION_MAX_SUB_DEVICES:
        case CL_DEVICE_MAX_READ_WRITE_IMAGE_ARGS:
        case CL_DEVICE_IMAGE_PITCH_ALIGNMENT:
        case CL_DEVICE_IMAGE_BASE_ADDRESS_ALIGNMENT:
        case CL_DEVICE_QUEUE_ON_DEVICE_PREFERRED_SIZE:
        case CL_DEVICE_QUEUE_ON_DEVICE_MAX_SIZE:
        case CL_DEVICE_MAX_ON_DEVICE_QUEUES:
        case CL_DEVICE_MAX_ON_DEVICE_EVENTS:
        case CL_DEVICE_PIPE_SUPPORT:
        case CL_DEVICE_MAX_PIPE_ARGS:
        case CL_DEVICE_PIPE_MAX_ACTIVE_RESERVATIONS:
        case CL_DEVICE_PIPE_MAX_PACKET_SIZE:
        case CL_DEVICE_PREFERRED_PLATFORM_ATOMIC_ALIGNMENT:
        case CL_DEVICE_PREFERRED_GLOBAL_ATOMIC_ALIGNMENT:
        case CL_DEVICE_PREFERRED_LOCAL_ATOMIC_ALIGNMENT:
        case CL_DEVICE_MAX_NUM_SUB_GROUPS:
        case CL_DEVICE_SUB_GROUP_INDEPENDENT_FORWARD_PROGRESS:
        case CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT:
        case CL_DEVICE_WORK_GROUP_COLLECTIVE_FUNCTIONS_SUPPORT:
        case CL_DEVICE_GENERIC_ADDRESS_SPACE_SUPPORT:
            return cl_uint{0};
        default:
            refuse(CL_INVALID_VALUE);
    }
}

Info device_info(cl_device_id device, cl_device_info what) {
    check_device(device);
    constexpr cl_bitfield least_atomics = CL_DEVICE_ATOMIC_ORDER_RELAXED | CL_DEVICE_ATOMIC_SCOPE_WORK_GROUP;
    for (const auto& [owner, answers] : capabilities().answers) {
        if (const auto found = answers.find(what); found != answers.end())
            return std::vector(found->second.begin(), found->second.end());
    }
    const Platform& platform = Platform::get();
    const DeviceInfo* const lead =
        platform.identity() == Identity::chorus ? nullptr : &platform.runtime->lead().info;
    switch (what) {
#define CHORUS_CAPABILITY(field, query, Type, rule) \
    case query:                                     \
        return static_cast<Type>(capabilities().field);
#include "providers/capabilities.def"
#undef CHORUS_CAPABILITY
        case CL_DEVICE_TYPE:
            return type_of(device);
        case CL_DEVICE_PLATFORM:
            return the_platform();
        case CL_DEVICE_HOST_UNIFIED_MEMORY:
            return truth(has_unified_memory());
        case CL_DEVICE_NAME:
            return device_name();
        case CL_DEVICE_VENDOR:
            return lead != nullptr ? lead->vendor : "Chorus";
        case CL_DEVICE_VENDOR_ID:
            return cl_uint{capabilities().vendor_id};
        case CL_DEVICE_PROFILE:
            return std::string("FULL_PROFILE");
        case CL_DRIVER_VERSION:
            return lead != nullptr ? lead->driver : CHORUS_VERSION;
        case CL_DEVICE_VERSION:
            return version_text(capabilities().names.device_version);
        case CL_DEVICE_NUMERIC_VERSION:
            return cl_version{CL_MAKE_VERSION(3, 0, 0)};
        case CL_DEVICE_LATEST_CONFORMANCE_VERSION_PASSED:
            return std::string("v0000-01-01-00");
        case CL_DEVICE_OPENCL_C_VERSION:
            return std::string("OpenCL C 1.2 Chorus");
        case CL_DEVICE_OPENCL_C_ALL_VERSIONS:
            return language_versions();
        case CL_DEVICE_OPENCL_C_FEATURES:
            return with_versions(list_of(capabilities().features), CL_MAKE_VERSION(3, 0, 0));
        case CL_DEVICE_EXTENSIONS:
            return join(list_of(capabilities().extensions), " ");
        case CL_DEVICE_EXTENSIONS_WITH_VERSION:
            return with_versions(list_of(capabilities().extensions), CL_MAKE_VERSION(1, 0, 0));
        case CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS:
            return cl_uint{3};
        case CL_DEVICE_MAX_WORK_ITEM_SIZES:
            return capabilities().largest_group_sizes;

        case CL_DEVICE_PROFILING_TIMER_RESOLUTION:
            return std::size_t{1};
        case CL_DEVICE_REFERENCE_COUNT:
            return cl_uint{1};
        case CL_DEVICE_AVAILABLE:
        case CL_DEVICE_COMPILER_AVAILABLE:
        case CL_DEVICE_LINKER_AVAILABLE:
        case CL_DEVICE_PREFERRED_INTEROP_USER_SYNC:
            return truth(true);
        case CL_DEVICE_EXECUTION_CAPABILITIES:
            return cl_bitfield{CL_EXEC_KERNEL};
        case CL_DEVICE_QUEUE_ON_HOST_PROPERTIES:
            return cl_bitfield{CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_PROFILING_ENABLE};
        case CL_DEVICE_ATOMIC_MEMORY_CAPABILITIES:
            return least_atomics;
        case CL_DEVICE_ATOMIC_FENCE_CAPABILITIES:
            return least_atomics | CL_DEVICE_ATOMIC_ORDER_ACQ_REL;
        default:
            return absent_feature(what);
    }
}

/// The device supports no partition type, so every request is invalid.
void create_sub_devices(cl_device_id device, const cl_device_partition_property* /*properties*/,
                        cl_uint /*room*/, cl_device_id* /*devices*/, cl_uint* /*count*/) {
    check_device(device);
    refuse(CL_INVALID_VALUE);
}

}  // namespace

bool has_unified_memory() {
    return std::ranges::all_of(devices(), [](const PhysicalDevice& device) {
        return device.info.in_place && device.info.type == "cpu";
    });
}

void add_device_functions(cl_icd_dispatch& table) {
    table.clGetDeviceInfo = entry<device_info>;
    table.clCreateSubDevices = entry<create_sub_devices>;
    table.clRetainDevice = table.clReleaseDevice = entry<check_device>;
    table.clRetainDeviceEXT = table.clReleaseDeviceEXT = entry<check_device>;
}

}  // namespace chorus::icd
