#include "runtime/kernel_state.hpp"

#include "base/error.hpp"
#include "runtime/argument_check.hpp"
#include "runtime/buffer_state.hpp"
#include "runtime/spec_builder.hpp"

#include <algorithm>

namespace chorus::detail {
namespace {

constexpr std::size_t specs_kept = 16;

/// Lists all that a spec depends on. False if that includes a function, which may answer differently each
/// time.
bool sign(const Range& range, std::span<const Argument> arguments, const Arguments& packed,
          std::vector<std::uint64_t>& signature) {
    const auto add = [&](const auto& words) {
        signature.insert(signature.end(), words.begin(), words.end());
    };
    const auto add_words = [&](auto... words) { add(std::array{static_cast<std::uint64_t>(words)...}); };
    signature.assign(1, range.dimensions());
    add(range.global_size());
    add(range.local_size());
    add(range.global_offset());

    for (std::size_t index = 0; index < arguments.size(); ++index) {
        const Argument& argument = arguments[index];
        const Arguments::Entry& entry = packed.entries[index];
        if (argument.buffer == nullptr) {
            add_words(entry.kind, entry.size, argument.type.kind, argument.type.size, has_top_bit(argument));
            continue;
        }
        const BufferState& buffer = argument.buffer->state();
        add_words(entry.kind, entry.position, buffer.type.kind, buffer.type.size, buffer.count,
                  buffer.read_only, alignment_of(buffer.memory), argument.declared != nullptr);
        if (argument.declared == nullptr) continue;
        if (Extent::is_sampled(argument.declared->footprint)) return false;
        add_words(argument.declared->access, argument.declared->combiner != nullptr);
        add(Extent::fingerprint(argument.declared->footprint));
    }
    return true;
}

}  // namespace

LaunchRequest KernelState::pack(std::span<const Argument> arguments) const {
    using EntryKind = Arguments::Entry::Kind;
    LaunchRequest request;
    auto& [entries, values] = request.arguments;

    for (const Argument& argument : arguments) {
        if (argument.local != nullptr) {
            entries.push_back(
                {EntryKind::local, 0, saturating_multiply(argument.local->count, argument.type.size)});
        } else if (argument.buffer == nullptr) {
            entries.push_back({EntryKind::value, values.size(), argument.type.size});
            const auto* const bytes = static_cast<const std::byte*>(argument.value);

            values.insert(values.end(), bytes, bytes + argument.type.size);
        } else {
            const BufferState& buffer = argument.buffer->state();
            if (buffer.runtime.get() != &runtime())
                fail("argument {} is a buffer of another runtime", entries.size() + 1);
            const auto slot =
                static_cast<Slot>(std::ranges::find(request.buffers, buffer.id) - request.buffers.begin());
            if (slot == request.buffers.size()) request.buffers.push_back(buffer.id);
            entries.push_back({EntryKind::buffer, slot, 0});
            if (argument.declared != nullptr && argument.declared->combiner) {
                request.combiners.resize(arguments.size());
                request.combiners[slot] = argument.declared->combiner;
            }
        }
    }
    return request;
}

std::shared_ptr<const LaunchSpec> KernelState::spec_for(const Range& range,
                                                        std::span<const Argument> arguments,
                                                        const LaunchRequest& request) {
    std::unique_lock lock(mutex_);
    const bool reusable = sign(range, arguments, request.arguments, signature_);
    if (reusable) {
        for (const auto& [signature, spec] : recent_) {
            if (signature == signature_) return spec;
        }
    }
    Signature signature = signature_;
    lock.unlock();  // what follows may compile, and may call the user's functions

    auto spec = build_spec(program_, name_, range, arguments, request);
    if (reusable) {
        lock.lock();
        recent_.emplace_front(std::move(signature), spec);
        if (recent_.size() > specs_kept) recent_.pop_back();
    }
    return spec;
}

std::shared_ptr<LaunchOperation> KernelState::launch(const Range& range,
                                                     std::span<const Argument> arguments) {
    LaunchRequest request;
    try {
        request = pack(arguments);
        request.spec = spec_for(range, arguments, request);
    } catch (const Error& error) {
        fail("cannot launch {}: {}", name_, error.what());
    }
    return request.spec ? runtime().engine().launch(std::move(request)) : nullptr;
}

}  // namespace chorus::detail
