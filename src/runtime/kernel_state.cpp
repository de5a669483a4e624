#include "runtime/kernel_state.hpp"

#include "analysis/wording.hpp"
#include "base/error.hpp"
#include "base/fork.hpp"
#include "base/hash.hpp"
#include "base/progress_note.hpp"
#include "core/tuning.hpp"
#include "runtime/argument_check.hpp"
#include "runtime/checked_launch.hpp"
#include "runtime/footprint_builder.hpp"
#include "runtime/image_state.hpp"
#include "runtime/inspection.hpp"
#include "runtime/launch_dump.hpp"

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

/// A minor device is not worth a build. A device without doubles reads a literal such as 0.5 as a float,
/// which an inspector that has doubles does not foresee.
std::vector<DeviceId> inspecting_devices(const ProgramState& program, const KernelSummary& kernel) {
    const RuntimeState& runtime = program.runtime;
    std::vector<DeviceId> devices;
    for (DeviceId device = 0; device < program.builds.size(); ++device) {
        if (!program.builds[device]) continue;
        if (kernel.accesses.inspector.uses_doubles && !runtime.infos()[device].fp64) return {};
        const std::vector<double>& shares = runtime.options().shares;
        if (shares.empty() ? runtime.devices()[device].is_lead : shares[device] > 0)
            devices.push_back(device);
    }
    return devices;
}

/// Inspected slices are thick, which makes halos wide and fits other kernels badly. So they must save
/// something.
bool is_tighter(const LaunchSpec& inspected, const LaunchSpec& proved) {
    const auto shared = [](const LaunchFootprint& footprint) {
        Bytes total = 0;
        for (const Use& use : footprint.uses) total += use.shared_by_halves(footprint.shape);
        return real(total);
    };
    return inspected.strategy < proved.strategy ||
           shared(*inspected.footprint) < (1 - tuning::loose_overlap) * shared(*proved.footprint);
}

Range with_local_size(const Range& range, const Sizes& local) {
    if (range.dimensions() == 1) return range.local(local[0]);
    return range.dimensions() == 2 ? range.local(local[0], local[1])
                                   : range.local(local[0], local[1], local[2]);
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
bool KernelState::make_signature(const Invocation& call, std::span<const Operand> operands,
                                 bool with_values) {
    const auto add = [&](const auto& words) {
        for (const std::uint64_t word : words) signature_.push_back(word);
    };
    const auto add_words = [&](auto... words) { add(std::array{static_cast<std::uint64_t>(words)...}); };
    signature_.assign(1, call.range.dimensions());
    add_words(call.meant_for.value_or(the_host), call.is_direct, runtime().options_version());
    add(call.range.global_size());
    add(call.range.local_size());
    add(call.range.global_offset());
    for (const Argument& argument : call.typed.value_or(std::span<const Argument>()))
        add_words(argument.type.kind, argument.type.size, has_top_bit(argument));

    for (std::size_t index = 0; index < operands.size(); ++index) {
        const Operand& operand = operands[index];
        add_words(operand.value.size(), operand.local_size,
                  operand.sampler ? operand.sampler->as_argument() : 0, operand.slot.value_or(SIZE_MAX));
        if (with_values && !operand.value.empty() && index < affects_footprint_.size() &&
            affects_footprint_[index]) {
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

KernelState::Signature KernelState::signature_by_terms(const Invocation& call,
                                                       std::span<const Operand> operands) {
    std::set<std::string_view> digests;
    for (const auto& build :
         terms_.empty() ? std::span(program_.builds) : std::span(program_.builds).first(0)) {
        const KernelSummary* const analyzed = build ? build->summary(summary_.name) : nullptr;
        if (analyzed != nullptr && digests.insert(analyzed->code_digest).second)
            terms_.emplace_back(analyzed->accesses);
    }
    make_signature(call, operands, false);
    Signature signature = signature_;
    // The call may have the wrong number of arguments, which building its spec will report.
    const OperandCall described(summary_,
                                operands.first(std::min(operands.size(), summary_.parameters.size())));
    for (const InvariantTerms& terms : terms_) terms.append_values(described.call.values, signature);
    return signature;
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

void KernelState::dump_if_largest(const Invocation& call, std::span<const Operand> operands,
                                  const LaunchSpec& spec) {
    const std::lock_guard lock(mutex_);
    const std::uint64_t items = spec.footprint->shape.items();
    if (items <= dumped_items_ || program_.source()->text.empty() || summary_.name.starts_with(helper_prefix))
        return;
    dumped_items_ = items;
    try {
        dump_as_script(dump_folder(runtime().options()), {spec, summary_, call.range, operands});
    } catch (const Error& error) {
        Log::write(fmt::format("warning: {}", error.what()));
    }
}

std::shared_ptr<const LaunchSpec> KernelState::spec_for(const Invocation& call,
                                                        const LaunchRequest& request) {
    std::unique_lock lock(mutex_);
    const bool reusable = make_signature(call, request.operands, true);
    Recent added;
    if (reusable) {
        if (const auto known = std::ranges::find(recent_, signature_, &Recent::by_values);
            known != recent_.end())
            return known->spec;
        added.by_values = signature_;
        added.by_terms = signature_by_terms(call, request.operands);
        if (const auto known = std::ranges::find(recent_, added.by_terms, &Recent::by_terms);
            known != recent_.end())
            return known->spec;
    }
    lock.unlock();  // what follows may compile, and may call the user's functions

    auto spec = build_spec(program_, summary_.name, call, request, negotiated_);
    if (spec && !spec->mistake.empty() && !has_warned_.exchange(true))
        Log::write(fmt::format("warning: {} {}", summary_.name, spec->mistake));
    if (spec && !dump_folder(runtime().options()).empty()) dump_if_largest(call, request.operands, *spec);
    if (!reusable) return spec;
    lock.lock();
    // The balancer knows a repeated launch by its footprint's address.
    const auto same = std::ranges::find_if(
        recent_, [&](const Recent& known) { return spec && known.spec && *known.spec == *spec; });
    added.spec = spec = same != recent_.end() ? same->spec : spec;
    recent_.push_front(std::move(added));
    if (recent_.size() > tuning::calls_kept) recent_.pop_back();
    return spec;
}

/// The time that the kernel has run for, or none if its launches are too short for an inspection to help.
Seconds KernelState::time_spent(const LaunchSpec& spec) const {
    Seconds spent = 0;
    runtime().engine().inspect([&] {
        const ThrottledProfile& profile = *spec.profile;
        if (!profile.last || std::ranges::min(profile.last->cost.alone) >= tuning::shortest_inspected)
            spent = profile.model->spent;
    });
    return spent;
}

std::shared_ptr<const LaunchSpec> KernelState::inspected_spec(const Invocation& call,
                                                              const LaunchRequest& request) {
    const LaunchSpec& proved = *request.spec;
    if (proved.inspection == LaunchSpec::Inspection::useless) return request.spec;
    const bool is_needed = proved.inspection == LaunchSpec::Inspection::needed;
    const bool is_eager =
        is_needed || splits_at_once(runtime().options()) || devices_to_predict(runtime().options()) > 0;
    if (!is_eager && !inspections_.has_any() && time_spent(proved) < tuning::time_worth_inspecting)
        return request.spec;
    const KernelSummary& kernel = *program_.builds[proved.eligible.front()]->summary(summary_.name);

    std::unique_lock lock(mutex_);
    InspectionCache::Key key = signature_by_terms(call, request.operands);
    lock.unlock();
    std::vector<const BufferState*> indices;
    for (const std::uint32_t parameter : kernel.accesses.inspector.index_buffers) {
        const Operand& operand = request.operands[parameter];
        const bool is_unchanged = operand.slot && proved.footprint->written_hull(*operand.slot).empty();
        const auto version = is_unchanged ? runtime().engine().version_of(operand.buffer->id) : std::nullopt;
        indices.push_back(version ? operand.buffer : nullptr);
        key.push_back(version.value_or(0));
    }
    const auto [known, is_due, postponed_until] = inspections_.note_launch(key, is_eager);
    if (known) return known;
    if (!is_needed && !is_due) return request.spec;
    const Seconds spent = time_spent(proved);
    if (!is_eager && spent < postponed_until.value_or(tuning::time_worth_inspecting)) return request.spec;

    const OperandCall described(kernel, request.operands);
    InspectedLaunch launch{kernel,
                           described.call,
                           proved.footprint->shape,
                           std::move(indices),
                           inspecting_devices(program_, kernel),
                           program_.has_relaxed_math()};
    if (!is_eager && !postponed_until) launch.allowance = tuning::time_worth_inspecting;
    std::optional<ProgressNote> progress;
    if (is_eager) progress.emplace("inspecting " + summary_.name);
    const auto inspector = inspector_for(runtime(), launch, is_eager);
    if (!inspector->is_ready()) return request.spec;
    if (!progress) progress.emplace("inspecting " + summary_.name);
    std::shared_ptr<const LaunchSpec> spec;
    try {
        const auto [sets, declined_cost] = inspect(runtime(), launch, *inspector);
        if (declined_cost) {
            // By the ski-rental rule, the kernel first runs for as long as its inspection would.
            inspections_.postpone(key, spent + *declined_cost);
            return request.spec;
        }
        Invocation tightened = call;
        tightened.inspected = &sets;
        tightened.range = with_local_size(call.range, sets.shape.local);
        if (is_needed || !sets.by_access.empty())
            spec = build_spec(program_, summary_.name, tightened, request, negotiated_);
    } catch (const Error& error) {
        if (is_needed) fail("cannot launch {}: {}", summary_.name, error.what());
        runtime().log()("{} runs without an inspection: {}", summary_.name, error.what());
    }
    // The inspected slices are thicker, which may not fit or may overlap where the proof's did not.
    if (!is_needed &&
        (!spec || spec->strategy > proved.strategy || (!is_eager && !is_tighter(*spec, proved))))
        spec = request.spec;
    inspections_.store(key, spec);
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
    if (!summary_.accesses.prints.empty())
        return reason_for({Finding::Kind::prints, 0, summary_.accesses.prints.front().place}, summary_);
    return summary_.is_stateful() ? summary_.unread_reason : std::string();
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
    refuse_in_forked_child();
    Operands operands = operands_of(arguments);
    refuse_placeholders(operands);
    const Invocation call{.range = range, .typed = arguments, .is_direct = runtime().team() == nullptr};
    LaunchRequest request;
    try {
        request = prepare(call, std::move(operands));
        if (request.spec) request.spec = inspected_spec(call, request);
    } catch (const Error& error) {
        runtime().engine().count_refusal(summary_.name, error.what());
        throw;
    }
    if (!negotiated_ || !request.spec) return launch(std::move(request));
    return runtime().cluster()->launch({std::move(request),
                                        mix(hash_of_numbers(arguments), negotiated_->text_hash),
                                        [&](LaunchRequest own) { return launch(std::move(own)); }});
}

}  // namespace chorus::detail
