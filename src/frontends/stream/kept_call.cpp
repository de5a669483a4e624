#include "frontends/stream/kept_call.hpp"

#include <algorithm>

namespace chorus::detail {

KeptCall::KeptCall(std::shared_ptr<KernelState> kernel, const Range& range,
                   std::span<const Argument> arguments)
    : kernel_(std::move(kernel)), range_(range) {
    std::vector<Argument> kept(arguments.begin(), arguments.end());
    for (Argument& argument : kept) {
        if (argument.value != nullptr) {
            const auto* const bytes = static_cast<const std::byte*>(argument.value);
            argument.value = values_.emplace_back(bytes, bytes + argument.type.size).data();
        }
        if (argument.buffer != nullptr) buffers_.push_back(*argument.buffer);
        if (argument.declared != nullptr) argument.declared = &declared_.emplace_back(*argument.declared);
        if (argument.image != nullptr) images_.push_back(*argument.image);
    }
    operands_ = kernel_->operands_of(kept);
    request_ = kernel_->prepare({range_, operands_, kept, true});
    if (!request_.spec) return;
    alone_.assign(request_.spec->kernels.size(), request_.spec);
    for (const DeviceId device : request_.spec->eligible) {
        auto spec = kernel_->prepare({range_, operands_, kept, true, device}).spec;
        if (std::ranges::count(spec->eligible, device) > 0) alone_[device] = std::move(spec);
    }
}

/// Checks work on the buffers that the call named, so a frame's own are copied there and back.
void KeptCall::run_checked(const LaunchRequest& actual) const {
    Engine& engine = kernel_->runtime().engine();
    const auto copy = [&](const LaunchRequest& from, const LaunchRequest& to, bool only_written) {
        for (std::size_t index = 0; index < operands_.size(); ++index) {
            if (operands_[index].buffer == nullptr || !operands_[index].buffer->stand_in) continue;
            const Slot slot = request_.arguments.entries[index].position;
            if (only_written && request_.spec->footprint->written_hull(slot).empty()) continue;
            engine.copy(from.buffers[slot], {0, operands_[index].buffer->bytes()}, to.buffers[slot], 0);
        }
    };
    copy(actual, request_, false);
    kernel_->launch({range_, operands_}, request_);
    copy(request_, actual, true);
}

}  // namespace chorus::detail
