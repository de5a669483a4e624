#include "providers/cuda/launcher.hpp"

#include "base/error.hpp"
#include "core/shadow_size.hpp"
#include "providers/cuda/ptx_coarsening.hpp"

#include <cstdio>

namespace chorus::cuda {
namespace {

constexpr Sizes most_groups{INT32_MAX, 65535, 65535};

/// Kernels often cast a local pointer to one for vectors.
constexpr Bytes least_local_alignment = 16;

/// A rewritten kernel takes its place in the launch from its chunk parameter, and so starts at 0.
LaunchArgument place_of(const Grid& grid, const Shape& shape, bool is_rewritten) {
    LaunchArgument launch{};
    for (unsigned d = 0; d < 3; ++d) {
        launch.groups[d] =
            static_cast<std::uint32_t>(is_rewritten ? grid.size[d] / grid.local[d] : shape.groups(d));
        if (is_rewritten) continue;
        launch.first_group[d] = static_cast<std::uint32_t>(grid.first_item[d] / grid.local[d]);
        launch.first_id[d] = static_cast<std::uint32_t>(shape.offset[d] + grid.first_item[d]);
    }
    launch.dimensions = shape.grid_dimensions();
    return launch;
}

/// Null unless the grid is a large one of an unrolled launch, whose work-items each do one round of a loop.
const Function* coarse_function_for(Kernel& kernel, const Shape& shape, const Grid& grid) {
    if (shape.given_items == 0 || shape.grid_dimensions() != 1 ||
        grid.size[0] < std::max(tuning::least_coarsened_items, groups_per_coarse_block * grid.local[0]) ||
        kernel.function(ChannelOrders::plain)->interface->has_images)
        return nullptr;
    const Function* const coarse = kernel.coarse_function();
    return coarse != nullptr && grid.local[0] <= coarse->most_group_items ? coarse : nullptr;
}

}  // namespace

void print_to_standard_output(const std::string& text) {
    static_cast<void>(std::fwrite(text.data(), 1, text.size(), stdout));
    static_cast<void>(std::fflush(stdout));
}

Launcher::Shadowed Launcher::find_shadow(const Kernel& kernel, std::size_t index, const Call& call) {
    ImageUse use(call.run, call.run.operands[index]);
    const Bytes begin = use.binding.base_offset;
    const Bytes end = begin + call.size_of(use.binding.block);
    ByteRange window =
        ByteRange{saturating_subtract(begin, use.origin), saturating_subtract(end, use.origin)} &
        ByteRange{0, use.layout.bytes()};
    if (window.empty()) window = {0, 1};
    use.is_cropped = ShadowSize::of(use.layout).is_cropped(window.size()) &&
                     !kernel.needs_whole_image(call.run.operands, index);
    if (!use.is_cropped) window = {0, use.layout.bytes()};
    const auto make = [&] { return std::make_shared<Image>(context_, use.layout, window); };
    return {use, shadows_.find(use, make)};
}

void Launcher::pack_image(const KernelInterface::Parameter& parameter, const Shadowed& shadowed,
                          const Call& call) {
    const auto& [use, image] = shadowed;
    call.entry.used.push_back(image);
    image->copy(call.stream.handle(), Image::Direction::from_block, call.blocks[use.slot], use,
                shadows_.take_stale(use));
    pack(parameter.offset, image->argument());
    Bytes offset = parameter.offset + sizeof(ImageArgument);
    if (parameter.kind == KernelInterface::Kind::surface) pack(offset, image->surface());
    for (const KernelInterface::Sampler& sampler : parameter.samplers) {
        pack(offset, image->texture(state_of(sampler, call.run.operands)));
        offset += sizeof(ImageObject);
    }
}

Bytes Launcher::pack_arguments(const Kernel& kernel, const KernelInterface& interface, const Call& call) {
    const command::Run& run = call.run;
    if (interface.parameters.size() != run.operands.size() + (kernel.takes_base_offsets() ? 1 : 0))
        fail("a kernel's PTX has {} parameters for {} arguments", interface.parameters.size(),
             run.operands.size());
    next_.arguments.assign(interface.size(), std::byte{0});
    Bytes shared = interface.shares_launch ? sizeof(LaunchArgument) : 0;
    for (std::size_t index = 0; index < run.operands.size(); ++index) {
        const Operand& operand = run.operands[index];
        const KernelInterface::Parameter& parameter = interface.parameters[index];
        const bool takes_image = parameter.kind == KernelInterface::Kind::texture ||
                                 parameter.kind == KernelInterface::Kind::surface;
        if (takes_image != operand.image.has_value())
            fail("argument {} does not match the kernel's PTX", index + 1);
        if (operand.image) {
            pack_image(parameter, find_shadow(kernel, index, call), call);
        } else if (operand.slot) {
            // A rewritten kernel moves its own pointers from the window's start to the buffer's.
            const Address block = call.blocks[*operand.slot];
            pack(parameter.offset,
                 kernel.takes_base_offsets() || block == 0
                     ? block
                     : block - run.bindings[*operand.slot].base_offset + operand.range.begin);
        } else if (operand.local_size > 0) {
            shared = round_up(shared, std::max(parameter.target_alignment, least_local_alignment));
            pack(parameter.offset, std::exchange(shared, shared + operand.local_size));
        } else {
            std::copy_n(operand.value.begin(), std::min<Bytes>(operand.value.size(), parameter.size),
                        &next_.arguments[parameter.offset]);
        }
    }
    return shared;
}

void Launcher::print(Output& output) {
    output.launch = 0;
    if (const std::string text = output.buffer.take_text(); !text.empty()) printer_(text);
}

/// The buffers are used in turn, so the one that is needed again is the oldest, and its text is the next due.
Address Launcher::take_print_buffer(StreamEntry& entry) {
    const std::uint64_t launch = ++printing_launches_;
    if (outputs_.empty() || (outputs_.front().launch != 0 && outputs_.size() < tuning::most_print_buffers)) {
        HostMemory memory = card_.allocate_pinned(PrintBuffer::size);
        if (!memory) fail("there is no pinned memory for printf");
        outputs_.push_front({PrintBuffer(std::move(memory))});
    }
    if (outputs_.front().launch != 0) {
        compute_.await(outputs_.front().position);
        print(outputs_.front());
    }
    outputs_.push_back({std::move(outputs_.front().buffer), launch, compute_.next_position()});
    outputs_.pop_front();
    entry.finish = [this, launch] {
        if (const auto own = std::ranges::find(outputs_, launch, &Output::launch); own != outputs_.end())
            print(*own);
    };
    return address_of(outputs_.back().buffer.start());
}

void Launcher::launch(Kernel& kernel, const Call& call) {
    const command::Run& run = call.run;
    const std::optional<ChannelOrders> orders = orders_needed(run.operands);
    const Function* const function = orders ? kernel.function(*orders) : nullptr;
    if (function == nullptr) {
        if (!detour_) detour_.emplace(card_);
        command::Run through_opencl = run;
        through_opencl.kernel = &kernel.in_opencl();
        detour_->run(through_opencl, call.blocks, call.stream.handle());
        for (const Binding& binding : run.bindings) shadows_.outdate(binding.block);
        return;
    }
    if (run.shape->group_items() > function->most_group_items)
        throw GroupTooLarge(fmt::format("a kernel has too many registers for groups of {} work-items",
                                        run.shape->group_items()));

    const KernelInterface& interface = *function->interface;
    next_.shared_bytes = static_cast<unsigned>(pack_arguments(kernel, interface, call));
    const Address print_buffer = interface.prints ? take_print_buffer(call.entry) : 0;
    const auto launch_grid = [&](const Grid& grid, FunctionHandle handle, unsigned groups_per_block) {
        if (kernel.takes_base_offsets()) {
            const std::span<const std::byte> chunk = kernel.chunk_argument(run, grid);
            std::copy_n(chunk.begin(), std::min<Bytes>(chunk.size(), interface.parameters.back().size),
                        &next_.arguments[interface.parameters.back().offset]);
        }
        LaunchArgument place = place_of(grid, *run.shape, kernel.takes_base_offsets());
        place.print_buffer = print_buffer;
        pack(interface.launch_offset, place);

        next_.function = handle;
        for (std::size_t d = 0; d < 3; ++d) {
            next_.groups[d] = static_cast<unsigned>(grid.size[d] / grid.local[d]);
            next_.group_size[d] = static_cast<unsigned>(grid.local[d]);
        }
        next_.groups[0] /= groups_per_block;
        call.may_use_graphs ? call.stream.replayer().add(next_, kernel.program())
                            : launch_kernel(next_, call.stream.handle());
    };
    kernel.for_each_grid(run, most_groups, [&](Grid grid) {
        if (const Function* const coarse = coarse_function_for(kernel, *run.shape, grid)) {
            const Grid most{grid.first_item,
                            {round_down(grid.size[0], groups_per_coarse_block * grid.local[0]), 1, 1},
                            grid.local};
            launch_grid(most, coarse->handle, groups_per_coarse_block);
            grid.first_item[0] += most.size[0];
            grid.size[0] -= most.size[0];
        }
        if (grid.size[0] > 0) launch_grid(grid, function->handle, 1);
    });
    for (std::size_t index = 0; interface.has_images && index < run.operands.size(); ++index) {
        if (interface.parameters[index].kind != KernelInterface::Kind::surface) continue;
        const auto [use, image] = find_shadow(kernel, index, call);
        image->copy(call.stream.handle(), Image::Direction::to_block, call.blocks[use.slot], use,
                    use.touched.written);
        shadows_.written_back(use);
    }
}

bool Launcher::may_use_any_stream(const command::Run& run) {
    const Function* const function = static_cast<Kernel&>(*run.kernel).function(ChannelOrders::plain);
    return function != nullptr && !function->interface->has_images && !function->interface->prints;
}

void Launcher::launch(const Call& call) {
    auto& given = static_cast<Kernel&>(*call.run.kernel);
    // Only CUDA can run an original kernel in place of a rewritten one for any chunk.
    if (!orders_needed(call.run.operands)) return launch(given, call);
    given.with_best_build(call.run,
                          [&](CompiledKernel& kernel) { launch(static_cast<Kernel&>(kernel), call); });
}

}  // namespace chorus::cuda
