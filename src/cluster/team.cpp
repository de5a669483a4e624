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

/// The teams that may still have to shut down. Never destroyed, since it is used at exit.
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
        team->shut_down();
    }
}

}  // namespace

std::shared_ptr<Team> Team::join(const Options& options) {
    if (!options.cluster && !options.communicator) return nullptr;
    refuse_in_forked_child();
    watch_for_forks();
    for (const std::shared_ptr<Team>& earlier : teams_now()) {
        if (earlier->has_left_) earlier->shut_down();
    }
    const auto team = std::make_shared<Team>(options);
    // Registered after MPI has started, so that it runs before MPI is finalized.
    [[maybe_unused]] static const int registered = ::on_exit(leave_teams, nullptr);
    const std::lock_guard lock(open_teams().mutex);
    std::erase_if(open_teams().teams, [](const auto& other) { return other->is_shut_down(); });
    return open_teams().teams.emplace_back(team);
}

Team::Team(const Options& options)
    : network_(connect({options.communicator, [this] { shut_down(); }})),
      rank_(network_->rank()),
      ranks_(network_->ranks()) {}

void Team::note(CallLog::CallName name, std::uint64_t details) {
    if (is_shut_down_) fail("the runtime is used after MPI_Finalize");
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

void Team::begin_agreement(const Contribution& own) {
    poll_messages();
    own_contribution_ = {log_.digest(), own.value};
    contributions_.resize(ranks_);
    network_->share(std::as_bytes(std::span(&own_contribution_, 1)),
                    reinterpret_cast<std::byte*>(contributions_.data()));
}

void Team::end_agreement() {
    wait(false);
    if (std::ranges::count(contributions_, own_contribution_.digest, &Contribution::digest) != ranks_)
        find_difference("the ranks have made different calls", 5);
    log_.confirm();
}

void Team::agree_during(const std::function<void()>& action) {
    begin_agreement({});
    action();
    end_agreement();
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

/// MPI makes progress only while it is called, so a rank that waits for data spins unless its cores are busy.
void Team::wait_until(const std::function<bool()>& condition, bool moves_data) {
    const Seconds start = steady_now();
    bool has_sent = false;
    while (!condition()) {
        const Seconds waited = steady_now() - start;
        if (waited > tuning::suspicious_wait && !std::exchange(has_sent, true)) send_call_log();
        if (waited > tuning::longest_rank_sleep) poll_messages();
        const bool spins = !(hooks.cores_are_busy && hooks.cores_are_busy()) &&
                           (moves_data || waited < tuning::longest_idle_spin);
        spins ? std::this_thread::yield()
              : nap(std::clamp(waited / tuning::rank_sleep_divisor, tuning::shortest_rank_sleep,
                               tuning::longest_rank_sleep));
    }
}

void Team::send_call_log() {
    if (is_draining_) return;
    for (const Rank neighbour : {rank_ - 1, rank_ + 1}) {
        if (neighbour < ranks_)
            network_->post(neighbour, static_cast<unsigned>(Topic::call_log), log_.serialize());
    }
}

void Team::poll_messages() {
    if (std::string events = trace.take && !is_draining_ ? trace.take() : std::string(); !events.empty())
        network_->post(0, static_cast<unsigned>(Topic::trace), std::move(events));
    while (std::optional<Network::ControlMessage> message = network_->fetch()) {
        const auto topic = static_cast<Topic>(message->topic);
        if (topic == Topic::trace) trace.put(message->text);
        if (topic == Topic::call_log) {
            if (const std::string difference = log_.first_difference(rank_, message->from, message->text);
                !difference.empty())
                abort(difference);
        }
        if (topic == Topic::job) job_messages_.push_back(std::move(*message));
    }
}

void Team::find_difference(std::string_view otherwise, Seconds timeout) {
    send_call_log();
    for (const Seconds end = steady_now() + timeout; steady_now() < end; nap(tuning::longest_rank_sleep))
        poll_messages();
    abort(otherwise);
    std::abort();
}

void Team::post_job_message(Rank to, std::string text) {
    network_->post(to, static_cast<unsigned>(Topic::job), std::move(text));
}

std::optional<Network::ControlMessage> Team::next_job_message() {
    if (job_messages_.empty()) poll_messages();
    if (job_messages_.empty()) return std::nullopt;
    Network::ControlMessage message = std::move(job_messages_.front());
    job_messages_.pop_front();
    return message;
}

void Team::abort(std::string_view message, int status) {
    if (is_shut_down_ || is_forked_child()) return;
    static_cast<void>(std::fflush(nullptr));
    if (rank_ != 0) nap(tuning::first_rank_lead);
    Log::write(fmt::format("rank {}: {}", rank_, message));
    network_->abort(status);
}

void Team::leave() {
    const Turn turn = take_turn();
    if (std::uncaught_exceptions() == 0) shut_down_within(tuning::shutdown_timeout);
    hooks = {};
    has_left_ = true;
}

void Team::shut_down_within(Seconds timeout) {
    const Turn turn = take_turn();
    if (is_shut_down_) return;
    try {
        if (!std::exchange(shutdown_started_, true)) {
            if (hooks.before_shutdown) std::exchange(hooks, {}).before_shutdown();
            note("ends its runtime");
            begin_agreement({});
        }
        const Seconds end = steady_now() + timeout;
        wait_until([&] { return is_done() || steady_now() > end; }, false);
        if (!is_done()) return;
        end_agreement();
        // MPI must not be finalized with a message in flight.
        poll_messages();
        is_draining_ = true;
        wait_until([this] { return network_->all_messages_are_fetched(); }, false);
        agree();
    } catch (const std::exception& error) {
        abort(error.what());
    }
    is_shut_down_ = true;
}

}  // namespace chorus::cluster
