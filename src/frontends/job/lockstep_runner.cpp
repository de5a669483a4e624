#include "frontends/job/lockstep_runner.hpp"

#include "base/clock.hpp"
#include "core/tuning.hpp"

namespace chorus::detail {

void LockstepRunner::run_for(Seconds time) {
    struct Status {
        Seconds last_batch;
        bool stops;
    };
    for (const Seconds end = steady_now() + time; !is_finished() && !is_stopped_ && steady_now() < end;) {
        team_.note("goes on with its long job");
        const std::vector<Status> statuses = team_.agree(Status{last_batch_, stop_.stop_requested()});
        is_stopped_ = std::ranges::any_of(statuses, &Status::stops);
        if (is_stopped_) return;
        if (const Seconds took = std::ranges::max(statuses, {}, &Status::last_batch).last_batch;
            took > 0 && work_.fixed_batch == 0) {
            const double size = std::min(
                real(size_) * std::min(tuning::unbounded_batch / took, real(tuning::chunk_growth)), 0x1p61);
            size_ = std::max(round_down(static_cast<std::uint64_t>(size), work_.group),
                             work_.group * team_.ranks());
        }
        const Seconds start = steady_now();
        const Ids ids{state_.next, state_.next + std::min(size_, work_.end - state_.next)};
        work_.advance(state_, ids.end, batch_(ids));
        last_batch_ = steady_now() - start;
    }
}

}  // namespace chorus::detail
