#pragma once

#include "frontends/icd/object.hpp"
#include "runtime/run_stats.hpp"
#include "runtime/runtime_state.hpp"

namespace chorus::icd {

cl_platform_id the_platform();

/// There is one device, with a handle for each type that it can be found as. Refuses any other handle.
cl_device_type type_of(cl_device_id device);

inline void check_device(cl_device_id device) {
    type_of(device);
}

/// Null stands for the only platform there is.
inline void check_platform(cl_platform_id platform) {
    require(platform == nullptr || platform == the_platform(), CL_INVALID_PLATFORM);
}

/// Refuses unless the device answers to one of these types.
cl_device_id find_device(cl_device_type type);

/// All that the process shares: every context works on the same engine, so that they share the devices
/// fairly. It is never destroyed, since programs call OpenCL from the destructors of their own statics.
class Platform {
public:
    /// Null if there are no devices, or the options are bad. Standard error has been told why.
    static Platform* find();
    /// For all who hold a handle of the device.
    static Platform& get() { return *find(); }

    Platform();

    /// Opens the devices, the first time.
    void open();
    Engine& engine() const { return runtime->engine(); }
    cl_device_type type() const;

    const std::shared_ptr<detail::RuntimeState> runtime;
    RunStats stats;

private:
    std::once_flag opened_;
    std::optional<ExitGuard> exit_guard_;
};

inline Engine& the_engine() {
    return Platform::get().engine();
}

std::string version_text();
std::vector<cl_name_version> with_versions(const std::vector<std::string>& names, cl_version version);

}  // namespace chorus::icd
