#include "stand_in.hpp"

#include "base/clock.hpp"
#include "base/memory.hpp"
#include "core/byte_set.hpp"
#include "pocl_module.hpp"
#include "providers/cuda/api.hpp"

#include <sys/mman.h>

#include <deque>
#include <functional>
#include <mutex>
#include <set>

using chorus::test::stand_in::PoclModule;

namespace chorus::cuda {

struct OpaqueContext {
    Ordinal card;
    std::shared_ptr<Status> failure = std::make_shared<Status>();  ///< A green context shares its primary's.
};

struct OpaqueStream {
    OpaqueContext context;
    ContextHandle owner;
    bool is_urgent;
    std::deque<std::function<void()>> work{};
    std::uint64_t done = 0;
};

/// A place in a stream.
struct Mark {  // NOLINT(misc-use-internal-linkage): an OpaqueEvent holds one
    std::shared_ptr<OpaqueStream> stream{};
    std::uint64_t position = 0;
    std::shared_ptr<Seconds> time{};
};

struct OpaqueEvent {
    ContextHandle owner;
    bool is_timed;
    Mark mark{};
    bool was_asked = false;
};

struct OpaqueNode {
    const PoclModule::Function* function;
    PoclModule::Launch launch;
};

/// Only chains of kernels are known here.
struct OpaqueGraph {
    std::deque<OpaqueNode> nodes;
};

struct OpaqueExecutable {
    std::vector<std::pair<NodeHandle, OpaqueNode>>
        nodes;  ///< Each as it was when instantiated, or last patched.
};

}  // namespace chorus::cuda

namespace chorus::test::stand_in {
namespace {

using namespace cuda;  // NOLINT(google-build-using-namespace)

constexpr Status invalid_value{1};
constexpr Status out_of_memory{2};
constexpr Status invalid_context{201};
constexpr Status invalid_ptx{218};
constexpr Status not_found{500};
constexpr Status illegal_address{700};
constexpr Status not_supported{801};
constexpr Status success = Status::success;
constexpr unsigned multiprocessors = 4;
constexpr Bytes page = 16 * kibibyte;

struct Allocation {
    enum class Kind : std::uint8_t { device, pinned, registered };

    Kind kind;
    Bytes size;
    Ordinal card;
    HostMemory memory{};
};

struct State {
    std::recursive_mutex mutex;
    Habits habits;
    Counts counts;
    std::map<Address, Allocation> allocations;
    std::map<Address, Allocation> reservations;
    std::map<Address, Bytes> mappings;
    std::map<StreamHandle, std::shared_ptr<OpaqueStream>> streams;
    std::array<OpaqueContext, 2> primaries{{{0}, {1}}};
    std::array<unsigned, 2> primary_users{};
};

State& state() {
    static auto& only = *new State;
    return only;
}

thread_local constinit std::array<ContextHandle, 8> context_stack{};
thread_local constinit std::size_t context_depth = 0;

ContextHandle current() {
    return context_stack.at(context_depth);
}

std::byte* at(Address address) {
    return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

/// Calls `action` under the lock, if a sound context is current.
template <class Action>
Status in_context(Action action) {
    const std::lock_guard lock(state().mutex);
    if (current() == nullptr) return invalid_context;
    return *current()->failure != success ? *current()->failure : action();
}

template <class Handle, class Object>
Status create(Handle* handle, Object* object) {
    const std::lock_guard lock(state().mutex);
    ++state().counts.live_objects;
    *handle = reinterpret_cast<Handle>(object);
    return success;
}

template <class Object>
Status destroy(Object* object) {
    const std::lock_guard lock(state().mutex);
    --state().counts.live_objects;
    delete object;
    return success;
}

bool counts_down(unsigned& count) {
    if (current()->card != 1 || count == 0) return false;
    return --count == 0;
}

Status run_until(OpaqueStream& stream, std::uint64_t position) {
    for (; stream.done < position; ++stream.done) {
        const std::function<void()> next = std::move(stream.work.front());
        stream.work.pop_front();
        if (*stream.context.failure == success) next();
    }
    return *stream.context.failure;
}

Status finish(OpaqueStream& stream) {
    return run_until(stream, stream.done + stream.work.size());
}

Status enqueue(StreamHandle stream, std::function<void()> work) {
    return in_context([&] {
        if (stream->owner != current()) return invalid_context;
        stream->work.push_back(std::move(work));
        return success;
    });
}

/// Null for pageable memory. Clears `is_sound` if the bytes lie partly in an allocation.
const Allocation* allocation_of(Address address, Bytes size, bool& is_sound) {
    const auto next = state().allocations.lower_bound(address + size);
    if (next == state().allocations.begin()) return nullptr;
    const auto& [start, allocation] = *std::prev(next);
    if (start + allocation.size <= address) return nullptr;
    is_sound = is_sound && start <= address && address + size <= start + allocation.size;
    return &allocation;
}

void note_peak(Ordinal card) {
    Bytes total = 0;
    for (const auto& [address, allocation] : state().allocations)
        total += allocation.kind == Allocation::Kind::device && allocation.card == card ? allocation.size : 0;
    state().counts.most_on_a_card = std::max(state().counts.most_on_a_card, total);
}

Status allocate(Allocation::Kind kind, Bytes size, Address& address) {
    return in_context([&] {
        if (kind == Allocation::Kind::device && counts_down(state().habits.failing_allocation))
            return out_of_memory;
        const HostMemory memory = allocate_pageable(size);
        std::memset(memory.get(), 0xCD, size);
        state().allocations.emplace(address = address_of(memory.get()),
                                    Allocation{kind, size, current()->card, memory});
        note_peak(current()->card);
        ++state().counts.live_objects;
        return success;
    });
}

Status free(Address address) {
    const std::lock_guard lock(state().mutex);
    const auto freed = state().allocations.extract(address);
    if (!freed) return invalid_value;
    if (freed.mapped().kind == Allocation::Kind::registered) state().counts.registered -= freed.mapped().size;
    --state().counts.live_objects;
    return success;
}

Status copy(const BoxCopy& box, StreamHandle stream) {
    const std::lock_guard lock(state().mutex);
    const Bytes size = box.width_bytes * box.height;
    bool is_sound = box.depth == 1;
    const auto place_of = [&](const BoxCopy::End& end) {
        return allocation_of(end.address, (box.height - 1) * end.pitch + box.width_bytes, is_sound);
    };
    const std::array ends{place_of(box.from), place_of(box.to)};
    const auto count = [&](Allocation::Kind kind) {
        return std::ranges::count_if(
            ends, [&](const Allocation* end) { return end != nullptr && end->kind == kind; });
    };
    if (!is_sound || count(Allocation::Kind::device) == 0) return invalid_value;
    const bool crosses_cards = count(Allocation::Kind::device) == 2 && ends[0]->card != ends[1]->card;
    if (crosses_cards) state().counts.peer_bytes += size;
    if (count(Allocation::Kind::registered) > 0) state().counts.bytes_in_place += size;
    const Status status =
        enqueue(stream, [box, corrupts = crosses_cards && state().habits.corrupts_peer_copies] {
            for (Bytes row = 0; row < box.height; ++row)
                std::memcpy(at(box.to.address + row * box.to.pitch),
                            at(box.from.address + row * box.from.pitch), box.width_bytes);
            if (corrupts) *at(box.to.address + box.width_bytes / 2) ^= std::byte{1};
        });
    return status == success && std::ranges::count(ends, nullptr) > 0 ? finish(*stream) : status;
}

template <class Word>
Status set(Address to, Bytes pitch, Word value, std::size_t count, StreamHandle stream) {
    const std::lock_guard lock(state().mutex);
    bool is_sound = to % sizeof value == 0;
    if (allocation_of(to, (count - 1) * pitch + sizeof value, is_sound) == nullptr || !is_sound)
        return invalid_value;
    return enqueue(stream, [=] {
        for (std::size_t index = 0; index < count; ++index)
            std::memcpy(at(to + index * pitch), &value, sizeof value);
    });
}

void add_devices(Api& table) {
    table.cuInit = [](unsigned) { return success; };
    table.cuDriverGetVersion = [](int* version) {
        *version = 13000;
        return success;
    };
    table.cuGetErrorName = [](Status status, const char** name) {
        *name = status == out_of_memory ? "CUDA_ERROR_OUT_OF_MEMORY" : "CUDA_ERROR_ILLEGAL_ADDRESS";
        return status == out_of_memory || status == illegal_address ? success : invalid_value;
    };
    table.cuDeviceGetCount = [](int* count) {
        *count = 2;
        return success;
    };
    table.cuDeviceGetByPCIBusId = [](Ordinal* card, const char* address) {
        *card = std::string_view(address) == "0001:11:00.0" ? 1 : 0;
        return *card == 1 || std::string_view(address) == "0001:10:00.0" ? success : invalid_value;
    };
    table.cuDeviceGetAttribute = [](int* value, DeviceAttribute which, Ordinal) {
        *value = which == DeviceAttribute::compute_capability_major ? state().habits.capability : 1;
        return success;
    };
    table.cuDeviceCanAccessPeer = [](int* can, Ordinal, Ordinal) {
        *can = state().habits.has_peers ? 1 : 0;
        return success;
    };
    table.cuDeviceGetDevResource = [](Ordinal, Multiprocessors* all, int) {
        all->count = multiprocessors;
        return success;
    };
    table.cuDevSmResourceSplitByCount = [](Multiprocessors* groups, unsigned* count, const Multiprocessors*,
                                           Multiprocessors*, unsigned, unsigned size) {
        *count = std::min(*count, multiprocessors / size);
        for (Multiprocessors& group : std::span(groups, *count)) group.count = size;
        return success;
    };
    table.cuDevResourceGenerateDesc = [](auto...) { return success; };
}

void add_contexts(Api& table) {
    table.cuCtxPushCurrent = [](ContextHandle context) {
        context_stack.at(++context_depth) = context;
        return success;
    };
    table.cuCtxPopCurrent = [](ContextHandle* context) {
        *context = context_stack.at(context_depth--);
        return success;
    };
    table.cuCtxCreate = [](ContextHandle* context, unsigned, Ordinal card) {
        return create(context, context_stack.at(++context_depth) = new OpaqueContext{card});
    };
    table.cuCtxDestroy = destroy;
    table.cuDevicePrimaryCtxRetain = [](ContextHandle* context, Ordinal card) {
        const std::lock_guard lock(state().mutex);
        *context = &state().primaries.at(static_cast<std::size_t>(card));
        if (state().primary_users.at(static_cast<std::size_t>(card))++ == 0) **context = {card};
        return success;
    };
    table.cuDevicePrimaryCtxRelease = [](Ordinal card) {
        const std::lock_guard lock(state().mutex);
        --state().primary_users.at(static_cast<std::size_t>(card));
        return success;
    };
    table.cuGreenCtxCreate = [](GreenHandle* green, DescriptionHandle, Ordinal card, unsigned) {
        const std::lock_guard lock(state().mutex);
        ++state().counts.green_contexts;
        return create(green, new OpaqueContext(state().primaries.at(static_cast<std::size_t>(card))));
    };
    table.cuGreenCtxDestroy = [](GreenHandle green) {
        return destroy(reinterpret_cast<ContextHandle>(green));
    };
    table.cuCtxFromGreenCtx = [](ContextHandle* context, GreenHandle green) {
        *context = reinterpret_cast<ContextHandle>(green);
        return success;
    };
    table.cuCtxEnablePeerAccess = [](auto...) { return in_context([] { return success; }); };
}

void add_streams(Api& table) {
    table.cuStreamCreateWithPriority = [](StreamHandle* handle, unsigned, int priority) {
        return in_context([&] {
            const auto stream =
                std::make_shared<OpaqueStream>(OpaqueStream{*current(), current(), priority < 0});
            state().streams.emplace(stream.get(), stream);
            return create(handle, stream.get());
        });
    };
    table.cuStreamDestroy = [](StreamHandle stream) {
        const std::lock_guard lock(state().mutex);
        finish(*stream);
        state().streams.erase(stream);
        --state().counts.live_objects;
        return success;
    };
    table.cuStreamSynchronize = [](StreamHandle stream) {
        return in_context([&] { return finish(*stream); });
    };
    table.cuStreamWaitEvent = [](StreamHandle stream, EventHandle event, unsigned) {
        const std::lock_guard lock(state().mutex);
        if (event->owner != stream->owner) ++state().counts.waits_across_contexts;
        return enqueue(stream, [mark = event->mark] { run_until(*mark.stream, mark.position); });
    };
    table.cuEventCreate = [](EventHandle* event, unsigned flags) {
        return in_context([&] {
            return create(event, new OpaqueEvent{current(), (flags & event_without_time) == 0});
        });
    };
    table.cuEventDestroy = destroy;
    table.cuEventRecord = [](EventHandle event, StreamHandle stream) {
        const std::lock_guard lock(state().mutex);
        if (event->owner != stream->owner) return invalid_context;
        event->mark = {state().streams.at(stream), stream->done + stream->work.size() + 1,
                       std::make_shared<Seconds>()};
        event->was_asked = false;
        ++state().counts.events_recorded;
        return enqueue(stream, [time = event->mark.time] { *time = steady_now(); });
    };
    table.cuEventSynchronize = [](EventHandle event) {
        return in_context([&] { return run_until(*event->mark.stream, event->mark.position); });
    };
    table.cuEventQuery = [](EventHandle event) {
        return in_context([&] {
            return std::exchange(event->was_asked, true)
                       ? run_until(*event->mark.stream, event->mark.position)
                       : Status::not_ready;
        });
    };
    table.cuEventElapsedTime = [](float* milliseconds, EventHandle start, EventHandle end) {
        return in_context([&] {
            *milliseconds = static_cast<float>((*end->mark.time - *start->mark.time) / millisecond);
            return start->is_timed && end->is_timed ? success : invalid_value;
        });
    };
}

void add_memory(Api& table) {
    table.cuMemAlloc = [](Address* address, std::size_t size) {
        return allocate(Allocation::Kind::device, size, *address);
    };
    table.cuMemHostAlloc = [](void** memory, std::size_t size, unsigned) {
        if (const std::lock_guard lock(state().mutex); state().habits.refuses_to_pin) return out_of_memory;
        Address address = 0;
        const Status status = allocate(Allocation::Kind::pinned, size, address);
        *memory = at(address);
        return status;
    };
    table.cuMemHostRegister = [](void* memory, std::size_t size, unsigned) {
        return in_context([&] {
            bool is_sound = true;
            // Chorus's own pinned memory is in huge pages, and the tests' data is smaller than one.
            const bool is_own = size >= 2 * mebibyte;
            if (state().habits.refuses_to_register || (is_own && state().habits.refuses_to_pin) ||
                allocation_of(address_of(memory), size, is_sound) != nullptr)
                return invalid_value;
            state().allocations.emplace(
                address_of(memory),
                Allocation{is_own ? Allocation::Kind::pinned : Allocation::Kind::registered, size, 0});
            state().counts.registered += is_own ? 0 : size;
            ++state().counts.live_objects;
            return success;
        });
    };
    table.cuMemFree = free;
    table.cuMemFreeHost = table.cuMemHostUnregister = [](void* memory) { return free(address_of(memory)); };
    table.cuMemcpyAsync = [](Address to, Address from, std::size_t size, StreamHandle stream) {
        return copy({{.address = from}, {.address = to}, size, 1, 1}, stream);
    };
    table.cuMemcpy3DAsync = [](const BoxCopy* box, StreamHandle stream) { return copy(*box, stream); };
    const auto set_all = [](Address to, auto value, std::size_t count, StreamHandle stream) {
        return set(to, sizeof value, value, count, stream);
    };
    table.cuMemsetD8Async = set_all;
    table.cuMemsetD16Async = set_all;
    table.cuMemsetD32Async = set_all;
    table.cuMemsetD2D32Async = [](Address to, std::size_t pitch, std::uint32_t value, std::size_t width,
                                  std::size_t rows, StreamHandle stream) {
        return width == 1 ? set(to, pitch, value, rows, stream) : not_supported;
    };
}

/// Copies see each run of mapped pages as one allocation.
void list_mapped_runs(Address inside, Ordinal card) {
    const auto reservation = std::prev(state().reservations.upper_bound(inside));
    const ByteRange all{reservation->first, reservation->first + reservation->second.size};
    std::erase_if(state().allocations, [&](const auto& entry) {
        return all.contains({entry.first, entry.first + 1});
    });
    ByteSet mapped;
    for (const auto& [address, size] : state().mappings) mapped.add(all & ByteRange{address, address + size});
    for (const ByteRange run : mapped)
        state().allocations.emplace(run.begin, Allocation{Allocation::Kind::device, run.size(), card});
    note_peak(card);
}

/// A page that is not mapped cannot be touched, not even by a kernel.
void add_virtual_memory(Api& table) {
    table.cuMemGetAllocationGranularity = [](std::size_t* size, const PagesDescription*, int) {
        *size = page;
        return success;
    };
    table.cuMemAddressReserve = [](Address* address, std::size_t size, std::size_t, Address, std::uint64_t) {
        return in_context([&] {
            const HostMemory memory = reserve_pages(size);
            ::mprotect(memory.get(), size, PROT_NONE);
            state().reservations[*address = address_of(memory.get())] = {Allocation::Kind::device, size, 0,
                                                                         memory};
            ++state().counts.live_objects;
            return size % page == 0 ? success : invalid_value;
        });
    };
    table.cuMemAddressFree = [](Address address, std::size_t) {
        const std::lock_guard lock(state().mutex);
        state().counts.live_objects -= static_cast<unsigned>(state().reservations.erase(address));
        return success;
    };
    table.cuMemCreate = [](PagesHandle* handle, std::size_t size, const PagesDescription* description,
                           std::uint64_t) {
        return in_context([&] {
            *handle = static_cast<PagesHandle>(description->location.card);
            return size % page != 0                                 ? invalid_value
                   : counts_down(state().habits.failing_allocation) ? out_of_memory
                                                                    : success;
        });
    };
    table.cuMemRelease = [](PagesHandle) { return success; };
    table.cuMemMap = [](Address address, std::size_t size, std::size_t, PagesHandle card, std::uint64_t) {
        return in_context([&] {
            bool is_sound = true;
            if (allocation_of(address, size, is_sound) != nullptr) return invalid_value;
            state().mappings.emplace(address, size);
            state().counts.mapped += size;
            ++state().counts.live_objects;
            list_mapped_runs(address, static_cast<Ordinal>(card));
            return success;
        });
    };
    table.cuMemSetAccess = [](Address address, std::size_t size, const PagesAccess*, std::size_t) {
        ::mprotect(at(address), size, PROT_READ | PROT_WRITE);
        std::memset(at(address), 0xCD, size);
        return success;
    };
    table.cuMemUnmap = [](Address address, std::size_t size) {
        const std::lock_guard lock(state().mutex);
        if (!state().mappings.contains(address) || state().mappings.at(address) != size) return invalid_value;
        state().mappings.erase(address);
        --state().counts.live_objects;
        ::mprotect(at(address), size, PROT_NONE);
        list_mapped_runs(address, current()->card);
        return success;
    };
}

/// None if the call is not valid.
std::optional<OpaqueNode> node_of(const KernelNode& call) {
    const auto* const function = reinterpret_cast<const PoclModule::Function*>(call.function);
    const std::span arguments(static_cast<const std::byte*>(call.packed_arguments[1]),
                              *static_cast<const std::size_t*>(call.packed_arguments[3]));
    const auto [x, y, z] = call.groups;
    const auto [width, height, depth] = call.group_size;
    if (arguments.size() != function->size() || std::max(y, z) > 65535) return std::nullopt;
    return OpaqueNode{
        function,
        {{x, y, z}, {width, height, depth}, call.shared_bytes, {arguments.begin(), arguments.end()}}};
}

Status launch(const OpaqueNode& node, StreamHandle stream) {
    const std::lock_guard lock(state().mutex);
    ++state().counts.launches;
    state().counts.urgent_launches += stream->is_urgent ? 1 : 0;
    return enqueue(stream, [node, stream, fails = counts_down(state().habits.failing_launch)] {
        if (fails || !PoclModule::run(*node.function, node.launch, state().habits.loses_offsets))
            *stream->context.failure = illegal_address;
    });
}

void add_graphs(Api& table) {
    table.cuGraphCreate = [](GraphHandle* graph, unsigned) { return create(graph, new OpaqueGraph); };
    table.cuGraphDestroy = destroy;
    table.cuGraphAddKernelNode = [](NodeHandle* handle, GraphHandle graph, const NodeHandle* after,
                                    std::size_t count, const KernelNode* call) {
        const std::optional<OpaqueNode> node = node_of(*call);
        if (!node || (graph->nodes.empty() ? count != 0 : count != 1 || *after != &graph->nodes.back()))
            return invalid_value;
        *handle = &graph->nodes.emplace_back(*node);
        return success;
    };
    table.cuGraphInstantiateWithFlags = [](ExecutableHandle* executable, GraphHandle graph, std::uint64_t) {
        return in_context([&] {
            if (state().habits.refuses_graphs) return out_of_memory;
            create(executable, new OpaqueExecutable);
            for (OpaqueNode& node : graph->nodes) (*executable)->nodes.emplace_back(&node, node);
            return success;
        });
    };
    table.cuGraphExecDestroy = destroy;
    table.cuGraphExecKernelNodeSetParams = [](ExecutableHandle executable, NodeHandle handle,
                                              const KernelNode* call) {
        return in_context([&] {
            const auto found =
                std::ranges::find(executable->nodes, handle, [](const auto& entry) { return entry.first; });
            const std::optional<OpaqueNode> node = node_of(*call);
            if (!node || found == executable->nodes.end()) return invalid_value;
            found->second = *node;
            ++state().counts.patched_nodes;
            return success;
        });
    };
    table.cuGraphLaunch = [](ExecutableHandle executable, StreamHandle stream) {
        return in_context([&] {
            for (const auto& [handle, node] : executable->nodes) {
                if (const Status status = launch(node, stream); status != success) return status;
                ++state().counts.launches_in_graphs;
            }
            return success;
        });
    };
}

void add_kernels(Api& table) {
    table.cuModuleLoadDataEx = [](ModuleHandle* module, const void* text, unsigned count, JitOption* keys,
                                  void** values) {
        return in_context([&] {
            const std::span options(keys, count);
            if (state().habits.refuses_modules) {
                std::ranges::copy(
                    std::string_view("line 1: no such instruction\nsecond line"),
                    static_cast<char*>(
                        values[std::ranges::find(options, JitOption::error_log) - options.begin()]));
                return invalid_ptx;
            }
            ++state().counts.modules;
            return create(module, new PoclModule(static_cast<const char*>(text),
                                                 std::ranges::count(options, JitOption::most_registers) > 0));
        });
    };
    table.cuModuleUnload = [](ModuleHandle module) { return destroy(reinterpret_cast<PoclModule*>(module)); };
    table.cuModuleGetFunction = [](FunctionHandle* function, ModuleHandle module, const char* name) {
        auto& functions = reinterpret_cast<PoclModule*>(module)->functions;
        if (!functions.contains(name)) return not_found;
        *function = reinterpret_cast<FunctionHandle>(&functions.at(name));
        return success;
    };
    table.cuFuncGetAttribute = [](int* value, FunctionAttribute which, FunctionHandle function) {
        *value = which != FunctionAttribute::most_threads                       ? 0
                 : reinterpret_cast<PoclModule::Function*>(function)->is_greedy ? 256
                                                                                : 4096;
        return success;
    };
    table.cuFuncSetAttribute = [](auto...) { return success; };
    table.cuLaunchKernel = [](FunctionHandle handle, unsigned x, unsigned y, unsigned z, unsigned width,
                              unsigned height, unsigned depth, unsigned shared, StreamHandle stream, void**,
                              const void* const* packed) {
        const std::optional<OpaqueNode> node =
            node_of({handle, {x, y, z}, {width, height, depth}, shared, nullptr, packed});
        return node ? launch(*node, stream) : invalid_value;
    };
}

const Api& table() {
    static const Api only = [] {
        Api made;
#define CHORUS_REFUSE(name, ...) made.name = [](auto...) { return not_supported; };
        CHORUS_CUDA_FUNCTIONS(CHORUS_REFUSE)
#undef CHORUS_REFUSE
        for (const auto add : {add_devices, add_contexts, add_streams, add_memory, add_virtual_memory,
                               add_kernels, add_graphs})
            add(made);
        return made;
    }();
    return only;
}

}  // namespace

void set_habits(const Habits& habits) {
    const std::lock_guard lock(state().mutex);
    state().habits = habits;
    state().counts.most_on_a_card = 0;
}

Counts counts() {
    const std::lock_guard lock(state().mutex);
    return state().counts;
}

// Each symbol is an indirect function, which `dlsym` resolves to the table's entry.
#define CHORUS_EXPORT(name, version, ...)             \
    extern "C" decltype(Api::name) resolve_##name() { \
        return table().name;                          \
    }                                                 \
    extern "C" [[gnu::visibility("default"), gnu::ifunc("resolve_" #name)]] Status name##version(__VA_ARGS__);
// NOLINTBEGIN(readability-identifier-naming)
CHORUS_CUDA_FUNCTIONS(CHORUS_EXPORT)
CHORUS_CUDA_GREEN_FUNCTIONS(CHORUS_EXPORT)
// NOLINTEND(readability-identifier-naming)
#undef CHORUS_EXPORT

}  // namespace chorus::test::stand_in
