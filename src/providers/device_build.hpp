#pragma once

#include "analysis/summary.hpp"
#include "providers/command.hpp"

#include <algorithm>
#include <memory>
#include <string>

namespace chorus {

/// A program, as one device has it. Safe from several threads.
class DeviceBuild {
public:
    virtual ~DeviceBuild() = default;

    const std::vector<KernelSummary>& kernels() const { return kernels_; }

    /// Null if there is no such kernel.
    const KernelSummary* summary(const std::string& name) const {
        const auto found = std::ranges::find(kernels_, name, &KernelSummary::name);
        return found == kernels_.end() ? nullptr : &*found;
    }

    /// Empty if there is a rewritten build: one that can run a chunk of a launch, on windows.
    const std::string& why_not_rewritten() const { return why_not_rewritten_; }

    virtual const std::string& text() const = 0;
    /// A digest of the options and of the text that this device builds.
    const std::string& identity() const { return identity_; }

    virtual bool has_original() = 0;

    /// `rewritten` requires that there is such a build.
    virtual std::shared_ptr<DeviceKernel> kernel(const std::string& name, bool rewritten,
                                                 std::uint64_t group_items) = 0;

protected:
    std::vector<KernelSummary> kernels_;
    std::string identity_;
    std::string why_not_rewritten_;
};

}  // namespace chorus
