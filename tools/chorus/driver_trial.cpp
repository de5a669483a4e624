#include "driver_trial.hpp"

#include "base/files.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "providers/opencl/inventory.hpp"
#include "providers/selector.hpp"

#include <chorus/chorus.hpp>

#include <array>

namespace chorus::command_line {

std::vector<Finding> exclude_crashing_drivers(Options& options) {
    constexpr Seconds time_limit = 60;
    std::vector<Finding> findings;
    for (const opencl::Driver& driver : opencl::registered_drivers()) {
        if (excludes_driver(options.devices, driver.files())) {
            findings.push_back({"vendors", true, fmt::format("the driver {} is excluded", driver.library)});
            continue;
        }
        try {
            run_filter(
                module_containing(nullptr), "", time_limit,
                std::array<std::string, 2>{"doctor", fmt::format("{}={}", try_driver_flag, driver.library)});
        } catch (const Error& error) {
            const std::string name = std::filesystem::path(driver.files().front()).filename();
            findings.push_back(
                {"vendors", false,
                 fmt::format("the driver {} does not work: with it alone, {}. Reinstall it, or leave "
                             "it out with --devices '!{}'",
                             driver.library, error.what(), name)});
            options.devices += ",!" + name;
        }
    }
    return findings;
}

void try_driver(const std::string& library) {
    // NOLINTBEGIN(concurrency-mt-unsafe): there is one thread
    ::setenv(opencl::vendors_variable, library.c_str(), 1);
    ::unsetenv(opencl::vendor_libraries_variable);
    // NOLINTEND(concurrency-mt-unsafe)
    for (const opencl::ListedDevice& listed : opencl::inventory(Options().devices).devices) {
        try {
            const Runtime runtime({.devices = std::to_string(listed.info.index), .cache = false});
            runtime.build("kernel void nothing() {}").kernel("nothing")(1).wait();
        } catch (const Error&) {
            continue;  // the doctor meets the same error, and reports it
        }
    }
}

}  // namespace chorus::command_line
