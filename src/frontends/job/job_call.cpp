#include "frontends/job/job_call.hpp"

#include "analysis/wording.hpp"
#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"
#include "core/tuning.hpp"
#include "frontends/job/checkpoint.hpp"

namespace chorus::detail {
namespace {

std::string_view as_text(std::span<const std::byte> bytes) {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace

JobCall::JobCall(KernelState& kernel, const std::optional<Tally>& tally, std::span<const Argument> arguments,
                 bool is_saved)
    : kernel_(kernel), tally_(tally), is_saved_(is_saved), arguments_(arguments.begin(), arguments.end()) {
    if (tally) {
        if (tally->count == 0 || checked_size(tally->type, tally->count) > largest_tally)
            fail("a job accumulates from one value up to {} of them, not {}", format_bytes(largest_tally),
                 tally->count);
        const RawBuffer placeholder(std::make_shared<BufferState>(kernel.runtime().shared_from_this(),
                                                                  tally->type, tally->count, nullptr));
        arguments_.insert(arguments_.begin(),
                          argument(declared_.emplace(
                              Declared{placeholder, RawBuffer::Access::update, all(), tally->combiner})));
    }
    operands_ = kernel.operands_of(arguments_);
    kernel.refuse_placeholders(operands_);
}

LaunchRequest JobCall::request(const Range& range) const {
    LaunchRequest request = kernel_.prepare({range, arguments_}, operands_);
    for (const Use& use : request.spec->footprint->uses) {
        if (is_saved_ && use.slot != 0 && use.access != Access::read) {
            fail("{} may write {}, which no checkpoint would hold. Declare it with reads() if it does not",
                 request.spec->name, describe(kernel_.summary(), use.argument));
        }
    }
    return request;
}

std::uint64_t JobCall::choose_group(std::uint64_t begin, std::uint64_t local_size) const {
    if (local_size != 0) return local_size;
    if (const std::uint64_t required = kernel_.summary().required_local[0]; required != 0) return required;
    const auto spec = request(Range(1).offset(std::min(begin, UINT64_MAX - 1))).spec;
    std::uint64_t group = tuning::preferred_group_items;
    for (const DeviceId device : spec->eligible) group = std::min(group, spec->kernels[device]->limits.items);
    cluster::Team* const team = kernel_.runtime().team();
    return team == nullptr ? group : std::ranges::min(team->agree(group));
}

Work JobCall::work(Ids ids, std::uint64_t local_size) const {
    const auto [begin, end] = ids;
    const std::string why_not = kernel_.why_not_in_batches();
    if (!why_not.empty()) fail("{} cannot run as a long job, because {}", kernel_.summary().name, why_not);
    const std::uint64_t group = choose_group(begin, local_size);
    const auto batch = [this, group](std::uint64_t first, std::uint64_t count) {
        return request(Range(count).offset(first).local(group));
    };
    Work work{end, group, {}, batch};
    // Only the last work-group may be partial. Prepare it now, so that an error in it is reported early.
    const std::uint64_t last = (end - begin - 1) % group + 1;
    if (begin < end) work.eligible = batch(end - last, last).spec->eligible;
    work.has_side_effects =
        !tally_ ||
        (!is_saved_ && std::ranges::any_of(std::span(operands_).subspan(1),
                                           [](const Operand& operand) { return operand.buffer != nullptr; }));
    const RuntimeState& runtime = kernel_.runtime();
    if ((!kernel_.runtime().engine().policy().shares.empty() && work.eligible.size() > 1) ||
        (runtime.team() != nullptr && runtime.options().reproducible))
        work.fixed_batch =
            round_up(std::clamp<std::uint64_t>((end - begin) / 1000, 1U << 16U, 1U << 28U), group);
    if (tally_) work.combiner = tally_->combiner;
    work.ends_at_a_change = tally_ && tally_->ends_at_a_change;
    return work;
}

std::string JobCall::identity(std::uint64_t local_size) const {
    std::string all = digest(
        {kernel_.source_digest(), kernel_.summary().name,
         fmt::format("{} {} {} {} {} {}", local_size, static_cast<int>(tally_->type.kind), tally_->type.size,
                     tally_->count, static_cast<int>(tally_->op), tally_->ends_at_a_change)});
    for (const Operand& operand : std::span(operands_).subspan(1)) {
        std::span<const std::byte> bytes = operand.value;
        if (operand.buffer != nullptr && !operand.range.empty()) {
            kernel_.runtime().engine().access(operand.buffer->id, operand.range, Access::read);
            bytes = {operand.buffer->memory, operand.range.size()};
        }
        const SamplerState sampler = operand.sampler.value_or(SamplerState());
        const ImageLayout image = operand.image.value_or(ImageLayout());
        all = digest({all, as_text(bytes),
                      fmt::format("{} {} {} {} {} {}", operand.local_size, sampler.normalized,
                                  sampler.addressing, sampler.filter, image.channel_type, image.size[0])});
        if (operand.image) all = digest({all, std::to_string(image.channel_order)});
    }
    return all;
}

void JobCall::announce(Ids ids, bool in_lockstep) const {
    cluster::Cluster& cluster = *kernel_.runtime().cluster();
    std::uint64_t details =
        mix(hash_of_numbers(arguments_), std::array{ids.begin, ids.end, tally_ ? tally_->count : 0});
    for (const Operand& operand : operands_) {
        if (operand.buffer == nullptr) continue;
        details = cluster.identify(operand.buffer->id, {}, details);
        if (!in_lockstep || is_saved_) cluster.make_current(operand.buffer->id, operand.range, Access::read);
    }
    cluster.team().note("runs a long job of " + kernel_.summary().name, mix(details, in_lockstep));
}

bool JobCall::writes_buffers(Ids ids, std::uint64_t group) const {
    if (!tally_ || ids.empty()) return !tally_;
    const Range range(std::min(ids.size(), round_down(Shape::most_items, group)));
    return std::ranges::any_of(request(range.offset(ids.begin).local(group)).spec->footprint->uses,
                               [](const Use& use) { return use.slot != 0 && use.access != Access::read; });
}

const std::byte* JobCall::run_on_all_ranks(Ids ids, std::uint64_t group) const {
    if (tally_) declared_->buffer.fill(tally_->combiner->identity.data(), 0, to_end);
    const auto task = kernel_.launch(Range(ids.size()).offset(ids.begin).local(group), arguments_);
    if (task) kernel_.runtime().engine().wait(*task);
    return tally_ ? declared_->buffer.access(RawBuffer::Access::read, 0, to_end).data() : nullptr;
}

}  // namespace chorus::detail
