#include "installation.hpp"

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "providers/opencl/inventory.hpp"
#include "run.hpp"
#include "runtime/analyzer_client.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <set>

namespace chorus::command_line {
namespace {

constexpr std::array known_drivers{"libnvidia-opencl.so.1", "libamdocl64.so", "intel-opencl/libigdrcl.so",
                                   "libintelocl.so", "libpocl.so.2"};

/// The linker's folders, and those that vendors install into.
std::set<std::filesystem::path> library_folders() {
    std::set<std::filesystem::path> folders{"/usr/lib", "/usr/lib64", "/opt/rocm/lib",
                                            "/opt/intel/oneapi/compiler/latest/lib"};
    const std::string named = environment("LD_LIBRARY_PATH").value_or("");
    for (const std::string_view folder : split(named, ':')) {
        if (!folder.empty()) folders.emplace(folder);
    }
    // Each version of the linker's cache ends in the libraries' paths, as C strings.
    const std::string cache = try_read_file("/etc/ld.so.cache", 64 * mebibyte).value_or("");
    for (const std::string_view text : split(cache, '\0')) {
        if (text.starts_with('/') && text.find(".so") != std::string_view::npos)
            folders.insert(std::filesystem::path(text).parent_path());
    }
    return folders;
}

Finding check_loader() {
    void* const loader = ::dlopen("libOpenCL.so.1", RTLD_LAZY | RTLD_LOCAL);
    const void* const entry = loader == nullptr ? nullptr : ::dlsym(loader, "clGetPlatformIDs");
    if (entry != nullptr) return {"loader", true, module_containing(entry)};
    return {
        "loader", false,
        "libOpenCL.so.1 does not load. Chorus's API does without it, but programs under `chorus run` do not. "
        "Install ocl-icd-libopencl1"};
}

std::string vendors_folder() {
    std::error_code absent;
    const std::string named = environment("OCL_ICD_VENDORS").value_or("");
    return std::filesystem::is_directory(named, absent) ? named : opencl::standard_vendors();
}

void check_vendors(const opencl::Inventory& inventory, std::vector<Finding>& findings) {
    for (const opencl::ListedDevice& listed : inventory.devices)
        findings.push_back(
            {"vendors", true,
             fmt::format("{} {} has {}", listed.info.platform, listed.info.driver, listed.info.name)});
    for (const std::string& problem : inventory.problems) {
        // Images for many machines register drivers for hardware that this one lacks.
        const bool is_harmless = problem.ends_with(opencl::no_platform);
        findings.push_back({"vendors", is_harmless,
                            is_harmless
                                ? problem
                                : fmt::format("{}. Reinstall it, or remove the .icd file in {} that names it",
                                              problem, vendors_folder())});
    }
    for (const std::filesystem::path& file : opencl::blank_icd_files(vendors_folder()))
        findings.push_back(
            {"vendors", false,
             fmt::format(
                 "{} names no driver. Write the library's path on its first line, and let all users read it",
                 file.string())});
    if (inventory.devices.empty())
        findings.push_back(
            {"vendors", false,
             "no registered driver has a device. A card needs its maker's, and the CPU pocl-opencl-icd"});
}

/// They are only looked for, since a driver may have been left out because it crashes.
void check_unregistered(std::vector<Finding>& findings) {
    std::vector<std::string> libraries;
    for (const opencl::Driver& driver : opencl::registered_drivers()) libraries.push_back(driver.library);
    std::erase_if(libraries,
                  [](const std::string& path) { return path.starts_with('/') && file_stamp(path).empty(); });
    const std::string registered = join(libraries, "\n");
    const std::set<std::filesystem::path> folders = library_folders();
    for (const std::filesystem::path driver : known_drivers) {
        const std::string name = driver.filename();
        const auto folder =
            std::ranges::find_if(folders, [&](const auto& at) { return !file_stamp(at / driver).empty(); });
        if (folder == folders.end() || registered.find(name.substr(0, name.find('.'))) != std::string::npos)
            continue;
        findings.push_back(
            {"vendors", false,
             fmt::format("{} is present, but not registered. Write that path into a new .icd file in {}",
                         (*folder / driver).string(), vendors_folder())});
    }
}

Finding check_own_driver() {
    try {
        return {"driver", true, driver_library()};
    } catch (const Error& error) {
        return {"driver", false,
                fmt::format("{}, so `chorus run` cannot work. Reinstall Chorus", error.what())};
    }
}

Finding check_analyzer() {
    try {
        PhysicalDevice no_device;
        no_device.make_context = [](const PhysicalDevice&) -> std::shared_ptr<const DeviceContext> {
            fail("it asks about macros");
        };
        const Source source =
            make_source("kernel void k(global int* a) { a[get_global_id(0)] = 1; }", "k.cl", {});
        const Analysis analysis = analyze(source, no_device, DiskCache(std::filesystem::path()));
        if (analysis.kernels.size() != 1)
            fail("it cannot read a plain kernel: {}", first_line(analysis.parser_errors));
        return {"analyzer", true, find_analyzer()};
    } catch (const Error& error) {
        return {"analyzer", false,
                fmt::format("{}. Without it every launch stays whole. Install it, with Clang's libraries",
                            error.what())};
    }
}

Finding check_cache(const Options& options) {
    if (!options.cache) return {"cache", true, "turned off"};
    const DiskCache cache(options);
    const std::string unique = std::to_string(steady_now());
    cache.store("doctor", unique);
    if (cache.load("doctor") == unique) return {"cache", true, cache.folder()};
    return {
        "cache", false,
        fmt::format("{}, so each run builds anew. Name a folder with --cache-dir",
                    cache.enabled() ? cache.folder().string() + " cannot be written" : "HOME is not set")};
}

}  // namespace

std::vector<Finding> check_installation(const Options& options) {
    std::vector<Finding> findings{check_loader()};
    check_vendors(opencl::inventory(options.devices), findings);
    check_unregistered(findings);
    findings.insert(findings.end(), {check_own_driver(), check_analyzer(), check_cache(options)});
    return findings;
}

}  // namespace chorus::command_line
