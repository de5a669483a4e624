#include "runtime/argument_check.hpp"

#include "analysis/type_names.hpp"
#include "analysis/wording.hpp"
#include "base/text.hpp"
#include "runtime/buffer_state.hpp"
#include "runtime/image_state.hpp"

#include <bit>

namespace chorus::detail {
namespace {

using Kind = Parameter::Kind;
using Scalar = Parameter::Scalar;

bool is_integer(Scalar scalar) {
    return scalar == Scalar::signed_integer || scalar == Scalar::unsigned_integer;
}

std::string name_of(Type type) {
    const std::string name = scalar_name(scalar_of(type), type.size);
    return name.empty() ? "a type of " + format_bytes(type.size) : name;
}

bool value_fits(const Parameter& parameter, Type type) {
    const Scalar given = scalar_of(type);
    if (parameter.scalar == Scalar::unknown) return true;
    if (type.size != parameter.size) return false;
    if (parameter.scalar == Scalar::record || parameter.size != parameter.scalar_size)
        return given == Scalar::record;
    return given == parameter.scalar || (is_integer(given) && is_integer(parameter.scalar));
}

/// Memory may be viewed in other units, such as pixels as bytes or floats as float4, but not as another kind
/// of number, nor as a struct of another size.
bool elements_fit(const Parameter& parameter, Type type) {
    const Scalar given = scalar_of(type);
    if (parameter.scalar == Scalar::unknown) return true;
    if (parameter.scalar == Scalar::record) return given == Scalar::record && type.size == parameter.size;
    if (given == Scalar::record) return type.size % parameter.size == 0;
    if (is_integer(given) && is_integer(parameter.scalar))
        return type.size == parameter.scalar_size || type.size == parameter.size;
    const bool half_as_bits = is_integer(given) && parameter.scalar_size == 2;  // C++20 has no half
    return type.size == parameter.scalar_size && (given == parameter.scalar || half_as_bits);
}

std::string what_is(const Argument& argument) {
    if (argument.image != nullptr) return "an image";
    if (argument.sampler != nullptr) return "a sampler";
    if (argument.buffer != nullptr) return "a buffer of " + name_of(argument.buffer->state().type);
    return argument.local != nullptr ? "local memory of " + name_of(argument.type) : name_of(argument.type);
}

std::string check_buffer(const Parameter& parameter, const Argument& argument, bool may_write) {
    const BufferState& buffer = argument.buffer->state();
    if (!elements_fit(parameter, buffer.type)) return "was given " + what_is(argument);
    const bool declared_written =
        argument.declared != nullptr && argument.declared->access != RawBuffer::Access::read;
    if (declared_written && parameter.kind == Kind::constant)
        return "cannot be written: declare it with reads()";
    if (buffer.read_only && argument.declared == nullptr && may_write && !parameter.is_const &&
        parameter.kind != Kind::constant) {
        return "is not const, but its buffer is: declare it with reads() if the kernel never writes it";
    }
    return {};
}

std::string check_image(const Parameter& parameter, const Argument& argument) {
    if (argument.image == nullptr) return "needs a chorus::Image, but was given " + what_is(argument);
    return Inside::state(*argument.image).pixels.state().read_only && !parameter.is_const
               ? "is written, but its buffer is const"
               : "";
}

std::string check_one(const Parameter& parameter, const Argument& argument, bool may_write) {
    if (parameter.kind == Kind::opaque ||
        (parameter.kind == Kind::image && parameter.image_type != "image2d_t"))
        return "is of a type that the C++ API cannot pass";
    if (parameter.kind == Kind::image) return check_image(parameter, argument);
    if (parameter.kind == Kind::sampler)
        return argument.sampler != nullptr ? ""
                                           : "needs a chorus::Sampler, but was given " + what_is(argument);
    if (parameter.is_buffer()) {
        return argument.buffer == nullptr ? "needs a chorus::Buffer, but was given " + what_is(argument)
                                          : check_buffer(parameter, argument, may_write);
    }
    if (parameter.kind == Kind::local) {
        if (argument.local == nullptr)
            return "needs chorus::local<T>(count), but was given " + what_is(argument);
        if (argument.local->count == 0) return "needs at least one element";
        return elements_fit(parameter, argument.type) ? "" : "was given " + what_is(argument);
    }
    if (argument.value == nullptr || !value_fits(parameter, argument.type)) {
        const bool is_vector = parameter.scalar != Scalar::record && parameter.size != parameter.scalar_size;
        return fmt::format("{}was given {}",
                           is_vector ? fmt::format("has {}, but ", format_bytes(parameter.size)) : "",
                           what_is(argument));
    }
    if (is_integer(parameter.scalar) && scalar_of(argument.type) != parameter.scalar &&
        has_top_bit(argument)) {
        return fmt::format("cannot hold the {} that it was given", name_of(argument.type));
    }
    return {};
}

}  // namespace

Scalar scalar_of(Type type) {
    switch (type.kind) {
        case Type::Kind::signed_integer:
            return Scalar::signed_integer;
        case Type::Kind::unsigned_integer:
            return Scalar::unsigned_integer;
        case Type::Kind::floating:
            return Scalar::floating;
        default:
            return Scalar::record;
    }
}

bool has_top_bit(const Argument& argument) {
    if (argument.value == nullptr || !is_integer(scalar_of(argument.type))) return false;
    const std::size_t top = std::endian::native == std::endian::little ? argument.type.size - 1 : 0;
    return static_cast<const signed char*>(argument.value)[top] < 0;
}

std::string check_arguments(const KernelSummary& kernel, std::span<const Argument> arguments) {
    const std::size_t wanted = kernel.parameters.size();
    if (arguments.size() != wanted) {
        std::vector<std::string> names;
        names.reserve(wanted);
        for (const Parameter& parameter : kernel.parameters) names.push_back(parameter.name);
        return fmt::format(
            "it takes {} arguments ({}), but was given {}: {}", wanted, join(names, ", "), arguments.size(),
            arguments.size() < wanted ? describe(kernel, arguments.size()) + " is missing"
                                      : fmt::format("argument {} is one too many", wanted + 1));
    }
    for (std::size_t index = 0; index < wanted; ++index) {
        const std::string problem =
            check_one(kernel.parameters[index], arguments[index], kernel.accesses.may_write(index));
        if (!problem.empty()) return fmt::format("{} {}", describe(kernel, index), problem);
    }
    return {};
}

}  // namespace chorus::detail
