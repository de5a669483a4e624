#include "frontends/job/lease_runner.hpp"

#include "base/memory.hpp"
#include "core/tuning.hpp"

#include <thread>

namespace chorus::detail {
namespace {

std::vector<DeviceTraits> as_devices(Rank ranks) {
    return std::vector(ranks, DeviceTraits{.link = {.round_trip = tuning::message_interval / 10}});
}

JobState blank(const Work& work, JobState state) {
    fill_pattern(state.values.data(), state.values.size(), work.combiner->identity, 0);
    return state;
}

}  // namespace

LeaseRunner::LeaseRunner(cluster::Team& team, Engine& engine, const Work& work, JobState start,
                         std::stop_token stop)
    : team_(team),
      work_(work),
      job_(team.calls()),
      stop_(std::move(stop)),
      state_(std::move(start)),
      own_(engine, work, blank(work, state_), [this](const JobState& reached) { report(reached); }),
      scheduler_(as_devices(team.ranks()), work.group,
                 tuning::slice_times_per_lease * engine.policy().slice_time) {}

void LeaseRunner::post(Rank to, Heading heading, std::span<const std::byte> tally) {
    heading.job = job_;
    if (to == team_.rank()) return take(to, heading, tally);
    std::string text(reinterpret_cast<const char*>(&heading), sizeof heading);
    team_.post_about_job(to, text.append(reinterpret_cast<const char*>(tally.data()), tally.size()));
}

void LeaseRunner::take(Rank from, const Heading& heading, std::span<const std::byte> tally) {
    if (heading.job != job_) return;
    if (heading.kind == Heading::lease) {
        held_.emplace_back(heading.ids.begin, steady_now());
        own_.add(heading.ids);
    } else if (heading.kind == Heading::report) {
        const auto lease =
            std::ranges::find(leases_, heading.ids.begin, [](const Lease& open) { return open.ids.begin; });
        lease->report = {heading.ids.end, {tally.begin(), tally.end()}};
        hit_ahead_ = hit_ahead_ || work_.has_hit(tally.data());
        scheduler_.finished(std::uint32_t{from}, heading.ids.size(), heading.seconds);
    } else if (heading.kind == Heading::stop) {
        must_stop_ = true;
    } else {
        state_ = {heading.ids.end, {tally.begin(), tally.end()}};
        is_over_ = true;
    }
}

void LeaseRunner::report(const JobState& reached) {
    const auto [begin, came] = held_.front();
    held_.pop_front();
    const Seconds started = std::max(came, std::exchange(last_report_, steady_now()));
    post(0, {Heading::report, {begin, reached.next}, last_report_ - started}, reached.values);
}

void LeaseRunner::lead() {
    for (; !leases_.empty() && leases_.front().report && !work_.is_done_at(state_); leases_.pop_front())
        work_.advance(state_, leases_.front().report->next, leases_.front().report->values.data());
    if (must_stop_ || work_.is_done_at(state_)) {
        for (Rank rank = 0; rank < team_.ranks(); ++rank)
            post(rank, {Heading::end, {0, state_.next}}, state_.values);
        return;
    }
    for (bool assigned = !hit_ahead_;
         assigned && leases_.size() < tuning::most_leases_ahead_per_rank * team_.ranks();) {
        assigned = false;
        for (Rank rank = 0; rank < team_.ranks(); ++rank) {
            const std::uint64_t first = leases_.empty() ? state_.next : leases_.back().ids.end;
            const std::uint64_t count = scheduler_.assign(std::uint32_t{rank}, work_.end - first);
            if (count == 0) continue;
            post(rank, {Heading::lease, leases_.emplace_back(Lease{{first, first + count}}).ids});
            assigned = true;
        }
    }
}

void LeaseRunner::run_for(Seconds time) {
    for (const Seconds end = steady_now() + time; !is_over_ && steady_now() < end;) {
        if (stop_.stop_requested() && !std::exchange(has_asked_to_stop_, true)) post(0, {Heading::stop});
        while (const std::optional message = team_.next_about_job()) {
            Heading heading{};
            std::memcpy(&heading, message->text.data(), sizeof heading);
            take(message->from, heading, std::as_bytes(std::span(message->text)).subspan(sizeof heading));
        }
        if (team_.rank() == 0) lead();
        if (is_over_) return;
        own_.run_for(tuning::message_interval);
        if (own_.is_finished())
            std::this_thread::sleep_for(std::chrono::duration<Seconds>(tuning::message_interval / 4));
    }
}

}  // namespace chorus::detail
