#include "makers_driver.hpp"

#include "ptx_skeleton.hpp"
#include "support/wrapped_pocl.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <regex>
#include <utility>

namespace chorus::test::makers {
namespace {

struct Patterns {
    std::regex kernel_without_parameters{R"(kernel void \w+ *\( *(void)? *\))"};
    std::regex makers_option{"-cl-nv-(verbose|(maxrregcount|opt-level)=[0-9]+)"};
};

/// They are compiled together, since threads that compile patterns race on the locale's caches.
const Patterns& patterns() {
    static const Patterns compiled;
    return compiled;
}

enum class Maker : std::uint8_t { nvidia, rocm, clover, intel, rusticl, cpu };
using Answers = std::map<cl_uint, std::optional<std::string>>;  ///< No value means that the query is unknown.

struct Platform {
    const cl_icd_dispatch* table;
    Maker maker;
    Answers answers;
};

struct Device {
    Maker maker;
    std::string name;
    Answers answers;
    Counts counts{};
};

struct Pinned {
    const std::byte* begin;
    std::size_t size;
    cl_context context;
};

struct State {
    std::mutex mutex;
    std::deque<Platform> platforms;
    std::deque<Device> devices;
    std::map<cl_context, Device*> owners;
    std::map<cl_mem, Pinned> pinned;
    std::map<cl_command_queue, bool> flushed;
};

State& state() {
    static auto& only = *new State;
    return only;
}

const cl_device_id& pocl_device() {
    static auto* const device = [] {
        cl_device_id found = nullptr;
        pocl().clGetDeviceIDs(pocl_platform(), CL_DEVICE_TYPE_CPU, 1, &found, nullptr);
        return found;
    }();
    return device;
}

Device& device_of(cl_device_id handle) {
    return *reinterpret_cast<Device*>(handle);
}

Device& owner_of(cl_context context) {
    const std::lock_guard lock(state().mutex);
    return *state().owners.at(context);
}

cl_context context_of(cl_command_queue queue) {
    cl_context context = nullptr;
    pocl().clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(cl_context), &context, nullptr);
    return context;
}

void count(Device& device, unsigned Counts::*what) {
    const std::lock_guard lock(state().mutex);
    ++(device.counts.*what);
}

std::string text(const std::string& value) {
    return value + '\0';
}

template <class Value>
std::string bytes(const Value& value) {
    return {reinterpret_cast<const char*>(&value), sizeof value};
}

cl_int deliver(const std::optional<std::string>& answer, std::size_t room, void* value, std::size_t* size) {
    if (!answer || (value != nullptr && room < answer->size())) return CL_INVALID_VALUE;
    if (value != nullptr) std::memcpy(value, answer->data(), answer->size());
    if (size != nullptr) *size = answer->size();
    return CL_SUCCESS;
}

std::string source_of(cl_program program) {
    std::size_t size = 0;
    pocl().clGetProgramInfo(program, CL_PROGRAM_SOURCE, 0, nullptr, &size);
    std::string source(size, '\0');
    pocl().clGetProgramInfo(program, CL_PROGRAM_SOURCE, size, source.data(), nullptr);
    return source;
}

/// A binary is the source after this line, which spares PoCL the compiling of every kernel.
constexpr std::string_view binary_mark = "// a binary\n";

/// The options for PoCL, or none if the maker's compiler would refuse.
std::optional<std::string> accepted_options(cl_program program, Device& device, std::string options) {
    const std::string source = source_of(program);
    if (!source.starts_with(binary_mark)) count(device, &Counts::compilations);
    const auto has = [&](const char* part) { return options.find(part) != std::string::npos; };
    if (device.maker == Maker::rocm && has("-cl-std=CL3.0")) return std::nullopt;
    if (device.maker == Maker::nvidia) {
        if (has("-cl-std=CL1.") && source.find("__VA_ARGS__") != std::string::npos) return std::nullopt;
        if (has("-cl-kernel-arg-info") && std::regex_search(source, patterns().kernel_without_parameters))
            return std::nullopt;
        if (has("maxrregcount")) options += " -D__few_registers";
        options = std::regex_replace(options, patterns().makers_option, "") +
                  " -D__NV_CL_C_VERSION=120 -cl-kernel-arg-info";
    }
    // After version 3, PoCL has the features of OpenCL C 2.0 only as those of 3.0.
    std::array<char, 256> version{};
    pocl().clGetDeviceInfo(pocl_device(), CL_DRIVER_VERSION, version.size(), version.data(), nullptr);
    if (has("-cl-std=CL2.0") && !std::string_view(version.data()).starts_with("3."))
        options.replace(options.find("-cl-std=CL2.0"), std::strlen("-cl-std=CL2.0"),
                        "-cl-std=CL3.0 -D__test_cl2");
    // PoCL mixes up the builds of two devices unless their options differ.
    return fmt::format("{} -D__test_device_{}", options,
                       std::ranges::find(state().devices, &device, [](const Device& d) { return &d; }) -
                           state().devices.begin());
}

Maker maker_of(cl_program program) {
    cl_context context = nullptr;
    pocl().clGetProgramInfo(program, CL_PROGRAM_CONTEXT, sizeof(cl_context), &context, nullptr);
    return owner_of(context).maker;
}

void abort_if_upset(cl_program program) {
    if (maker_of(program) == Maker::cpu && source_of(program).find(fatal_word) != std::string::npos)
        std::abort();
}

/// False if the driver cannot reach this host memory.
bool reaches(cl_context context, const void* memory) {
    Device& device = owner_of(context);
    const std::lock_guard lock(state().mutex);
    const bool is_foreign = std::ranges::any_of(state().pinned, [&](const auto& entry) {
        const Pinned& pinned = entry.second;
        return pinned.context != context && memory >= pinned.begin && memory < pinned.begin + pinned.size;
    });
    if (is_foreign && device.maker != Maker::nvidia) ++device.counts.slow_copies;
    return !is_foreign || device.maker != Maker::intel;
}

/// Records whether the queue's last call was a flush, and returns what was recorded before.
bool was_flushed(cl_command_queue queue, bool is_flushed) {
    const std::lock_guard lock(state().mutex);
    return std::exchange(state().flushed[queue], is_flushed);
}

void add_queries(cl_icd_dispatch& table) {
    table.clGetPlatformInfo = [](cl_platform_id platform, cl_platform_info what, auto... rest) {
        const Answers& answers = reinterpret_cast<const Platform*>(platform)->answers;
        return answers.contains(what) ? deliver(answers.at(what), rest...)
                                      : pocl().clGetPlatformInfo(pocl_platform(), what, rest...);
    };
    table.clGetDeviceIDs = [](cl_platform_id platform, cl_device_type, cl_uint room, cl_device_id* devices,
                              cl_uint* count) {
        cl_uint found = 0;
        for (Device& device : state().devices) {
            if (device.maker != reinterpret_cast<const Platform*>(platform)->maker) continue;
            if (found < room) devices[found] = reinterpret_cast<cl_device_id>(&device);
            ++found;
        }
        if (count != nullptr) *count = found;
        return CL_SUCCESS;
    };
    table.clGetDeviceInfo = [](cl_device_id device, cl_device_info what, auto... rest) {
        const Answers& answers = device_of(device).answers;
        if (answers.contains(what)) return deliver(answers.at(what), rest...);
        return what >= 0x2000 ? CL_INVALID_VALUE : pocl().clGetDeviceInfo(pocl_device(), what, rest...);
    };
    table.clGetExtensionFunctionAddressForPlatform = [](cl_platform_id, const char*) -> void* {
        return nullptr;
    };
    table.clCreateSubDevices = nullptr;
    table.clCreateContext = [](const cl_context_properties*, cl_uint, const cl_device_id* devices,
                               auto... rest) {
        cl_context context = pocl().clCreateContext(nullptr, 1, &pocl_device(), rest...);
        count(device_of(*devices), &Counts::contexts);
        const std::lock_guard lock(state().mutex);
        state().owners[context] = &device_of(*devices);
        return context;
    };
    table.clCreateCommandQueue = [](cl_context context, cl_device_id, auto... rest) {
        return pocl().clCreateCommandQueue(context, pocl_device(), rest...);
    };
    table.clGetKernelWorkGroupInfo = [](cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info what,
                                        auto... rest) {
        return device_of(device).maker == Maker::nvidia && what == CL_KERNEL_WORK_GROUP_SIZE
                   ? deliver(bytes(std::size_t{256}), rest...)
                   : pocl().clGetKernelWorkGroupInfo(kernel, pocl_device(), what, rest...);
    };
    table.clGetKernelSubGroupInfo = [](cl_kernel, cl_device_id, cl_kernel_sub_group_info what,
                                       std::size_t input_size, const void* input, auto... rest) {
        const bool is_known =
            what == CL_KERNEL_SUB_GROUP_COUNT_FOR_NDRANGE && input_size == sizeof(std::size_t);
        return is_known ? deliver(bytes(*static_cast<const std::size_t*>(input) / 16), rest...)
                        : CL_INVALID_VALUE;
    };
}

void add_compiler(cl_icd_dispatch& table) {
    table.clBuildProgram = [](cl_program program, cl_uint, const cl_device_id* devices, const char* options,
                              auto... rest) {
        const auto accepted = accepted_options(program, device_of(*devices), options);
        return accepted ? pocl().clBuildProgram(program, 1, &pocl_device(), accepted->c_str(), rest...)
                        : CL_BUILD_PROGRAM_FAILURE;
    };
    table.clCompileProgram = [](cl_program program, cl_uint, const cl_device_id* devices, const char* options,
                                auto... rest) {
        const auto accepted = accepted_options(program, device_of(*devices), options);
        return accepted ? pocl().clCompileProgram(program, 1, &pocl_device(), accepted->c_str(), rest...)
                        : CL_COMPILE_PROGRAM_FAILURE;
    };
    table.clLinkProgram = [](cl_context context, cl_uint, const cl_device_id*, auto... rest) {
        return pocl().clLinkProgram(context, 1, &pocl_device(), rest...);
    };
    table.clGetProgramBuildInfo = [](cl_program program, cl_device_id, auto... rest) {
        return pocl().clGetProgramBuildInfo(program, pocl_device(), rest...);
    };
    table.clGetProgramInfo = [](cl_program program, cl_program_info what, std::size_t room, void* value,
                                std::size_t* size) {
        if (what != CL_PROGRAM_BINARY_SIZES && what != CL_PROGRAM_BINARIES)
            return pocl().clGetProgramInfo(program, what, room, value, size);
        abort_if_upset(program);
        std::string source = source_of(program);
        std::erase(source, '\0');
        const std::string binary = maker_of(program) == Maker::nvidia
                                       ? skeleton::ptx_of(program, pocl_device(), source) + '\0'
                                       : std::string(binary_mark) + source + '\0';
        if (what == CL_PROGRAM_BINARY_SIZES) return deliver(bytes(binary.size()), room, value, size);
        std::ranges::copy(binary, *static_cast<char**>(value));
        return CL_SUCCESS;
    };
    table.clCreateProgramWithBinary = [](cl_context context, cl_uint, const cl_device_id*, const std::size_t*,
                                         const unsigned char** binaries, cl_int*, cl_int* status) {
        std::string source = reinterpret_cast<const char*>(*binaries);
        if (owner_of(context).maker == Maker::nvidia)
            source = std::string(binary_mark) + skeleton::contents_of(source).source;
        const char* text = source.c_str();
        return pocl().clCreateProgramWithSource(context, 1, &text, nullptr, status);
    };
    table.clEnqueueNDRangeKernel = [](cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                                      const std::size_t* offset, const std::size_t* global,
                                      const std::size_t* local, auto... rest) {
        cl_program program = nullptr;
        pocl().clGetKernelInfo(kernel, CL_KERNEL_PROGRAM, sizeof(cl_program), &program, nullptr);
        abort_if_upset(program);
        std::array<char, 1024> options{};
        pocl().clGetProgramBuildInfo(program, pocl_device(), CL_PROGRAM_BUILD_OPTIONS, options.size() - 1,
                                     options.data(), nullptr);
        if (local[0] > 256 && source_of(program).find(greedy_word) != std::string::npos &&
            std::strstr(options.data(), "__few_registers") == nullptr)
            return CL_OUT_OF_RESOURCES;
        return pocl().clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, rest...);
    };
}

/// NVIDIA's driver counts a whole pitch for a rectangle's last row too.
bool refuses_rows(cl_command_queue queue, cl_mem buffer, std::size_t rows, std::size_t pitch) {
    std::size_t size = 0;
    pocl().clGetMemObjectInfo(buffer, CL_MEM_SIZE, sizeof size, &size, nullptr);
    return owner_of(context_of(queue)).maker == Maker::nvidia && rows * pitch > size;
}

void add_rectangles(cl_icd_dispatch& table) {
    const auto with_host = []<auto slot>() {
        return [](cl_command_queue queue, cl_mem buffer, cl_bool blocks, const std::size_t* origin,
                  const std::size_t* host_origin, const std::size_t* region, std::size_t pitch,
                  auto... rest) {
            return refuses_rows(queue, buffer, region[1], pitch)
                       ? CL_INVALID_VALUE
                       : (pocl().*slot)(queue, buffer, blocks, origin, host_origin, region, pitch, rest...);
        };
    };
    table.clEnqueueReadBufferRect = with_host.operator()<&cl_icd_dispatch::clEnqueueReadBufferRect>();
    table.clEnqueueWriteBufferRect = with_host.operator()<&cl_icd_dispatch::clEnqueueWriteBufferRect>();
}

void add_memory(cl_icd_dispatch& table) {
    table.clCreateBuffer = [](cl_context context, cl_mem_flags flags, std::size_t size, void* host,
                              cl_int* status) -> cl_mem {
        if ((flags & CL_MEM_USE_HOST_PTR) != 0 && owner_of(context).maker == Maker::intel) {
            *status = CL_OUT_OF_RESOURCES;
            if (!reaches(context, host)) return nullptr;
            if ((reinterpret_cast<std::uintptr_t>(host) | size) % 64 != 0)
                flags ^= CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR;
        }
        return pocl().clCreateBuffer(context, flags, size, host, status);
    };
    table.clEnqueueMapBuffer = [](cl_command_queue queue, cl_mem buffer, cl_bool blocks, cl_map_flags flags,
                                  std::size_t offset, std::size_t size, auto... rest) {
        void* const mapped = pocl().clEnqueueMapBuffer(queue, buffer, blocks, flags, offset, size, rest...);
        const std::lock_guard lock(state().mutex);
        state().pinned[buffer] = {static_cast<const std::byte*>(mapped), size, context_of(queue)};
        return mapped;
    };
    table.clEnqueueUnmapMemObject = [](cl_command_queue queue, cl_mem buffer, auto... rest) {
        const std::lock_guard lock(state().mutex);
        state().pinned.erase(buffer);
        return pocl().clEnqueueUnmapMemObject(queue, buffer, rest...);
    };
    const auto if_reachable = []<auto slot>() {
        return [](cl_command_queue queue, cl_mem buffer, cl_bool blocks, std::size_t offset, std::size_t size,
                  auto* host, auto... rest) {
            return reaches(context_of(queue), host)
                       ? (pocl().*slot)(queue, buffer, blocks, offset, size, host, rest...)
                       : CL_OUT_OF_RESOURCES;
        };
    };
    table.clEnqueueReadBuffer = if_reachable.operator()<&cl_icd_dispatch::clEnqueueReadBuffer>();
    table.clEnqueueWriteBuffer = if_reachable.operator()<&cl_icd_dispatch::clEnqueueWriteBuffer>();
    table.clEnqueueCopyImageToBuffer = [](cl_command_queue queue, cl_mem image, cl_mem buffer,
                                          const std::size_t* origin, const std::size_t* region,
                                          std::size_t offset, auto... rest) {
        std::size_t pixel_size = 1;
        if (owner_of(context_of(queue)).maker == Maker::rusticl)
            pocl().clGetImageInfo(image, CL_IMAGE_ELEMENT_SIZE, sizeof pixel_size, &pixel_size, nullptr);
        return pocl().clEnqueueCopyImageToBuffer(queue, image, buffer, origin, region, offset * pixel_size,
                                                 rest...);
    };
    table.clFinish = [](cl_command_queue queue) {
        return owner_of(context_of(queue)).maker == Maker::rusticl && was_flushed(queue, false)
                   ? CL_SUCCESS
                   : pocl().clFinish(queue);
    };
    table.clFlush = [](cl_command_queue queue) {
        was_flushed(queue, true);
        return pocl().clFlush(queue);
    };
}

void add_platform(const cl_icd_dispatch& table, Maker maker, const std::string& name,
                  const std::string& vendor, const std::string& version) {
    state().platforms.push_back({&table,
                                 maker,
                                 {{CL_PLATFORM_NAME, text(name)},
                                  {CL_PLATFORM_VENDOR, text(vendor)},
                                  {CL_PLATFORM_VERSION, text(version)}}});
}

/// A card of the platform that was added last.
void add_card(const std::string& name, cl_uint vendor_id, cl_uint units, const std::string& extensions,
              Answers own) {
    const Platform& platform = state().platforms.back();
    own.insert(
        {{CL_DEVICE_NAME, text(name)},
         {CL_DEVICE_TYPE, bytes(cl_device_type{CL_DEVICE_TYPE_GPU})},
         {CL_DEVICE_VENDOR, platform.answers.at(CL_PLATFORM_VENDOR)},
         {CL_DEVICE_VERSION, platform.answers.at(CL_PLATFORM_VERSION)},
         {CL_DEVICE_VENDOR_ID, bytes(vendor_id)},
         {CL_DEVICE_MAX_COMPUTE_UNITS, bytes(units)},
         {CL_DEVICE_MAX_CLOCK_FREQUENCY, bytes(cl_uint{1000})},
         {CL_DEVICE_HOST_UNIFIED_MEMORY, bytes(cl_bool{CL_FALSE})},
         {CL_DEVICE_EXTENSIONS, text("cl_khr_fp64 cl_khr_gl_sharing cl_khr_3d_image_writes " + extensions)}});
    state().devices.push_back({platform.maker, name, std::move(own)});
}

void add_all_devices() {
    static cl_icd_dispatch table = pocl();
    add_queries(table);
    add_compiler(table);
    add_memory(table);
    add_rectangles(table);
    const auto at_bus = [](cl_uint bus) { return bytes(cl_device_pci_bus_info_khr{1, bus, 0, 0}); };

    add_platform(table, Maker::clover, "Clover", "Mesa", "OpenCL 1.1 Mesa 22.3");
    for (cl_uint card = 0; card < 2; ++card) add_card(fmt::format("Radeon {}", card), 0x1002, 4, "", {});
    add_platform(table, Maker::nvidia, "NVIDIA CUDA", "NVIDIA Corporation", "OpenCL 3.0 CUDA 13.0.0");
    for (cl_uint card = 0; card < 2; ++card)
        add_card(fmt::format("Green {}", card), 0x10DE, 4,
                 "cl_nv_compiler_options cl_nv_device_attribute_query cl_khr_pci_bus_info",
                 {{CL_DEVICE_PCI_BUS_INFO_KHR, at_bus(0x10 + card)},
                  {CL_DRIVER_VERSION, text("580.1.2")},
                  {0x4002, bytes(cl_uint{65536})},
                  {0x4003, bytes(cl_uint{32})}});
    add_platform(table, Maker::rocm, "AMD Accelerated Parallel Processing", "Advanced Micro Devices, Inc.",
                 "OpenCL 2.1 AMD-APP");
    for (std::uint8_t card = 0; card < 2; ++card) {
        std::array<std::uint8_t, 24> topology{1};
        topology[21] = 0x20 + card;
        add_card(fmt::format("Red {}", card), 0x1002, 4, "cl_amd_device_attribute_query cl_khr_fp16",
                 {{CL_DEVICE_NAME, text("gfx1100")},
                  {0x4037, bytes(topology)},
                  {0x4038, text(fmt::format("Red {}", card))},
                  {CL_DEVICE_OPENCL_C_VERSION, text("OpenCL C 2.0 ")},
                  {CL_DEVICE_OPENCL_C_FEATURES, std::nullopt}});
    }
    add_platform(table, Maker::intel, "Intel(R) OpenCL Graphics", "Intel(R) Corporation", "OpenCL 3.0 NEO");
    const std::string of_intel = "cl_khr_pci_bus_info cl_khr_subgroups";
    for (cl_uint card = 0; card < 2; ++card)
        add_card(fmt::format("Blue {}", card), 0x8086, 32, of_intel,
                 {{CL_DEVICE_PCI_BUS_INFO_KHR, at_bus(0x30 + card)}});
    add_card(
        "Integrated", 0x8086, 2, of_intel,
        {{CL_DEVICE_PCI_BUS_INFO_KHR, at_bus(0)}, {CL_DEVICE_HOST_UNIFIED_MEMORY, bytes(cl_bool{CL_TRUE})}});
    add_platform(table, Maker::rusticl, "rusticl", "Mesa/X.org", "OpenCL 3.0 ");
    for (cl_uint card = 0; card < 2; ++card) add_card(fmt::format("Rust {}", card), 0x5143, 4, "", {});
    add_card("Radeon again", 0x1002, 4, "cl_khr_pci_bus_info", {{CL_DEVICE_PCI_BUS_INFO_KHR, at_bus(0x20)}});
    add_platform(table, Maker::cpu, "Processors", "Processor Makers", "OpenCL 3.0 ");
    add_card("Processor", 1, 1, "cl_khr_fp16", {{CL_DEVICE_TYPE, bytes(cl_device_type{CL_DEVICE_TYPE_CPU})}});
}

cl_int list_platforms(cl_uint room, cl_platform_id* platforms, cl_uint* count) {
    static std::once_flag once;
    std::call_once(once, add_all_devices);
    if (count != nullptr) *count = static_cast<cl_uint>(state().platforms.size());
    for (cl_uint index = 0; index < room; ++index)
        platforms[index] = reinterpret_cast<cl_platform_id>(&state().platforms.at(index));
    return CL_SUCCESS;
}

}  // namespace

Counts counts_of(const std::string& device) {
    const std::lock_guard lock(state().mutex);
    const auto found = std::ranges::find(state().devices, device, &Device::name);
    return found == state().devices.end() ? Counts() : found->counts;
}

}  // namespace chorus::test::makers

// NOLINTNEXTLINE(readability-identifier-naming): loaders look for this name
extern "C" [[gnu::visibility("default")]] void* clGetExtensionFunctionAddress(const char* name) {
    return std::strcmp(name, "clIcdGetPlatformIDsKHR") == 0
               ? reinterpret_cast<void*>(chorus::test::makers::list_platforms)
               : nullptr;
}
