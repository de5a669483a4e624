#include "engine/launch_request.hpp"

#include "base/text.hpp"

namespace chorus {

std::string LaunchSpec::why_whole() const {
    if (strategy >= Strategy::speculate) return reason;
    if (kernels.size() == 1) return "there is only one device";
    if (eligible.size() == 1) return join(notes, "; ");
    return footprint->shape.slices() == 1 ? "its range is too small to cut" : "no split would be faster";
}

bool LaunchSpec::runs_as_plain_calls() const {
    const auto shares_commands = [&](DeviceId device) { return kernels[device]->may_share_a_command(); };
    if (has_one_build) return shares_commands(eligible.front());
    return !stateful && strategy != Strategy::speculate && !footprint->has_private_copies() &&
           !footprint->is_scattered() && std::ranges::all_of(eligible, shares_commands);
}

SmallVector<std::size_t> LaunchRequest::first_arguments() const {
    SmallVector<std::size_t> first;
    for (std::size_t index = 0; index < operands.size(); ++index) {
        if (operands[index].slot == first.size()) first.push_back(index);
    }
    return first;
}

}  // namespace chorus
