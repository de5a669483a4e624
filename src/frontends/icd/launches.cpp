#include "frontends/icd/control.hpp"
#include "frontends/icd/event.hpp"
#include "frontends/icd/kernel.hpp"
#include "runtime/checked_launch.hpp"

namespace chorus::icd {
namespace {

using Memories = SmallVector<std::shared_ptr<Memory>, 8>;

/// The kernel's arguments as they are now. `held` keeps their memory objects alive.
Operands operands_of(const Kernel& kernel, Memories& held) {
    Operands operands;
    operands.reserve(kernel.arguments.size());
    for (const Kernel::Argument& argument : kernel.arguments) {
        if (!argument.operand) refuse(CL_INVALID_KERNEL_ARGS);
        Operand& operand = operands.emplace_back(*argument.operand);
        if (!argument.memory) continue;
        const Memory* const memory = held.emplace_back(argument.memory->lock()).get();
        require(memory != nullptr, CL_INVALID_KERNEL_ARGS);
        operand.buffer = memory->storage.get();
        operand.range = {memory->origin, memory->origin + memory->size};
        operand.image = memory->layout;
    }
    return operands;
}

Sizes padded(const std::size_t* given, cl_uint dimensions, std::uint64_t rest) {
    Sizes sizes{rest, rest, rest};
    if (given != nullptr) std::copy_n(given, dimensions, sizes.begin());
    return sizes;
}

/// A work-group size that only some physical devices support is accepted. The launch runs on those.
void check_local_size(const Kernel& kernel, const Sizes& global, const Sizes& local) {
    const Sizes& required = kernel.summary().required_local;
    require(required == Sizes{} || local == required, CL_INVALID_WORK_GROUP_SIZE);
    for (std::size_t d = 0; d < 3; ++d)
        require(local[d] > 0 && global[d] % local[d] == 0, CL_INVALID_WORK_GROUP_SIZE);
    if (std::ranges::any_of(kernel.on_devices,
                            [&](const auto& built) { return built->utmost_limits.allow(local); }))
        return;
    const std::uint64_t items = saturating_multiply(local[0], saturating_multiply(local[1], local[2]));
    refuse(items > kernel.on_devices.front()->utmost_limits.items ? CL_INVALID_WORK_GROUP_SIZE
                                                                  : CL_INVALID_WORK_ITEM_SIZE);
}

template <std::size_t... d>
Range range_of(const Sizes& global, const Sizes& offset, const std::optional<Sizes>& local) {
    const Range range = Range(global[d]...).offset(offset[d]...);
    return local ? range.local((*local)[d]...) : range;
}

Range checked_range(const Kernel& kernel, cl_uint dimensions, const std::size_t* offsets,
                    const std::size_t* globals, const std::size_t* locals) {
    require(dimensions >= 1 && dimensions <= 3, CL_INVALID_WORK_DIMENSION);
    const Sizes global = globals != nullptr ? padded(globals, dimensions, 1) : Sizes{};  // null means no work
    const Sizes offset = padded(offsets, dimensions, 0);
    require(saturating_multiply(global[0], saturating_multiply(global[1], global[2])) <= Shape::most_items,
            CL_INVALID_GLOBAL_WORK_SIZE);
    require(ids_fit(offset, global), CL_INVALID_GLOBAL_OFFSET);

    std::optional<Sizes> local;
    if (kernel.summary().required_local != Sizes{}) local = kernel.summary().required_local;
    if (locals != nullptr) local = padded(locals, dimensions, 1);
    if (std::ranges::min(global) == 0) local.reset();
    if (local) check_local_size(kernel, global, *local);
    if (dimensions == 1) return range_of<0>(global, offset, local);
    return dimensions == 2 ? range_of<0, 1>(global, offset, local) : range_of<0, 1, 2>(global, offset, local);
}

/// Blocks until the launch ends. If verification fails, the program continues with the unsplit results.
void launch_and_check(const Kernel& kernel, const detail::KernelState& state, const LaunchRequest& request,
                      Observer& observer) {
    try {
        const auto launch = detail::launch_checked(state.program(), state.summary(), request);
        if (state.runtime().options().verify)
            the_engine().inspect([] { ++the_engine().accounting().run().shared().passed_verifications; });
        observer.finished({{}, launch->work()});
    } catch (const detail::VerificationError& error) {
        the_engine().inspect([] { ++the_engine().accounting().run().shared().failed_verifications; });
        kernel.program->context->report(error.what());
        observer.finished({{}, error.work});
    }
}

/// An inspection must see what earlier commands have written, so it waits until the launch is issued.
void inspect_and_launch(Kernel& kernel, detail::KernelState& state, const detail::Invocation& call,
                        LaunchRequest& request, std::unique_ptr<Observer> observer) {
    const detail::KernelState* inspected = nullptr;
    try {
        inspected = &kernel.executable->inspect(kernel.state, state, call, request);
    } catch (const Error& error) {
        return the_engine().refuse(std::move(request), error.what(), std::move(observer));
    }
    if (detail::needs_checking(state.runtime().options(), *request.spec))
        return launch_and_check(kernel, *inspected, request, *observer);
    the_engine().launch(std::move(request), std::move(observer));
}

void submit_launch(const Enqueue& command, cl_kernel handle, cl_uint dimensions, const std::size_t* offset,
                   const std::size_t* global, const std::size_t* local) {
    Kernel& kernel = Kernel::from(handle);
    command.check_context(*kernel.program->context);
    const Range range = checked_range(kernel, dimensions, offset, global, local);
    const detail::Invocation call{.range = range, .is_direct = true};
    Memories held;
    detail::KernelState* state = nullptr;
    LaunchRequest request;
    try {
        std::tie(state, request) =
            kernel.executable->prepare(kernel.state, call, [&] { return operands_of(kernel, held); });
    } catch (const Error& error) {
        the_engine().count_refusal(kernel.summary().name, error.what());
        command.queue.context->report(error.what());
        refuse(CL_OUT_OF_RESOURCES);
    }
    if (!request.spec) return command.submit(nullptr);
    request.profiled = command.queue.profiles();
    Event::Account account = kernel.executable->account();
    remember_launch(kernel, *state, range, request);

    if (request.spec->inspection != LaunchSpec::Inspection::useless ||
        detail::needs_checking(state->runtime().options(), *request.spec)) {
        return command.submit(
            [owner = kernel.shared_from_this(), state, call, held = std::move(held),
             request = std::move(request)](std::unique_ptr<Observer> observer) mutable {
                inspect_and_launch(*owner, *state, call, request, std::move(observer));
            },
            false, std::move(account));
    }
    // Without an event the launch's time goes to no account, but no later tier would speed up so short a
    // launch.
    if (command.needs_no_event() && the_engine().replay_with_last(command.queue.events, request)) return;
    command.submit(
        [held = std::move(held), request = std::move(request)](std::unique_ptr<Observer> observer) mutable {
            the_engine().launch(std::move(request), std::move(observer));
        },
        false, std::move(account));
}

void enqueue_range(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const std::size_t* offset,
                   const std::size_t* global, const std::size_t* local, cl_uint count, const cl_event* waits,
                   cl_event* event) {
    submit_launch({queue, CL_COMMAND_NDRANGE_KERNEL, {count, waits, event}}, kernel, dimensions, offset,
                  global, local);
}

void enqueue_task(cl_command_queue queue, cl_kernel kernel, cl_uint count, const cl_event* waits,
                  cl_event* event) {
    constexpr std::size_t one = 1;
    submit_launch({queue, CL_COMMAND_TASK, {count, waits, event}}, kernel, 1, nullptr, &one, &one);
}

}  // namespace

void add_launch_functions(cl_icd_dispatch& table) {
    table.clEnqueueNDRangeKernel = entry<enqueue_range>;
    table.clEnqueueTask = entry<enqueue_task>;
}

}  // namespace chorus::icd
