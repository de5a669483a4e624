#include "cluster/team.hpp"

#include "base/clock.hpp"
#include "base/error.hpp"
#include "base/fork.hpp"
#include "base/log.hpp"
#include "core/tuning.hpp"

#include <algorithm>
#include <cstdlib>
#include <thread>

namespace chorus::cluster {
namespace {

void nap(Seconds time) {
    std::this_thread::sleep_for(std::chrono::duration<Seconds>(time));
}

/// The teams that have not parted. It is never destroyed, since it is used at exit.
struct OpenTeams {
    std::mutex mutex;
    std::vector<std::shared_ptr<Team>> teams;
};

OpenTeams& open_teams() {
    static auto* const all = new OpenTeams;
    return *all;
}

std::vector<std::shared_ptr<Team>> teams_now() {
    const std::lock_guard lock(open_teams().mutex);
    return open_teams().teams;
}

void leave_teams(int status, void* /*argument*/) {
    if (is_forked_child()) return;
    for (const std::shared_ptr<Team>& team : teams_now()) {
        if (status != 0) team->abort(fmt::format("the program has ended with status {}", status), status);
        team->part();
    }
}

}  // namespace

std::shared_ptr<Team> Team::join(const Options& options) {
    if (!options.cluster && !options.communicator) return nullptr;
    refuse_in_forked_child();
    watch_for_forks();
    for (const std::shared_ptr<Team>& earlier : teams_now()) {
        if (earlier->is_left_) earlier->part();
    }
    const auto team = std::make_shared<Team>(options);
    [[maybe_unused]] static const int registered =
        ::on_exit(leave_teams, nullptr);  // it runs before MPI's end
    const std::lock_guard lock(open_teams().mutex);
    std::erase_if(open_teams().teams, [](const auto& other) { return other->has_parted(); });
    return open_teams().teams.emplace_back(team);
}

Team::Team(const Options& options)
    : network_(connect({options.communicator, [this] { part(); }})),
      rank_(network_->rank()),
      ranks_(network_->ranks()) {}

void Team::note(CallLog::CallName name, std::uint64_t details) {
    if (has_parted_) fail("the runtime is used after MPI_Finalize");
    if (!alone_in_.empty())
        fail("{} runs on one rank alone, so it cannot make a call that {}", alone_in_, *name);
    log_.add(std::move(name), details);
    if (log_.unconfirmed() >= tuning::most_unconfirmed) agree();
}

void Team::note(std::string name, std::uint64_t details) {
    note(std::make_shared<const std::string>(std::move(name)), details);
}

void Team::alone(std::string_view what, const std::function<void()>& action) {
    alone_in_ = what;
    action();  // an exception ends all ranks
    alone_in_ = {};
}

void Team::open_vote(const Contribution& own) {
    attend_to_messages();
    own_contribution_ = {log_.digest(), own.value};
    contributions_.resize(ranks_);
    network_->share(std::as_bytes(std::span(&own_contribution_, 1)),
                    reinterpret_cast<std::byte*>(contributions_.data()));
}

void Team::close_vote() {
    wait(false);
    if (std::ranges::count(contributions_, own_contribution_.digest, &Contribution::digest) != ranks_)
        find_difference("the ranks have made different calls", 5);
    log_.confirm();
}

void Team::agree_during(const std::function<void()>& action) {
    open_vote({});
    action();
    close_vote();
}

void Team::broadcast(std::span<std::byte> bytes) {
    std::vector<ByteRange> parts(ranks_);
    parts.front().end = bytes.size();
    if (!bytes.empty()) network_->gather(bytes.data(), parts);
    wait();
}

bool Team::is_done() {
    try {
        return network_->is_done();
    } catch (const std::runtime_error& error) {
        find_difference(error.what(), 1);  // the likeliest cause is a message that belongs to another call
    }
}

void Team::wait(bool moves_data) {
    wait_until([this] { return is_done(); }, moves_data);
}

/// Bytes move only while MPI is being called, so an idle rank that waits for any never sleeps.
void Team::wait_until(const std::function<bool()>& condition, bool moves_data) {
    const Seconds start = steady_now();
    bool has_sent = false;
    while (!condition()) {
        const Seconds waited = steady_now() - start;
        if (waited > tuning::suspicious_wait && !std::exchange(has_sent, true)) send_account();
        if (waited > tuning::longest_nap) attend_to_messages();
        const bool spins = !(hooks.cores_are_busy && hooks.cores_are_busy()) &&
                           (moves_data || waited < tuning::longest_idle_spin);
        spins ? std::this_thread::yield()
              : nap(std::clamp(waited / tuning::nap_divisor, tuning::shortest_nap, tuning::longest_nap));
    }
}

void Team::send_account() {
    if (is_parting_) return;
    for (const Rank neighbour : {rank_ - 1, rank_ + 1}) {
        if (neighbour < ranks_)
            network_->post(neighbour, static_cast<unsigned>(Topic::account), log_.account());
    }
}

void Team::attend_to_messages() {
    if (std::string events = trace.take && !is_parting_ ? trace.take() : std::string(); !events.empty())
        network_->post(0, static_cast<unsigned>(Topic::trace), std::move(events));
    while (std::optional<Network::ControlMessage> message = network_->fetch()) {
        const auto topic = static_cast<Topic>(message->topic);
        if (topic == Topic::trace) trace.put(message->text);
        if (topic == Topic::account) {
            if (const std::string difference = log_.first_difference(rank_, message->from, message->text);
                !difference.empty())
                abort(difference);
        }
        if (topic == Topic::job) about_jobs_.push_back(std::move(*message));
    }
}

void Team::find_difference(std::string_view otherwise, Seconds patience) {
    send_account();
    for (const Seconds end = steady_now() + patience; steady_now() < end; nap(tuning::longest_nap))
        attend_to_messages();
    abort(otherwise);
    std::abort();
}

void Team::post_about_job(Rank to, std::string text) {
    network_->post(to, static_cast<unsigned>(Topic::job), std::move(text));
}

std::optional<Network::ControlMessage> Team::next_about_job() {
    if (about_jobs_.empty()) attend_to_messages();
    if (about_jobs_.empty()) return std::nullopt;
    Network::ControlMessage message = std::move(about_jobs_.front());
    about_jobs_.pop_front();
    return message;
}

void Team::abort(std::string_view message, int status) {
    if (has_parted_ || is_forked_child()) return;
    static_cast<void>(std::fflush(nullptr));
    if (rank_ != 0) nap(tuning::first_rank_lead);
    Log::write(fmt::format("rank {}: {}", rank_, message));
    network_->abort(status);
}

void Team::leave() {
    const Turn turn = take_turn();
    if (std::uncaught_exceptions() == 0) part_within(tuning::patience_at_leaving);
    hooks = {};
    is_left_ = true;
}

void Team::part_within(Seconds patience) {
    const Turn turn = take_turn();
    if (has_parted_) return;
    try {
        if (!std::exchange(has_said_goodbye_, true)) {
            if (hooks.wind_up) std::exchange(hooks, {}).wind_up();
            note("ends its runtime");
            open_vote({});
        }
        const Seconds end = steady_now() + patience;
        wait_until([&] { return is_done() || steady_now() > end; }, false);
        if (!is_done()) return;
        close_vote();
        // MPI may not end with a message under way.
        attend_to_messages();
        is_parting_ = true;
        wait_until([this] { return network_->all_messages_are_fetched(); }, false);
        agree();
    } catch (const std::exception& error) {
        abort(error.what());
    }
    has_parted_ = true;
}

}  // namespace chorus::cluster
