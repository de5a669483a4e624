/// The provider of the devices that the machine's OpenCL drivers list.
#pragma once

#include "providers/opencl/selection.hpp"

namespace chorus::opencl {

class OpenclProvider final : public Provider {
public:
    std::vector<PhysicalDevice> enumerate(const Options& options, const Filter& keeps,
                                          const Log& log) const override {
        const std::vector<SelectedDevice> selected = choose_devices(options, keeps);
        for (const std::string& problem : inventory(options.devices).problems) log("{}", problem);
        return {selected.begin(), selected.end()};
    }

    void limit_cpu_threads(std::size_t count) const override { suggest_cpu_threads(count); }
};

}  // namespace chorus::opencl
