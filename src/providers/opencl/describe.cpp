#include "providers/opencl/describe.hpp"

#include "base/text.hpp"

namespace chorus::opencl {
namespace {

/// A range of queries that come with an extension or a feature.
struct ExtraQueries {
    std::string_view owner;
    cl_device_info first;
    cl_device_info last;
};

constexpr std::array extra_queries{
    ExtraQueries{"cl_nv_device_attribute_query", 0x4000, 0x400A},
    ExtraQueries{"cl_amd_device_attribute_query", 0x4030, 0x404B},
    ExtraQueries{"cl_intel_device_attribute_query", 0x4250, 0x4256},
    ExtraQueries{"cl_intel_required_subgroup_size", 0x4108, 0x4108},
    ExtraQueries{"cl_ext_float_atomics", 0x4231, 0x4233},
    ExtraQueries{"cl_khr_integer_dot_product", 0x1073, 0x1075},
    ExtraQueries{"cl_khr_device_uuid", CL_DEVICE_UUID_KHR, CL_DEVICE_NODE_MASK_KHR},
    ExtraQueries{"cl_khr_pci_bus_info", CL_DEVICE_PCI_BUS_INFO_KHR, CL_DEVICE_PCI_BUS_INFO_KHR},
    ExtraQueries{"__opencl_c_subgroups", CL_DEVICE_MAX_NUM_SUB_GROUPS,
                 CL_DEVICE_SUB_GROUP_INDEPENDENT_FORWARD_PROGRESS},
    ExtraQueries{"__opencl_c_atomic_order_acq_rel", CL_DEVICE_ATOMIC_MEMORY_CAPABILITIES,
                 CL_DEVICE_ATOMIC_FENCE_CAPABILITIES},
    ExtraQueries{"__opencl_c_atomic_scope_device", CL_DEVICE_ATOMIC_MEMORY_CAPABILITIES,
                 CL_DEVICE_ATOMIC_FENCE_CAPABILITIES},
    ExtraQueries{"__opencl_c_generic_address_space", CL_DEVICE_GENERIC_ADDRESS_SPACE_SUPPORT,
                 CL_DEVICE_GENERIC_ADDRESS_SPACE_SUPPORT},
    ExtraQueries{"__opencl_c_work_group_collective_functions",
                 CL_DEVICE_WORK_GROUP_COLLECTIVE_FUNCTIONS_SUPPORT,
                 CL_DEVICE_WORK_GROUP_COLLECTIVE_FUNCTIONS_SUPPORT},
    ExtraQueries{"__opencl_c_program_scope_global_variables", CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE,
                 CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE},
    ExtraQueries{"__opencl_c_program_scope_global_variables", CL_DEVICE_GLOBAL_VARIABLE_PREFERRED_TOTAL_SIZE,
                 CL_DEVICE_GLOBAL_VARIABLE_PREFERRED_TOTAL_SIZE},
};

template <class Value>
std::string bytes_of(Value value) {
    return {reinterpret_cast<const char*>(&value), sizeof value};
}

/// A driver from before OpenCL 3.0 lists no features, but its version and extensions imply them.
void add_implied_features(Capabilities& found, std::string_view language_version) {
    found.features.emplace("__opencl_c_int64");
    if (found.has_images != 0) found.features.emplace("__opencl_c_images");
    if (found.extensions.contains("cl_khr_fp64")) found.features.emplace("__opencl_c_fp64");
    if (found.extensions.contains("cl_khr_3d_image_writes"))
        found.features.emplace("__opencl_c_3d_image_writes");
    if (!language_version.starts_with("OpenCL C 2.")) return;

    found.features.insert({"__opencl_c_atomic_order_acq_rel", "__opencl_c_atomic_order_seq_cst",
                           "__opencl_c_atomic_scope_device", "__opencl_c_generic_address_space",
                           "__opencl_c_program_scope_global_variables",
                           "__opencl_c_work_group_collective_functions"});
    constexpr cl_bitfield atomics = CL_DEVICE_ATOMIC_ORDER_RELAXED | CL_DEVICE_ATOMIC_ORDER_ACQ_REL |
                                    CL_DEVICE_ATOMIC_ORDER_SEQ_CST | CL_DEVICE_ATOMIC_SCOPE_WORK_GROUP |
                                    CL_DEVICE_ATOMIC_SCOPE_DEVICE;
    found.answers["__opencl_c_atomic_order_acq_rel"] = {
        {CL_DEVICE_ATOMIC_MEMORY_CAPABILITIES, bytes_of(atomics)},
        {CL_DEVICE_ATOMIC_FENCE_CAPABILITIES, bytes_of(atomics | CL_DEVICE_ATOMIC_SCOPE_WORK_ITEM)}};
    constexpr cl_bool yes = CL_TRUE;
    found.answers["__opencl_c_generic_address_space"] = {
        {CL_DEVICE_GENERIC_ADDRESS_SPACE_SUPPORT, bytes_of(yes)}};
    found.answers["__opencl_c_work_group_collective_functions"] = {
        {CL_DEVICE_WORK_GROUP_COLLECTIVE_FUNCTIONS_SUPPORT, bytes_of(yes)}};
    if (!found.extensions.contains("cl_khr_subgroups")) return;

    found.features.emplace("__opencl_c_subgroups");
    found.answers["__opencl_c_subgroups"] = {
        {CL_DEVICE_MAX_NUM_SUB_GROUPS, bytes_of(static_cast<cl_uint>(found.largest_group))}};
}

}  // namespace

Capabilities capabilities_of(const ListedDevice& listed, cl_device_id id) {
    const Api& api = listed.platform.api;
    const auto ask = [&]<class Value>(const Value& /*type*/, cl_device_info what) {
        return query<Value>(api.clGetDeviceInfo, id, what);
    };
    const auto about_platform = [&](cl_platform_info what) {
        return query<std::string>(api.clGetPlatformInfo, listed.platform.id, what);
    };

    Capabilities found;
#define CHORUS_CAPABILITY(field, what, Type, rule) found.field = ask(Type(), what);
#include "providers/capabilities.def"
#undef CHORUS_CAPABILITY
    auto sizes = ask(std::vector<std::size_t>(), CL_DEVICE_MAX_WORK_ITEM_SIZES);
    sizes.resize(3, 1);
    found.largest_group_sizes = {sizes[0], sizes[1], sizes[2]};
    found.runs_opencl_c = true;
    found.vendor_id = listed.vendor_id;
    found.names = {about_platform(CL_PLATFORM_VENDOR), about_platform(CL_PLATFORM_VERSION),
                   listed.driver_name, ask(std::string(), CL_DEVICE_VERSION)};

    const auto extensions = ask(std::string(), CL_DEVICE_EXTENSIONS);
    for (const std::string_view name : split(extensions, ' ')) {
        if (!name.empty()) found.extensions.emplace(name);
    }
    for (const cl_name_version& feature : ask(std::vector<cl_name_version>(), CL_DEVICE_OPENCL_C_FEATURES))
        found.features.emplace(feature.name);
    if (found.features.empty()) add_implied_features(found, ask(std::string(), CL_DEVICE_OPENCL_C_VERSION));

    for (const auto& [owner, first, last] : extra_queries) {
        if (!found.extensions.contains(owner) && !found.features.contains(owner)) continue;
        for (cl_device_info what = first; what <= last; ++what) {
            if (const auto bytes = ask(std::vector<char>(), what); !bytes.empty())
                found.answers[std::string(owner)][what].assign(bytes.begin(), bytes.end());
        }
    }
    return found;
}

}  // namespace chorus::opencl
