#include "analysis/type_names.hpp"
#include "base/error.hpp"
#include "runtime/argument_check.hpp"
#include "runtime/buffer_state.hpp"
#include "runtime/kernel_state.hpp"

#include <chorus/backend.hpp>
#include <chorus/reduce.hpp>

namespace chorus::detail {
namespace {

constexpr std::string_view reduce_source =
#include "reduce.cl.inc"
    ;

/// A sum's rounding depends on this, so it must never depend on the devices. Wide rows are joined a few at a
/// time, so that a small device can hold them.
std::uint64_t fan_in_for(Bytes row) {
    return std::clamp<std::uint64_t>(64 * kibibyte / row, 2, 256);
}

std::string program_for(const RawOperator& op, Type type) {
    const std::string name = op.type.empty() ? scalar_name(scalar_of(type), type.size) : op.type;
    if (name.empty()) fail("an operator on structs must give their name in OpenCL C as its `type`");
    return fmt::format(R"(#pragma OPENCL FP_CONTRACT OFF
#line 1 "<declarations>"
{}

#line 1 "<type>"
typedef {} chorus_element;
chorus_element chorus_combine(chorus_element a, chorus_element b) {{ return (
#line 1 "<expression>"
{}
); }}
#line 1 "<reduction>"
{})",
                       op.declarations, name, op.expression, reduce_source);
}

}  // namespace

RawBuffer reduce_by_levels(const RawBuffer& buffer, std::size_t columns,
                           const std::function<void(const Level&)>& launch) {
    const BufferState& input = buffer.state();
    if (columns == 0 || input.count % columns != 0)
        fail("cannot take {} elements as rows of {}", input.count, columns);
    const std::uint64_t width = columns;
    const std::uint64_t fan_in = fan_in_for(saturating_multiply(width, input.type.size));
    RawBuffer level = buffer;
    std::uint64_t rows = input.count / columns;
    do {
        const std::uint64_t next_rows = std::max<std::uint64_t>(1, divide_up(rows, fan_in));
        const RawBuffer next(
            std::make_shared<BufferState>(input.runtime, input.type, next_rows * width, nullptr));
        const Declared in{level, RawBuffer::Access::read, chorus::rows(fan_in * width), nullptr};
        const Declared out{next, RawBuffer::Access::overwrite, each(), nullptr};
        launch({in, out, rows, next_rows, fan_in});
        level = next;
        rows = next_rows;
    } while (rows > 1);
    return level;
}

RawBuffer reduce(const RawBuffer& buffer, std::size_t columns, const RawOperator& op) {
    const BufferState& input = buffer.state();
    return input.runtime->serve([&] {
        KernelState& kernel =
            input.runtime->built_in_program(program_for(op, input.type)).kernel("chorus_reduce");
        return reduce_by_levels(buffer, columns, [&](const Level& level) {
            kernel.launch(
                {columns, level.results},
                std::array{argument(level.in), argument(level.out), argument(level.rows),
                           argument(level.fan_in), Argument{.type = input.type, .value = op.identity}});
        });
    });
}

}  // namespace chorus::detail
