#pragma once

#include "base/threads.hpp"
#include "core/traits.hpp"
#include "providers/opencl/inventory.hpp"
#include "providers/selector.hpp"

#include <chorus/options.hpp>

#include <memory>
#include <vector>

namespace chorus::opencl {

/// One of a runtime's devices: a listed device, a part of one, or a clone.
struct SelectedDevice {
    const ListedDevice* listed = nullptr;
    cl_device_id id = nullptr;
    DeviceInfo info;
    DeviceTraits traits;
    std::vector<Core> feeder_cores;

    bool is_sub_device() const { return id != listed->id; }
};

/// The devices that the options select. None is opened yet.
std::vector<SelectedDevice> choose_devices(const Options& options);

/// The two halves of that.
std::vector<Selection> select(const Options& options);
std::vector<SelectedDevice> devices_of(std::span<const Selection> selections, const Options& options);

/// How many of `cores` a CPU device leaves to the threads that feed `cards`.
std::size_t cores_kept_free(std::size_t cores, std::size_t cards);

}  // namespace chorus::opencl
