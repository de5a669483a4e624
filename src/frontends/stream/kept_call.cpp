#include "frontends/stream/kept_call.hpp"

#include <algorithm>

namespace chorus::detail {

KeptCall::KeptCall(std::shared_ptr<KernelState> kernel, const Range& range,
                   std::span<const Argument> arguments)
    : kernel_(std::move(kernel)) {
    std::vector<Argument> kept(arguments.begin(), arguments.end());
    for (Argument& argument : kept) {
        if (argument.buffer != nullptr) buffers_.push_back(*argument.buffer);
        if (argument.declared != nullptr) argument.declared = &declared_.emplace_back(*argument.declared);
        if (argument.image != nullptr) images_.push_back(*argument.image);
    }

    request_ = kernel_->prepare({range, kept}, kernel_->operands_of(kept));
    if (!request_.spec) return;
    alone_.assign(request_.spec->kernels.size(), request_.spec);
    for (const DeviceId device : request_.spec->eligible) {
        auto spec = kernel_->prepare({range, kept, device}, request_.operands).spec;
        if (std::ranges::count(spec->eligible, device) > 0) alone_[device] = std::move(spec);
    }
}

/// A checked launch uses the buffers that the call named, so the frame's buffers are copied in and out.
void KeptCall::run_checked(const LaunchRequest& actual) const {
    Engine& engine = kernel_->runtime().engine();
    const auto copy = [&](const LaunchRequest& from, const LaunchRequest& to, bool only_written) {
        for (const Operand& operand : operands()) {
            if (operand.buffer == nullptr || !operand.buffer->is_placeholder) continue;
            const Slot slot = *operand.slot;
            if (only_written && request_.spec->footprint->written_hull(slot).empty()) continue;
            engine.copy(from.buffers[slot], {0, operand.buffer->bytes()}, to.buffers[slot], 0);
        }
    };
    copy(actual, request_, false);
    kernel_->launch(request_);
    copy(request_, actual, true);
}

}  // namespace chorus::detail
