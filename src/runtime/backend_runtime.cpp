/// A function object on backends is a program of one kernel, whose summary comes from its C++ types.
#include "base/fork.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"
#include "providers/sycl/backend_device.hpp"
#include "analysis/type_names.hpp"
#include "runtime/argument_check.hpp"
#include "runtime/kernel_state.hpp"

#include <chorus/backend.hpp>

namespace chorus::detail {
namespace {

Parameter parameter_for(const BackendKernel::Pointee& pointee, const Argument& argument, std::size_t index) {
    Parameter parameter;
    parameter.name = fmt::format("#{}", index + 1);
    parameter.kind = argument.local != nullptr ? Parameter::Kind::local : Parameter::Kind::global;
    parameter.scalar = scalar_of(pointee.lane);
    parameter.size = pointee.type.size;
    parameter.scalar_size = pointee.lane.size;
    parameter.is_const = pointee.is_const;
    const std::string scalar = scalar_name(parameter.scalar, parameter.scalar_size);
    parameter.type_name =
        fmt::format("{}{}{}*", pointee.is_const ? "const " : "", scalar.empty() ? "T" : scalar,
                    pointee.lanes > 1 ? std::to_string(pointee.lanes) : "");
    // Nothing is known of a struct's members, so it counts as so many bytes.
    parameter.fields.push_back(
        parameter.scalar == Parameter::Scalar::record
            ? Parameter::Field{{}, 0, 1, parameter.size}
            : Parameter::Field{{}, 0, pointee.lane.size, pointee.lanes, parameter.scalar});
    return parameter;
}

class BackendBuild final : public DeviceBuild {
public:
    BackendBuild(Backend& backend, const BackendKernel& kernel, std::span<const Argument> arguments) {
        identity_ = digest({kernel.name, kernel.type_name});
        KernelSummary& summary = kernels_.emplace_back();
        summary.name = kernel.name;
        summary.observes_groups = false;  // one that could has given its local size
        for (const BackendKernel::Pointee& pointee : kernel.pointees)
            summary.parameters.push_back(
                parameter_for(pointee, arguments[summary.parameters.size()], summary.parameters.size()));
        summary.parameters.emplace_back().name = "the lambda";

        const Backend::Facts facts = backend.facts();
        kernel_->start = kernel.start;
        kernel_->limits = kernel_->utmost_limits = {std::min(facts.info.largest_group, kernel.build(backend)),
                                                    facts.largest_group_sizes};
    }

    const std::string& text() const override { return identity_; }
    bool has_original() override { return true; }
    std::shared_ptr<DeviceKernel> kernel(const std::string& /*name*/, bool /*rewritten*/,
                                         std::uint64_t /*group_items*/) override {
        return kernel_;
    }

private:
    const std::shared_ptr<BackendDeviceKernel> kernel_ = std::make_shared<BackendDeviceKernel>();
};

}  // namespace

BackendRuntime::BackendRuntime(std::vector<std::shared_ptr<Backend>> backends, const Options& options)
    : Runtime(make_for_this_process<RuntimeState>(options, std::move(backends))) {}

Launch BackendRuntime::launch(const BackendKernel& kernel, const Range& range,
                              std::span<const Argument> arguments) const {
    std::string key(reinterpret_cast<const char*>(&kernel.start), sizeof kernel.start);
    ProgramState& program = state_->kept_program(key.append(kernel.name), [&] {
        std::vector<std::unique_ptr<DeviceBuild>> builds(state_->backends.size());
        std::vector<std::string> failures = state_->open().failures;
        const trace::Scope scope(state_->engine().recorder(), trace::Activity::build, kernel.name);
        in_parallel(builds.size(), [&](std::size_t device) {
            try {
                if (failures[device].empty())
                    builds[device] =
                        std::make_unique<BackendBuild>(*state_->backends[device], kernel, arguments);
            } catch (const std::exception& error) {
                failures[device] =
                    fmt::format("{} is left out: {}", state_->infos[device].name, error.what());
            }
        });
        if (std::ranges::none_of(failures, &std::string::empty))
            throw BuildError(fmt::format("no device can run {}\n  {}", kernel.name, join(failures, "\n  ")));
        return std::make_shared<ProgramState>(*state_, std::move(builds), std::move(failures));
    });
    return Kernel({state_, &program.kernel(kernel.name)}).launch(range, arguments);
}

}  // namespace chorus::detail
