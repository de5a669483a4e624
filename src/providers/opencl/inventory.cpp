#include "providers/opencl/inventory.hpp"

#include "base/error.hpp"
#include "base/fork.hpp"
#include "base/text.hpp"
#include "base/threads.hpp"
#include "providers/selector.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <mutex>

namespace chorus::opencl {
namespace {

// Vendors' own ways to tell a PCI address, from before cl_khr_pci_bus_info.
constexpr cl_device_info nvidia_pci_bus = 0x4008;
constexpr cl_device_info nvidia_pci_slot = 0x4009;
constexpr cl_device_info nvidia_pci_domain = 0x400A;
constexpr cl_device_info amd_topology = 0x4037;
constexpr cl_device_info amd_board_name = 0x4038;

template <class Value>
Value ask(const ListedDevice& device, cl_device_info what) {
    return query<Value>(device.platform.api.clGetDeviceInfo, device.id, what);
}

bool has_extension(const ListedDevice& device, std::string_view name) {
    const auto extensions = ask<std::string>(device, CL_DEVICE_EXTENSIONS);
    const auto names = split(extensions, ' ');
    return std::ranges::find(names, name) != names.end();
}

std::string pci_address(const ListedDevice& device) {
    const auto format = [](unsigned domain, unsigned bus, unsigned slot, unsigned function) {
        return fmt::format("{:04x}:{:02x}:{:02x}.{:x}", domain, bus, slot, function);
    };
    if (has_extension(device, "cl_khr_pci_bus_info")) {
        const auto pci = ask<cl_device_pci_bus_info_khr>(device, CL_DEVICE_PCI_BUS_INFO_KHR);
        return format(pci.pci_domain, pci.pci_bus, pci.pci_device, pci.pci_function);
    }
    if (has_extension(device, "cl_nv_device_attribute_query")) {
        const auto slot = ask<cl_uint>(device, nvidia_pci_slot);
        return format(ask<cl_uint>(device, nvidia_pci_domain), ask<cl_uint>(device, nvidia_pci_bus),
                      slot >> 3U, slot & 7U);
    }
    if (has_extension(device, "cl_amd_device_attribute_query")) {
        const auto topology = ask<std::array<std::uint8_t, 24>>(device, amd_topology);
        if (topology[0] == 1) return format(0, topology[21], topology[22], topology[23]);
    }
    return {};
}

std::string uuid(const ListedDevice& device) {
    if (!has_extension(device, "cl_khr_device_uuid")) return {};
    const auto bytes = ask<std::array<std::uint8_t, CL_UUID_SIZE_KHR>>(device, CL_DEVICE_UUID_KHR);
    if (bytes == decltype(bytes){}) return {};
    std::string text;
    for (std::size_t i = 0; i < bytes.size(); ++i) {
        text += fmt::format("{}{:02x}", i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "", bytes.at(i));
    }
    return text;
}

ListedDevice describe(const Platform& platform, cl_device_id id) {
    ListedDevice device;
    device.platform = platform;
    device.id = id;
    const auto about_platform = [&](cl_platform_info what) {
        return query<std::string>(platform.api.clGetPlatformInfo, platform.id, what);
    };
    const auto type = ask<cl_device_type>(device, CL_DEVICE_TYPE);

    DeviceInfo& info = device.info;
    device.driver_name = ask<std::string>(device, CL_DEVICE_NAME);
    device.vendor_id = ask<cl_uint>(device, CL_DEVICE_VENDOR_ID);
    info.name = trim(device.driver_name);
    if (has_extension(device, "cl_amd_device_attribute_query")) {
        if (const auto board = ask<std::string>(device, amd_board_name); !trim(board).empty())
            info.name = fmt::format("{} ({})", trim(board), info.name);
        device.lacks_pci_domain = !has_extension(device, "cl_khr_pci_bus_info");
    }
    info.type = (type & CL_DEVICE_TYPE_CPU) != 0   ? "cpu"
                : (type & CL_DEVICE_TYPE_GPU) != 0 ? "gpu"
                                                   : "accelerator";
    info.vendor = ask<std::string>(device, CL_DEVICE_VENDOR);
    info.platform = about_platform(CL_PLATFORM_NAME);
    info.driver = ask<std::string>(device, CL_DRIVER_VERSION);
    info.pci_address = pci_address(device);
    info.uuid = uuid(device);
    info.compute_units = ask<cl_uint>(device, CL_DEVICE_MAX_COMPUTE_UNITS);
    info.memory = ask<cl_ulong>(device, CL_DEVICE_GLOBAL_MEM_SIZE);
    info.largest_allocation = ask<cl_ulong>(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    info.local_memory = ask<cl_ulong>(device, CL_DEVICE_LOCAL_MEM_SIZE);
    info.constant_memory = ask<cl_ulong>(device, CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE);
    info.largest_group = ask<std::size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE);
    info.fp64 = ask<cl_device_fp_config>(device, CL_DEVICE_DOUBLE_FP_CONFIG) != 0;

    device.quirks = quirks_of(info.platform, device.driver_name, info.type == "cpu");
    info.in_place = device.quirks.host_memory_is_coherent;
    device.identity =
        fmt::format("{}|{}|{}|{}|{}|{}", info.platform, about_platform(CL_PLATFORM_VERSION), info.name,
                    ask<std::string>(device, CL_DEVICE_VERSION), info.driver, platform.library_stamp);
    return device;
}

std::vector<ListedDevice> list_devices(const Platform& platform) {
    cl_uint count = 0;
    if (platform.api.clGetDeviceIDs(platform.id, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) != CL_SUCCESS)
        return {};
    std::vector<cl_device_id> ids(count);
    check(platform.api.clGetDeviceIDs(platform.id, CL_DEVICE_TYPE_ALL, count, ids.data(), nullptr),
          "listing devices");

    std::vector<ListedDevice> devices;
    for (cl_device_id id : ids) {
        ListedDevice device = describe(platform, id);
        if (ask<cl_bool>(device, CL_DEVICE_AVAILABLE) == CL_TRUE &&
            ask<cl_bool>(device, CL_DEVICE_COMPILER_AVAILABLE) == CL_TRUE) {
            devices.push_back(std::move(device));
        }
    }
    return devices;
}

/// Pins each of a CPU driver's threads to its own core. Unpinned, two of them often share a core for the
/// whole of a short kernel. The driver's own setting for this ignores the cpuset.
void pin_workers(const std::vector<ListedDevice>& devices, const std::vector<ThreadId>& threads_before) {
    if (devices.size() != 1 || !devices.front().quirks.lists_start_workers) return;
    std::vector<ThreadId> workers = process_threads();
    std::erase_if(workers,
                  [&](ThreadId id) { return std::ranges::find(threads_before, id) != threads_before.end(); });
    // Any other count means that the driver had started already, or that these are not all its threads.
    if (workers.size() != devices.front().info.compute_units) return;

    // Otherwise the first thread to get work may preempt the thread that is about to wake the others.
    std::ranges::for_each(workers, mark_as_batch);

    const std::vector<Core> cores = allowed_cores();
    if (workers.size() < cores.size()) return;  // several such processes would all crowd the first cores
    for (std::size_t index = 0; index < workers.size(); ++index) {
        confine_thread(workers[index], {&cores[index % cores.size()], 1});
    }
}

bool has_address(const DeviceInfo& device) {
    return !device.uuid.empty() || !device.pci_address.empty();
}

bool same_hardware(const ListedDevice& first, const ListedDevice& second) {
    const DeviceInfo& a = first.info;
    const DeviceInfo& b = second.info;
    if (a.platform == b.platform || a.type == "cpu") return false;  // partitions of a card share its address
    if (!a.uuid.empty() && a.uuid == b.uuid) return true;
    if (a.pci_address.empty() || b.pci_address.empty()) return false;
    const auto compared = [&](std::string_view address) {
        return first.lacks_pci_domain || second.lacks_pci_domain ? address.substr(address.find(':'))
                                                                 : address;
    };
    return first.vendor_id == second.vendor_id && compared(a.pci_address) == compared(b.pci_address);
}

/// Some drivers give their cards no address. Such a card is taken to be listed already if the drivers that
/// come before list at least as many cards of its maker as its own driver does.
bool seems_listed(const ListedDevice& card, std::span<const ListedDevice> all,
                  std::span<const ListedDevice> kept) {
    if (card.info.type == "cpu" || has_address(card.info)) return false;
    const auto count = [&](std::span<const ListedDevice> devices, bool of_own_driver) {
        return std::ranges::count_if(devices, [&](const ListedDevice& other) {
            return other.info.type == card.info.type && other.vendor_id == card.vendor_id &&
                   (other.info.platform == card.info.platform) == of_own_driver;
        });
    };
    return count(kept, false) >= count(all, true);
}

Inventory take_inventory(std::span<const Driver> drivers, std::vector<std::string> excluded) {
    watch_for_forks();
    Inventory result{.devices = {}, .problems = {}, .excluded = std::move(excluded)};
    for (const Driver& driver : drivers) {
        const std::string& library = driver.library;
        if (std::ranges::count(result.excluded, library) > 0) continue;
        try {
            const std::vector<ThreadId> threads_before = process_threads();
            for (const Platform& platform : load_platforms(library)) {
                // One driver may be registered under several names.
                if (std::ranges::any_of(result.devices, [&](const ListedDevice& seen) {
                        return seen.platform.id == platform.id;
                    }))
                    continue;
                const std::vector<ListedDevice> devices = list_devices(platform);
                pin_workers(devices, threads_before);
                result.devices.insert(result.devices.end(), devices.begin(), devices.end());
            }
        } catch (const Error& error) {
            result.problems.push_back(fmt::format("the driver {} is left out: {}", library, error.what()));
        }
    }

    // If two drivers list one card, the one that sorts first is used.
    const auto rank = [](const ListedDevice& device) {
        const Quirks& quirks = device.quirks;
        const bool is_cpu = device.info.type == "cpu";
        return std::tuple(is_cpu, !quirks.shares_buffers, quirks.is_superseded,
                          !is_cpu && !has_address(device.info), quirks.cannot_pin);
    };
    std::ranges::stable_sort(result.devices, {}, rank);
    std::vector<ListedDevice> distinct;
    for (ListedDevice device : result.devices) {
        const auto is_same = [&](const ListedDevice& seen) { return same_hardware(seen, device); };
        if (std::ranges::any_of(distinct, is_same) || seems_listed(device, result.devices, distinct))
            continue;
        device.info.index = static_cast<unsigned>(distinct.size());
        distinct.push_back(std::move(device));
    }
    result.devices = std::move(distinct);
    return result;
}

}  // namespace

const Inventory& inventory(std::string_view selector) {
    // Never destroyed, since a runtime in a static variable may outlive any other static.
    static const auto& drivers = *new std::vector(registered_drivers());
    static auto& by_exclusions = *new std::map<std::vector<std::string>, Inventory>;
    static constinit std::mutex mutex;

    std::vector<std::string> excluded;
    for (const Driver& driver : drivers) {
        if (excludes_driver(selector, driver.files())) excluded.push_back(driver.library);
    }
    const std::lock_guard lock(mutex);
    if (!by_exclusions.contains(excluded)) by_exclusions.emplace(excluded, take_inventory(drivers, excluded));
    return by_exclusions.at(excluded);
}

}  // namespace chorus::opencl
