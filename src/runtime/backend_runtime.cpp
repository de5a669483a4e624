/// A function object on backends is a program of one kernel, whose summary comes from its C++ types.
#include "analysis/type_names.hpp"
#include "base/fork.hpp"
#include "providers/sycl/backend_provider.hpp"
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

}  // namespace

BackendRuntime::BackendRuntime(std::vector<std::shared_ptr<Backend>> backends, const Options& options)
    : Runtime(make_for_this_process<RuntimeState>(
          options, Providers{std::make_shared<BackendProvider>(std::move(backends))})) {}

Launch BackendRuntime::launch(const BackendKernel& kernel, const Range& range,
                              std::span<const Argument> arguments) const {
    std::string key(reinterpret_cast<const char*>(&kernel.start), sizeof kernel.start);
    ProgramState& program = state_->kept_program(key.append(kernel.name), [&] {
        std::vector<Parameter> parameters;
        for (const BackendKernel::Pointee& pointee : kernel.pointees)
            parameters.push_back(parameter_for(pointee, arguments[parameters.size()], parameters.size()));
        parameters.emplace_back().name = "the lambda";
        return std::make_shared<ProgramState>(*state_, kernel, parameters);
    });
    return Kernel({state_, &program.kernel(kernel.name)}).launch(range, arguments);
}

}  // namespace chorus::detail
