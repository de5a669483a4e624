/// The inspector-executor method. Where the proof cannot follow an address, the kernel's inspector runs once
/// over the launch's range, and notes which bytes each slice may touch through each access.
///
/// A first pass finds only the least and the most address of each slice. Where those ranges overlap, a second
/// pass marks each element in a bitmap. The inspector is split and streamed like any launch. So a large index
/// buffer is read only once an earlier pass has shown which part of it each slice needs.
#pragma once

#include "analysis/inference.hpp"
#include "analysis/summary.hpp"
#include "runtime/buffer_state.hpp"

#include <limits>

namespace chorus::detail {

struct InspectedLaunch {
    const KernelSummary& kernel;
    Call call;
    Shape shape;  ///< As the proof has cut it.
    std::vector<const BufferState*>
        indices;  ///< As the inspector lists its index buffers. Null for one that it must not read.
    std::vector<DeviceId> devices;
    bool has_relaxed_math = false;
    /// The time that may go to rounds of loops which the kernel itself may not run.
    Seconds allowance = std::numeric_limits<Seconds>::infinity();
};

struct InspectionResult {
    InspectedSets sets;
    std::optional<Seconds> declined_cost{};  ///< If this is over the allowance, nothing was inspected.
};

/// The inspector's kernel, which may still be being built.
std::shared_ptr<const HelperKernels> inspector_for(RuntimeState& runtime, const InspectedLaunch& launch,
                                                   bool waits);

/// Waits for earlier writes of the index buffers. Accesses that could not be inspected are left out of the
/// result.
InspectionResult inspect(RuntimeState& runtime, const InspectedLaunch& launch,
                         const HelperKernels& inspector);

}  // namespace chorus::detail
