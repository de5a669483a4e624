#include "frontends/icd/device.hpp"

#include "base/text.hpp"

namespace chorus::icd {
namespace {

/// How the physical devices' values combine into those of the one device that the program sees.
enum class Rule : std::uint8_t {
    least,        ///< So that what a program sizes by it suits every device.
    least_given,  ///< The same, among the devices that have the feature at all.
    most,         ///< Work that needs this much runs on the devices that have it.
    sum,
    common_bits,  ///< Among the devices that have any.
    first,        ///< For hints: the first device's value. That device is a card if there is one.
};

std::span<const PhysicalDevice> devices() {
    return Platform::get().runtime->devices();
}

std::uint64_t combine(Rule rule, std::uint64_t so_far, std::uint64_t next) {
    if (rule == Rule::least) return std::min(so_far, next);
    if (rule == Rule::sum) return so_far + next;
    if (rule == Rule::first) return so_far;
    if (rule == Rule::most || so_far == 0 || next == 0) return std::max(so_far, next);
    return rule == Rule::common_bits ? so_far & next : std::min(so_far, next);
}

Capabilities combine(Capabilities all, const PhysicalDevice& device) {
    const Capabilities& next = device.capabilities;
#define CHORUS_CAPABILITY(field, query, Type, rule) all.field = combine(Rule::rule, all.field, next.field);
#include "providers/capabilities.def"
#undef CHORUS_CAPABILITY
    for (std::size_t d = 0; d < 3; ++d)
        all.largest_group_sizes[d] = std::min(all.largest_group_sizes[d], next.largest_group_sizes[d]);
    all.extensions.insert(next.extensions.begin(), next.extensions.end());
    return all;
}

/// Offers only language extensions. Any other would need functions or objects that the driver lacks.
std::vector<std::string> extensions() {
    std::vector<std::string> names{"cl_khr_icd"};
    for (const char* name :
         {"cl_khr_byte_addressable_store", "cl_khr_global_int32_base_atomics",
          "cl_khr_global_int32_extended_atomics", "cl_khr_local_int32_base_atomics",
          "cl_khr_local_int32_extended_atomics", "cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics",
          "cl_khr_3d_image_writes", "cl_khr_fp16", "cl_khr_fp64"}) {
        if (capabilities().extensions.contains(name)) names.emplace_back(name);
    }
    return names;
}

std::vector<std::string> language_features() {
    std::vector<std::string> names{"__opencl_c_int64"};
    if (capabilities().has_images != 0) names.emplace_back("__opencl_c_images");
    if (capabilities().extensions.contains("cl_khr_3d_image_writes"))
        names.emplace_back("__opencl_c_3d_image_writes");
    if (capabilities().extensions.contains("cl_khr_fp64")) names.emplace_back("__opencl_c_fp64");
    return names;
}

std::vector<cl_name_version> language_versions() {
    std::vector<cl_name_version> versions;
    for (const cl_version version : {CL_MAKE_VERSION(1U, 0U, 0U), CL_MAKE_VERSION(1U, 1U, 0U),
                                     CL_MAKE_VERSION(1U, 2U, 0U), CL_MAKE_VERSION(3U, 0U, 0U)})
        versions.push_back(with_versions({"OpenCL C"}, version).front());
    return versions;
}

std::string device_name() {
    std::vector<std::string> parts;
    for (auto first = devices().begin(); first != devices().end();) {
        const auto other = std::find_if(first, devices().end(), [&](const PhysicalDevice& device) {
            return device.hardware != first->hardware;
        });
        const std::string& name = first->model;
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
            return std::string("Chorus");
        case CL_DEVICE_VENDOR_ID:
            return cl_uint{0};  // a real vendor id would make programs use that vendor's extensions
        case CL_DEVICE_PROFILE:
            return std::string("FULL_PROFILE");
        case CL_DRIVER_VERSION:
            return std::string(CHORUS_VERSION);
        case CL_DEVICE_VERSION:
            return version_text();
        case CL_DEVICE_NUMERIC_VERSION:
            return cl_version{CL_MAKE_VERSION(3, 0, 0)};
        case CL_DEVICE_LATEST_CONFORMANCE_VERSION_PASSED:
            return std::string("v0000-01-01-00");
        case CL_DEVICE_OPENCL_C_VERSION:
            return std::string("OpenCL C 1.2 Chorus");
        case CL_DEVICE_OPENCL_C_ALL_VERSIONS:
            return language_versions();
        case CL_DEVICE_OPENCL_C_FEATURES:
            return with_versions(language_features(), CL_MAKE_VERSION(3, 0, 0));
        case CL_DEVICE_EXTENSIONS:
            return join(extensions(), " ");
        case CL_DEVICE_EXTENSIONS_WITH_VERSION:
            return with_versions(extensions(), CL_MAKE_VERSION(1, 0, 0));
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

const Capabilities& capabilities() {
    static const Capabilities* const combined = [] {  // never destroyed, since destructors of statics may ask
        auto* const all = new Capabilities(devices().front().capabilities);
        for (const PhysicalDevice& device : devices().subspan(1)) *all = combine(*all, device);
        all->preferred_group_multiple = std::max<std::uint64_t>(1, all->preferred_group_multiple);
        return all;
    }();
    return *combined;
}

bool has_unified_memory() {
    return std::ranges::all_of(devices(), [](const PhysicalDevice& device) { return device.info.in_place; });
}

void add_device_functions(cl_icd_dispatch& table) {
    table.clGetDeviceInfo = entry<device_info>;
    table.clCreateSubDevices = entry<create_sub_devices>;
    table.clRetainDevice = table.clReleaseDevice = entry<check_device>;
    table.clRetainDeviceEXT = table.clReleaseDeviceEXT = entry<check_device>;
}

}  // namespace chorus::icd
