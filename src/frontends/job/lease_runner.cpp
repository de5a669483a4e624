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
      scheduler_(ChunkScheduler::for_long_job(as_devices(team.ranks()), work.group,
                                              tuning::slice_times_per_lease * engine.policy().slice_time)) {}

void LeaseRunner::post(Rank to, Header header, std::span<const std::byte> tally) {
    header.job = job_;
    if (to == team_.rank()) return take(to, header, tally);
    std::string text(reinterpret_cast<const char*>(&header), sizeof header);
    team_.post_job_message(to, text.append(reinterpret_cast<const char*>(tally.data()), tally.size()));
}

void LeaseRunner::take(Rank from, const Header& header, std::span<const std::byte> tally) {
    if (header.job != job_) return;
    if (header.kind == Header::lease) {
        held_.emplace_back(header.ids.begin, steady_now());
        own_.add(header.ids);
    } else if (header.kind == Header::report) {
        const auto lease =
            std::ranges::find(leases_, header.ids.begin, [](const Lease& open) { return open.ids.begin; });
        lease->report = {header.ids.end, {tally.begin(), tally.end()}};
        hit_ahead_ = hit_ahead_ || work_.has_hit(tally.data());
        scheduler_.finished(from, lease->ids.size(), header.seconds, steady_now());
    } else if (header.kind == Header::stop) {
        must_stop_ = true;
    } else {
        state_ = {header.ids.end, {tally.begin(), tally.end()}};
        is_over_ = true;
    }
}

void LeaseRunner::report(const JobState& reached) {
    const auto [begin, arrived] = held_.front();
    held_.pop_front();
    const Seconds started = std::max(arrived, std::exchange(last_report_, steady_now()));
    post(0, {Header::report, {begin, reached.next}, last_report_ - started}, reached.values);
}

void LeaseRunner::lead() {
    for (; !leases_.empty() && leases_.front().report && !work_.is_done_at(state_); leases_.pop_front())
        work_.advance(state_, leases_.front().report->next, leases_.front().report->values.data());
    if (must_stop_ || work_.is_done_at(state_)) {
        for (Rank rank = 0; rank < team_.ranks(); ++rank)
            post(rank, {Header::end, {0, state_.next}}, state_.values);
        return;
    }
    for (bool assigned = !hit_ahead_;
         assigned && leases_.size() < tuning::most_batches_ahead * team_.ranks();) {
        assigned = false;
        for (Rank rank = 0; rank < team_.ranks(); ++rank) {
            const std::uint64_t first = leases_.empty() ? state_.next : leases_.back().ids.end;
            const std::uint64_t count = scheduler_.take(rank, work_.end - first, steady_now());
            if (count == 0) continue;
            post(rank, {Header::lease, leases_.emplace_back(Lease{{first, first + count}}).ids});
            assigned = true;
        }
    }
}

void LeaseRunner::run_for(Seconds time) {
    for (const Seconds end = steady_now() + time; !is_over_ && steady_now() < end;) {
        if (stop_.stop_requested() && !std::exchange(has_asked_to_stop_, true)) post(0, {Header::stop});
        while (const std::optional message = team_.next_job_message()) {
            Header header{};
            std::memcpy(&header, message->text.data(), sizeof header);
            take(message->from, header, std::as_bytes(std::span(message->text)).subspan(sizeof header));
        }
        if (team_.rank() == 0) lead();
        if (is_over_) return;
        own_.run_for(tuning::message_interval);
        if (own_.is_finished())
            std::this_thread::sleep_for(std::chrono::duration<Seconds>(tuning::message_interval / 4));
    }
}

}  // namespace chorus::detail
