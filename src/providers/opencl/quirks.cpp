#include "providers/opencl/quirks.hpp"

#include <array>
#include <cstdlib>
#include <string>

namespace chorus::opencl {
namespace {

struct KnownDriver {
    std::string_view platform;
    std::string_view device_prefix;
    bool is_cpu;
    Quirks quirks;
};

constexpr Quirks pocl_threads{.host_memory_is_coherent = true,
                              .shares_buffers = true,
                              .lightweight = true,
                              .lists_start_workers = true,
                              .needs_distinct_builds = true,
                              .compiles_all_for_binary = true};
constexpr Quirks pocl_other{.needs_distinct_builds = true, .compiles_all_for_binary = true};

// Add a driver only after the tests have passed on it with its row in place. The first match counts.
constexpr std::array known_drivers{
    // PoCL's single-threaded device runs commands inside the call that enqueues them.
    KnownDriver{"Portable Computing Language", "cpu-minimal", true, pocl_other},
    KnownDriver{"Portable Computing Language", "basic", true, pocl_other},
    KnownDriver{"Portable Computing Language", "", true, pocl_threads},
    KnownDriver{"Portable Computing Language", "", false, {.compiles_all_for_binary = true}},
    KnownDriver{"NVIDIA CUDA", "", false, {.shares_buffers = true, .understates_groups = true, .lanes = 128}},
};

}  // namespace

Quirks quirks_of(std::string_view platform, std::string_view device, bool is_cpu) {
    for (const KnownDriver& known : known_drivers) {
        if (known.platform == platform && known.is_cpu == is_cpu && device.starts_with(known.device_prefix)) {
            return known.quirks;
        }
    }
    return {};
}

void suggest_cpu_threads(std::size_t count) {
    ::setenv("POCL_MAX_PTHREAD_COUNT", std::to_string(count).c_str(), 0);
}

}  // namespace chorus::opencl
