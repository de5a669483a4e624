#include "runtime/kernel_state.hpp"

#include "base/error.hpp"
#include "base/fork.hpp"
#include "base/hash.hpp"
#include "core/tuning.hpp"
#include "runtime/argument_check.hpp"
#include "runtime/checked_launch.hpp"
#include "runtime/image_state.hpp"

#include <algorithm>
#include <cstring>

namespace chorus::detail {
namespace {

Operand operand_of(const Argument& argument) {
    if (argument.sampler != nullptr) return {.sampler = state_of(*argument.sampler)};
    if (argument.image != nullptr) {
        const auto& [pixels, layout] = Inside::state(*argument.image);
        return {.range = {0, layout.bytes()}, .image = layout, .buffer = &pixels.state()};
    }
    if (argument.local != nullptr)
        return {.local_size = saturating_multiply(argument.local->count, argument.type.size)};
    const auto* const value = static_cast<const std::byte*>(argument.value);
    if (argument.buffer == nullptr) return {.value = {value, value + argument.type.size}};
    const BufferState& buffer = argument.buffer->state();
    return {.range = {0, buffer.bytes()}, .buffer = &buffer, .declared = argument.declared};
}

}  // namespace

std::uint64_t hash_of_numbers(std::span<const Argument> arguments) {
    std::uint64_t hash = 0;
    for (const Argument& argument : arguments) {
        if (argument.value != nullptr) hash = mix(hash, hash_of_number(argument.type, argument.value));
        if (argument.local != nullptr) hash = mix(hash, argument.local->count);
        if (argument.image != nullptr) hash = mix(hash, Inside::state(*argument.image).layout.channel_type);
        if (const Sampler* sampler = argument.sampler)
            hash = mix(mix(hash, sampler->outside), std::array{sampler->linear, sampler->normalized});
        if (argument.declared != nullptr && argument.declared->combiner)
            hash = mix(hash, hash_of_number(argument.buffer->state().type,
                                            argument.declared->combiner->identity.data()));
    }
    return hash;
}

KernelState::KernelState(ProgramState& program, const KernelSummary& summary)
    : program_(program), summary_(summary) {
    // Another device's analysis may differ, and that device may be the only one left to run the kernel.
    for (const auto& build : program.builds) {
        const KernelSummary* const analyzed = build ? build->summary(summary.name) : nullptr;
        if (analyzed == nullptr) continue;
        affects_footprint_.resize(std::max(affects_footprint_.size(), analyzed->parameters.size()));
        for (std::size_t index = 0; index < analyzed->parameters.size(); ++index) {
            if (analyzed->accesses.depends_on(index)) affects_footprint_[index] = true;
        }
    }
}

/// Lists everything that a spec depends on. False if that includes a function, whose answers may change.
bool KernelState::make_signature(const Invocation& call, std::span<const Operand> operands) {
    const auto add = [&](const auto& words) {
        signature_.insert(signature_.end(), words.begin(), words.end());
    };
    const auto add_words = [&](auto... words) { add(std::array{static_cast<std::uint64_t>(words)...}); };
    signature_.assign(1, call.range.dimensions());
    add_words(call.meant_for.value_or(the_host));
    add(call.range.global_size());
    add(call.range.local_size());
    add(call.range.global_offset());
    for (const Argument& argument : call.typed.value_or(std::span<const Argument>()))
        add_words(argument.type.kind, argument.type.size, has_top_bit(argument));

    for (std::size_t index = 0; index < operands.size(); ++index) {
        const Operand& operand = operands[index];
        add_words(operand.value.size(), operand.local_size, operand.sampler.has_value(),
                  operand.slot.value_or(SIZE_MAX));
        if (!operand.value.empty() && index < affects_footprint_.size() && affects_footprint_[index]) {
            const std::size_t first = signature_.size();
            signature_.resize(first + divide_up(operand.value.size(), sizeof signature_[0]));
            std::memcpy(&signature_[first], operand.value.data(), operand.value.size());
        }
        if (operand.buffer == nullptr) continue;
        const BufferState& buffer = *operand.buffer;
        add_words(operand.image.has_value(), buffer.type.kind, buffer.type.size, buffer.count,
                  operand.range.begin, operand.range.end, buffer.read_only, alignment_of(buffer.memory),
                  operand.declared != nullptr);
        if (const auto& image = operand.image) {
            add_words(image->kind, image->channel_order, image->channel_type);
            add(image->size);
        }
        if (operand.declared == nullptr) continue;
        if (Extent::is_sampled(operand.declared->footprint)) return false;
        const Combiner* const combiner = operand.declared->combiner.get();
        add_words(operand.declared->access, combiner != nullptr,
                  combiner != nullptr && combiner->op ? static_cast<int>(*combiner->op) : -1);
        add(Extent::fingerprint(operand.declared->footprint));
    }
    return true;
}

void KernelState::assign_slots(LaunchRequest& request) const {
    for (Operand& operand : request.operands) {
        if (operand.buffer == nullptr) continue;
        if (operand.buffer->runtime.get() != &runtime())
            fail("argument {} is a buffer of another runtime", &operand - request.operands.data() + 1);
        const auto slot = static_cast<Slot>(std::ranges::find(request.buffers, operand.buffer->id) -
                                            request.buffers.begin());
        if (slot == request.buffers.size()) request.buffers.push_back(operand.buffer->id);
        operand.slot = slot;
        if (operand.declared == nullptr || !operand.declared->combiner) continue;
        request.combiners.resize(request.operands.size());
        request.combiners[slot] = operand.declared->combiner;
    }
}

std::shared_ptr<const LaunchSpec> KernelState::spec_for(const Invocation& call,
                                                        const LaunchRequest& request) {
    std::unique_lock lock(mutex_);
    const bool reusable = make_signature(call, request.operands);
    if (reusable) {
        for (const auto& [signature, spec] : recent_) {
            if (signature == signature_) return spec;
        }
    }
    Signature signature = signature_;
    lock.unlock();  // what follows may compile, and may call the user's functions

    auto spec = build_spec(program_, summary_.name, call, request, negotiated_);
    if (spec && !spec->mistake.empty() && !has_warned_.exchange(true))
        Log::write(fmt::format("warning: {} {}", summary_.name, spec->mistake));
    if (!reusable) return spec;
    lock.lock();
    // The balancer knows a repeated launch by its footprint's address.
    const auto same = std::ranges::find_if(
        recent_, [&](const auto& known) { return spec && known.second && *known.second == *spec; });
    if (same != recent_.end()) spec = same->second;
    recent_.emplace_front(std::move(signature), spec);
    if (recent_.size() > tuning::specs_kept) recent_.pop_back();
    return spec;
}

Operands KernelState::operands_of(std::span<const Argument> arguments) const {
    Operands operands;
    operands.reserve(arguments.size());
    try {
        for (const Argument& argument : arguments) operands.push_back(operand_of(argument));
    } catch (const Error& error) {
        fail("cannot launch {}: {}", summary_.name, error.what());
    }
    return operands;
}

void KernelState::refuse_placeholders(std::span<const Operand> operands) const {
    for (std::size_t index = 0; index < operands.size(); ++index) {
        if (operands[index].buffer != nullptr && operands[index].buffer->is_placeholder)
            fail("cannot launch {}: argument {} is a stream's buffer, which only Stream::launch takes",
                 summary_.name, index + 1);
    }
}

std::string KernelState::why_not_in_batches() const {
    for (const auto& build : program_.builds) {
        if (build && !build->why_not_rewritten().empty()) return build->why_not_rewritten();
    }
    if (!summary_.is_rewritten) return summary_.whole_reason;
    if (!summary_.asks_of_launch.empty())
        return fmt::format("it calls {}, whose answer would differ from batch to batch. Use get_global_id",
                           summary_.asks_of_launch);
    return summary_.is_stateful() ? summary_.whole_reason : std::string();
}

LaunchRequest KernelState::prepare(const Invocation& call, Operands operands) {
    refuse_in_forked_child();
    try {
        if (runtime().team() != nullptr && !negotiated_)
            negotiated_ = negotiate_limits(*runtime().team(), program_, summary_.name);
        LaunchRequest request{.operands = std::move(operands)};
        assign_slots(request);
        request.spec = spec_for(call, request);
        return request;
    } catch (const BeyondLimits& error) {
        throw BeyondLimits(fmt::format("cannot launch {}: {}", summary_.name, error.what()));
    } catch (const Error& error) {
        fail("cannot launch {}: {}", summary_.name, error.what());
    }
}

std::shared_ptr<LaunchTask> KernelState::launch(LaunchRequest request) {
    if (!request.spec) return nullptr;
    if (needs_checking(runtime().options(), *request.spec))
        return launch_checked(program_, summary_, request);
    return runtime().engine().launch(std::move(request));
}

std::shared_ptr<LaunchTask> KernelState::launch(const Range& range, std::span<const Argument> arguments) {
    Operands operands = operands_of(arguments);
    refuse_placeholders(operands);
    LaunchRequest request = prepare({range, arguments}, std::move(operands));
    if (!negotiated_ || !request.spec) return launch(std::move(request));
    return runtime().cluster()->launch({std::move(request),
                                        mix(hash_of_numbers(arguments), negotiated_->text_hash),
                                        [&](LaunchRequest own) { return launch(std::move(own)); }});
}

}  // namespace chorus::detail
