/// The public LongJob: checks the call, picks a runner, reports progress and saves checkpoints.
#include "base/error.hpp"
#include "core/tuning.hpp"
#include "frontends/job/checkpoint.hpp"
#include "frontends/job/job_call.hpp"
#include "frontends/job/lease_runner.hpp"
#include "frontends/job/lockstep_runner.hpp"

namespace chorus {
namespace detail {
namespace {

/// Ids per second over the last few seconds. Timing starts at the first result, to leave out compilation.
class RateMeter {
public:
    double rate(std::uint64_t done, Seconds now) {
        if (marks_.empty() || marks_.back().first != done) marks_.emplace_back(done, now);
        while (marks_.size() > 2 && now - marks_[1].second > tuning::progress_rate_window) marks_.pop_front();
        return marks_.size() < 2 ? 0 : real(done - marks_.front().first) / (now - marks_.front().second);
    }

private:
    std::deque<std::pair<std::uint64_t, Seconds>> marks_;
};

/// Runs the job to its end, with reports of progress and with checkpoints.
void supervise(Runner& runner, Ids ids, const JobOptions& options,
               const std::optional<Checkpoint>& checkpoint) {
    const JobState& state = runner.state();
    const std::uint64_t first = state.next;
    std::uint64_t saved = first;
    Seconds saved_at = steady_now();
    const auto save = [&] {
        saved_at = steady_now();
        if (checkpoint && std::exchange(saved, state.next) != state.next) checkpoint->save(state);
    };
    RateMeter meter;
    for (bool last = false; !last;) {
        try {
            runner.run_for(std::clamp(saved_at + options.checkpoint_seconds - steady_now(), millisecond,
                                      tuning::progress_interval));
            last = runner.is_finished() || runner.is_stopped();
            const double rate = state.next == first ? 0 : meter.rate(state.next, steady_now());
            if (options.progress) options.progress({state.next - ids.begin, ids.size(), rate, last});
        } catch (...) {
            save();
            throw;
        }
        if (last || steady_now() >= saved_at + options.checkpoint_seconds) save();
    }
}

/// One run of a LongJob. On a cluster, only rank 0 keeps the checkpoint and reports progress.
class JobRun {
public:
    JobRun(KernelState& kernel, Ids ids, JobOptions options, const std::optional<Tally>& tally,
           std::span<const Argument> arguments)
        : runtime_(kernel.runtime()),
          ids_(ids),
          options_(std::move(options)),
          call_(kernel, tally, arguments, !options_.checkpoint.empty()),
          first_{ids.begin, std::vector<std::byte>(tally ? tally->count * tally->type.size : 0)} {
        if (tally) fill_pattern(first_.values.data(), first_.values.size(), tally->combiner->identity, 0);
    }

    JobReport run(void* values) {
        Work work = call_.work(ids_, options_.local_size);
        const std::unique_ptr<Runner> runner =
            runtime_.team() != nullptr ? on_cluster(std::move(work)) : alone(std::move(work));
        supervise(*runner, ids_, options_, checkpoint_);
        if (runtime_.team() != nullptr)
            runtime_.team()->agree();  // no rank may exit before the checkpoint is saved
        std::ranges::copy(runner->state().values, static_cast<std::byte*>(values));
        return {runner->is_finished(), first_.next, runner->state().next, steady_now() - started_};
    }

private:
    void resume() {
        if (options_.checkpoint.empty()) return;
        checkpoint_.emplace(options_.checkpoint, call_.identity(options_.local_size), ids_.begin, ids_.end,
                            first_.values.size());
        first_ = checkpoint_->load().value_or(first_);
        checkpoint_->save(first_);  // fail now if the file cannot be written
    }

    std::unique_ptr<Runner> alone(Work work) {
        resume();
        return std::make_unique<BatchRunner>(runtime_.engine(), std::move(work), first_, options_.stop);
    }

    std::unique_ptr<Runner> on_cluster(Work work) {
        cluster::Team& team = *runtime_.team();
        const bool in_lockstep = runtime_.options().reproducible || call_.writes_buffers(ids_, work.group);
        call_.announce(ids_, in_lockstep);
        if (team.rank() == 0) resume();
        if (auto report = std::exchange(options_.progress, nullptr); report && team.rank() == 0) {
            options_.progress = [&team, report](const Progress& progress) {
                team.alone("a job's progress function", [&] { report(progress); });
            };
        }
        first_.next = team.agree(first_.next).front();
        team.broadcast(first_.values);
        if (!in_lockstep) {
            work.has_side_effects = false;
            return std::make_unique<LeaseRunner>(team, runtime_.engine(), work, first_, options_.stop);
        }
        if (!runtime_.options().reproducible) work.fixed_batch = 0;
        const auto batch = [this, group = work.group](Ids ids) { return call_.run_on_all_ranks(ids, group); };
        return std::make_unique<LockstepRunner>(team, std::move(work), batch, first_, options_.stop);
    }

    const Seconds started_ = steady_now();
    RuntimeState& runtime_;
    const Ids ids_;
    JobOptions options_;
    const JobCall call_;
    JobState first_;
    std::optional<Checkpoint> checkpoint_;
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
    return kernel_.state_->runtime().serve([&] {
        if (!options_.checkpoint.empty() && !tally) fail("only search() and accumulate() take a checkpoint");
        return detail::JobRun(*kernel_.state_, {begin_, end_}, options_, tally, arguments).run(values);
    });
}

}  // namespace chorus
