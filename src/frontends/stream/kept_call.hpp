/// A kernel call that is validated once and launched later, for each frame. It owns its arguments.
#pragma once

#include "runtime/kernel_state.hpp"

#include <deque>
#include <vector>

namespace chorus::detail {

class KeptCall {
public:
    KeptCall(std::shared_ptr<KernelState> kernel, const Range& range, std::span<const Argument> arguments);

    const LaunchRequest& request() const { return request_; }
    /// By device: the same call, with a work-group size chosen for that device alone.
    const std::vector<std::shared_ptr<const LaunchSpec>>& alone() const { return alone_; }
    std::span<const Operand> operands() const { return request_.operands; }
    const KernelSummary& summary() const { return kernel_->summary(); }

    /// Makes the call as a checked launch, with the buffers of `actual` in place of the stand-ins.
    void run_checked(const LaunchRequest& actual) const;

private:
    const std::shared_ptr<KernelState> kernel_;

    std::vector<RawBuffer> buffers_;
    std::deque<Declared> declared_;
    std::vector<Image> images_;

    LaunchRequest request_;
    std::vector<std::shared_ptr<const LaunchSpec>> alone_;
};

}  // namespace chorus::detail
