#include "base/error.hpp"
#include "footprint/type_names.hpp"
#include "runtime/argument_check.hpp"
#include "runtime/buffer_state.hpp"
#include "runtime/kernel_state.hpp"

#include <chorus/reduce.hpp>

namespace chorus::detail {
namespace {

constexpr std::string_view reduce_source =
#include "reduce.cl.inc"
    ;

/// Part of what a sum's rounding depends on, so it must never depend on the devices.
constexpr std::uint64_t fan_in = 256;

std::string program_for(const RawOperator& op, Type type) {
    const std::string name = op.type.empty() ? scalar_name(scalar_of(type), type.size) : op.type;
    if (name.empty()) fail("an operator on structs must give their name in OpenCL C as its `type`");
    std::string source(reduce_source);
    const std::string_view placeholder = "return COMBINED";
    source.replace(source.find(placeholder), placeholder.size(),
                   fmt::format("return (\n{}\n)", op.expression));
    return fmt::format("{}\ntypedef {} chorus_element;\n#undef T\n#define T chorus_element\n{}",
                       op.declarations, name, source);
}

}  // namespace

RawBuffer reduce(const RawBuffer& buffer, std::size_t columns, const RawOperator& op) {
    const BufferState& input = buffer.state();
    if (columns == 0 || input.count % columns != 0)
        fail("cannot take {} elements as rows of {}", input.count, columns);
    KernelState& kernel = input.runtime->built_in_program(program_for(op, input.type)).kernel("reduce");

    const std::uint64_t width = columns;
    const auto rows_of_chunk = [width](const Chunk& chunk) {
        return Elements{chunk.begin[0] / width * fan_in * width,
                        divide_up(chunk.end[0], width) * fan_in * width};
    };
    RawBuffer level = buffer;
    std::uint64_t rows = input.count / columns;
    do {
        const std::uint64_t next_rows = std::max<std::uint64_t>(1, divide_up(rows, fan_in));
        const RawBuffer next(
            std::make_shared<BufferState>(input.runtime, input.type, next_rows * width, nullptr));
        const Declared in{level, RawBuffer::Access::read, width == 1 ? each(fan_in) : by_chunk(rows_of_chunk),
                          nullptr};
        const Declared out{next, RawBuffer::Access::overwrite, each(), nullptr};
        kernel.launch(next_rows * width,
                      std::array{argument(in), argument(out), argument(rows), argument(width),
                                 argument(fan_in), Argument{.type = input.type, .value = op.identity}});
        level = next;
        rows = next_rows;
    } while (rows > 1);
    return level;
}

}  // namespace chorus::detail
