#pragma once

#include "device/command.hpp"
#include "footprint/launch_footprint.hpp"
#include "plan/balancer.hpp"

#include <chorus/kernel.hpp>

#include <deque>
#include <memory>
#include <string>
#include <vector>

namespace chorus {

class Operation;

/// A site, and the launches that wait for its earlier ones to finish so as to profit from their timings.
struct GatedSite : Site {
    using Site::Site;

    std::size_t in_flight = 0;
    std::deque<Operation*> held_back;
};

/// All about a launch that stays the same when it is repeated with other buffers and values.
struct LaunchSpec {
    std::string name;
    std::shared_ptr<GatedSite> site;
    std::shared_ptr<const LaunchFootprint> footprint;
    std::vector<DeviceIndex> eligible;                   ///< Each can hold any one slice, or all if `whole`.
    std::vector<std::shared_ptr<DeviceKernel>> kernels;  ///< By device.
    Bytes alignment = 1;
    bool whole = false;
    std::vector<std::string> notes;
};

struct LaunchRequest {
    std::shared_ptr<const LaunchSpec> spec;
    SmallVector<BufferId> buffers;  ///< By slot.
    Arguments arguments;
    std::vector<std::shared_ptr<const detail::Combiner>> combiners;  ///< By slot; empty if none accumulates.

    Job job() const { return {spec->footprint.get(), buffers, spec->alignment, spec->whole}; }
};

}  // namespace chorus
