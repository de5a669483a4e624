/// The public LongJob: it checks the call, and minds progress and the checkpoint while the batches run.
#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"
#include "footprint/wording.hpp"
#include "job/checkpoint.hpp"
#include "runtime/kernel_state.hpp"

#include <chorus/long_job.hpp>

#include <algorithm>

namespace chorus {
namespace detail {
namespace {

constexpr std::uint64_t usual_group = 256;
constexpr Seconds progress_interval = 0.1;
constexpr Seconds rate_memory = 3;

std::string_view as_text(std::span<const std::byte> bytes) {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// A job's kernel and arguments, ready to be called for any batch.
class JobCall {
public:
    JobCall(KernelState& kernel, const std::optional<Tally>& tally, std::span<const Argument> arguments,
            bool is_saved)
        : kernel_(kernel),
          tally_(tally),
          is_saved_(is_saved),
          arguments_(arguments.begin(), arguments.end()) {
        if (tally) {
            if (tally->count == 0 || checked_size(tally->type, tally->count) > largest_tally)
                fail("a job accumulates from one value up to {} of them, not {}", format_bytes(largest_tally),
                     tally->count);
            const RawBuffer stand_in(std::make_shared<BufferState>(kernel.runtime().shared_from_this(),
                                                                   tally->type, tally->count, nullptr));
            arguments_.insert(arguments_.begin(),
                              argument(declared_.emplace(
                                  Declared{stand_in, RawBuffer::Access::update, all(), tally->combiner})));
        }
        operands_ = kernel.operands_of(arguments_);
        kernel.refuse_stand_ins(operands_);
    }

    BatchRunner::Work work(std::uint64_t begin, std::uint64_t end, std::uint64_t local_size) const {
        const std::string why_not = kernel_.why_not_in_parts();
        if (!why_not.empty())
            fail("{} cannot run as a long job, because {}", kernel_.summary().name, why_not);
        std::uint64_t group = local_size != 0 ? local_size : kernel_.summary().required_local[0];
        if (group == 0) {
            const auto spec = request(Range(1).offset(std::min(begin, UINT64_MAX - 1))).spec;
            group = usual_group;
            for (const DeviceIndex device : spec->eligible)
                group = std::min(group, spec->kernels[device]->limits.items);
        }
        const auto batch = [this, group](std::uint64_t first, std::uint64_t count) {
            return request(Range(count).offset(first).local(group));
        };
        BatchRunner::Work work{end, group, {}, batch};
        // The last group may be the only one that is wrong, and is better heard of now.
        const std::uint64_t last = (end - begin - 1) % group + 1;
        if (begin < end) work.eligible = batch(end - last, last).spec->eligible;
        work.leaves_traces =
            !tally_ ||
            (!is_saved_ && std::ranges::any_of(std::span(operands_).subspan(1), [](const Operand& operand) {
                return operand.buffer != nullptr;
            }));
        if (!kernel_.runtime().engine().policy().shares.empty() && work.eligible.size() > 1)
            work.fixed_batch =
                round_up(std::clamp<std::uint64_t>((end - begin) / 1000, 1U << 16U, 1U << 28U), group);
        if (tally_) work.combiner = tally_->combiner;
        work.ends_at_a_change = tally_ && tally_->ends_at_a_change;
        return work;
    }

    /// Checkpoints hold it, so it must stay the same on every device and in every release.
    std::string identity(std::uint64_t local_size) const {
        std::string all =
            digest({kernel_.source_digest(), kernel_.summary().name,
                    fmt::format("{} {} {} {} {} {}", local_size, static_cast<int>(tally_->type.kind),
                                tally_->type.size, tally_->count, static_cast<int>(tally_->op),
                                tally_->ends_at_a_change)});
        for (const Operand& operand : std::span(operands_).subspan(1)) {
            std::span<const std::byte> bytes = operand.value;
            if (operand.buffer != nullptr && !operand.range.empty()) {
                kernel_.runtime().engine().access(operand.buffer->id, operand.range, Access::read);
                bytes = {operand.buffer->memory, operand.range.size()};
            }
            const SamplerState sampler = operand.sampler.value_or(SamplerState());
            const ImageLayout image = operand.image != nullptr ? *operand.image : ImageLayout();
            all =
                digest({all, as_text(bytes),
                        fmt::format("{} {} {} {} {} {}", operand.local_size, sampler.normalized,
                                    sampler.addressing, sampler.filter, image.channel_type, image.size[0])});
            if (operand.image != nullptr) all = digest({all, std::to_string(image.channel_order)});
        }
        return all;
    }

private:
    LaunchRequest request(const Range& range) const {
        LaunchRequest request = kernel_.prepare({range, operands_, arguments_, true});
        for (const Use& use : request.spec->footprint->uses) {
            if (is_saved_ && use.slot != 0 && use.access != Access::read) {
                fail(
                    "{} may write {}, which no checkpoint would hold. Declare it with reads() if it does not",
                    request.spec->name, describe(kernel_.summary(), use.argument));
            }
        }
        return request;
    }

    KernelState& kernel_;
    const std::optional<Tally>& tally_;
    const bool is_saved_;
    std::optional<Declared> declared_;
    std::vector<Argument> arguments_;
    KernelState::Operands operands_;
};

/// The rate over the last few seconds. It counts from the first ids that are done, so compiling is left out.
class RateMeter {
public:
    double rate(std::uint64_t done, Seconds now) {
        if (marks_.empty() || marks_.back().first != done) marks_.emplace_back(done, now);
        while (marks_.size() > 2 && now - marks_[1].second > rate_memory) marks_.pop_front();
        return marks_.size() < 2 ? 0 : real(done - marks_.front().first) / (now - marks_.front().second);
    }

private:
    std::deque<std::pair<std::uint64_t, Seconds>> marks_;
};

}  // namespace
}  // namespace detail

LongJob::LongJob(const Kernel& kernel, std::uint64_t begin, std::uint64_t end, JobOptions options)
    : kernel_(kernel), begin_(begin), end_(end), options_(std::move(options)) {
    if (begin > end) fail("a job's ids cannot run from {} back to {}", begin, end);
    if (!(options_.checkpoint_seconds >= 0))
        fail("checkpoint_seconds cannot be {}", options_.checkpoint_seconds);
}

JobReport LongJob::start(const std::optional<detail::Tally>& tally, void* values,
                         std::span<const detail::Argument> arguments) const {
    using namespace detail;
    Engine& engine = kernel_.state_->runtime().engine();
    const Seconds started = engine.now();
    const bool is_saved = !options_.checkpoint.empty();
    if (is_saved && !tally) fail("only search() and accumulate() take a checkpoint");
    const JobCall call(*kernel_.state_, tally, arguments, is_saved);
    BatchRunner::Work work = call.work(begin_, end_, options_.local_size);

    Standing first{begin_, std::vector<std::byte>(tally ? tally->count * tally->type.size : 0)};
    if (tally) fill_pattern(first.values.data(), first.values.size(), tally->combiner->identity, 0);
    std::optional<Checkpoint> checkpoint;
    if (is_saved) {
        checkpoint.emplace(options_.checkpoint, call.identity(options_.local_size), begin_, end_,
                           first.values.size());
        first = checkpoint->load().value_or(first);
        checkpoint->save(first);  // a file that cannot be written is better heard of now
    }

    BatchRunner runner(engine, std::move(work), first, options_.stop);
    const Standing& standing = runner.standing();
    std::uint64_t saved = first.next;
    Seconds saved_at = started;
    const auto save = [&] {
        saved_at = engine.now();
        if (checkpoint && std::exchange(saved, standing.next) != standing.next) checkpoint->save(standing);
    };
    RateMeter meter;
    for (bool last = false; !last;) {
        try {
            runner.run_for(std::clamp(saved_at + options_.checkpoint_seconds - engine.now(), millisecond,
                                      progress_interval));
            last = runner.is_finished() || runner.is_stopped();
            const double rate = standing.next == first.next ? 0 : meter.rate(standing.next, engine.now());
            if (options_.progress) options_.progress({standing.next - begin_, end_ - begin_, rate, last});
        } catch (...) {
            save();
            throw;
        }
        if (last || engine.now() >= saved_at + options_.checkpoint_seconds) save();
    }
    std::ranges::copy(standing.values, static_cast<std::byte*>(values));
    return {runner.is_finished(), first.next, standing.next, engine.now() - started};
}

}  // namespace chorus
