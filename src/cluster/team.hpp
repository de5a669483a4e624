/// The ranks of one runtime, with the checks that they all make the same calls. A Team has no thread of its
/// own, so MPI is entered only within the program's calls.
///
/// Every call is logged, and each agreement compares the logs' digests. Ranks that diverge may deadlock
/// before that, so a rank that has waited for long sends its log to its two neighbours. If no neighbours
/// differ, all ranks agree up to the call of the rank that is furthest behind, so that call completes.
#pragma once

#include "cluster/call_log.hpp"
#include "cluster/network.hpp"
#include "cluster/rank_planner.hpp"

#include <chorus/options.hpp>

#include <array>
#include <atomic>
#include <cstring>
#include <deque>
#include <limits>
#include <mutex>

namespace chorus::cluster {

class Team {
public:
    enum class Topic : std::uint8_t { call_log, trace, job };
    using Turn = std::unique_lock<std::recursive_mutex>;

    /// Callbacks into the Cluster.
    struct Hooks {
        std::function<bool()> cores_are_busy{};   ///< Then waiting must not spin.
        std::function<void()> before_shutdown{};  ///< Makes the last collective calls.
    };

    /// `take` collects this rank's trace events to send to rank 0, where `put` writes them.
    struct TraceHooks {
        std::function<std::string()> take{};
        std::function<void(std::string_view)> put{};
    };

    /// Null unless the options ask for a cluster.
    static std::shared_ptr<Team> join(const Options& options);
    explicit Team(const Options& options);

    Rank rank() const { return rank_; }
    Rank ranks() const { return ranks_; }

    /// Locks the team for this thread. The functions below need a turn unless they say otherwise.
    Turn take_turn() { return Turn(mutex_); }
    Network& network() { return *network_; }

    void note(CallLog::CallName name, std::uint64_t details = 0);
    void note(std::string name, std::uint64_t details = 0);
    /// Runs `action` on this rank only. A logged call within it is an error, whose message names `what`.
    void alone(std::string_view what, const std::function<void()>& action);
    std::uint64_t calls() const { return log_.count(); }
    /// The tag for the latest call's messages. It depends on the log, so a diverged rank's seldom match.
    unsigned tag() const { return static_cast<unsigned>(log_.digest() % Network::tags); }

    /// Waits for all started network operations.
    void wait() { wait(true); }

    /// An all-gather of `own` that also checks that all ranks have made the same calls.
    template <class Value>
    std::vector<Value> agree(const Value& own) {
        static_assert(sizeof(Value) <= sizeof(Contribution::value) && std::is_trivially_copyable_v<Value>);
        Contribution contribution{};
        std::memcpy(contribution.value.data(), &own, sizeof own);
        begin_agreement(contribution);
        end_agreement();
        std::vector<Value> values(ranks_, own);
        for (Rank rank = 0; rank < ranks_; ++rank)
            std::memcpy(static_cast<void*>(&values[rank]), contributions_[rank].value.data(), sizeof own);
        return values;
    }
    void agree() {
        agree_during([] {});
    }

    /// Overlaps an agreement with the collective in `action`. The program may use the bytes straight after
    /// such a collective, so a divergence must be caught now.
    void agree_during(const std::function<void()>& action);

    /// Gives all ranks the first one's bytes.
    void broadcast(std::span<std::byte> bytes);

    void post_job_message(Rank to, std::string text);
    std::optional<Network::ControlMessage> next_job_message();

    /// Prints the message and ends all ranks. Needs no turn, and does nothing after shutdown.
    void abort(std::string_view message, int status = 1);

    /// Called when the runtime ends. This rank may be about to exit with a failure unknown to the others, so
    /// it waits for them only briefly. During an exception it does not wait, or they might report a
    /// divergence before the exception's message is seen.
    void leave();
    /// Waits for all ranks. Called at the latest at exit, in MPI_Finalize, or before a new team is made.
    void shut_down() { shut_down_within(std::numeric_limits<Seconds>::infinity()); }
    bool is_shut_down() const { return is_shut_down_; }

    Hooks hooks;
    TraceHooks trace;

private:
    struct Contribution {
        std::uint64_t digest;
        std::array<std::byte, 88> value;
    };

    void begin_agreement(const Contribution& own);
    void end_agreement();
    void shut_down_within(Seconds timeout);
    bool is_done();
    void wait(bool moves_data);
    void wait_until(const std::function<bool()>& condition, bool moves_data);
    void poll_messages();
    void send_call_log();
    [[noreturn]] void find_difference(std::string_view otherwise, Seconds timeout);

    std::recursive_mutex mutex_;
    const std::unique_ptr<Network> network_;
    const Rank rank_;
    const Rank ranks_;
    CallLog log_;
    std::deque<Network::ControlMessage> job_messages_;
    Contribution own_contribution_{};
    std::vector<Contribution> contributions_;
    std::string_view alone_in_;
    std::atomic<bool> has_left_ = false;
    bool shutdown_started_ = false;
    bool is_draining_ = false;  ///< No more messages are sent.
    std::atomic<bool> is_shut_down_ = false;
};

/// Runs `call` in one turn of the team, if there is a team. The ranks cannot continue together once one has
/// abandoned a call halfway, so an exception aborts them all.
template <class Call>
auto collectively(Team* team, Call call) {
    if (team == nullptr) return call();
    const Team::Turn turn = team->take_turn();
    try {
        return call();
    } catch (const std::exception& error) {
        team->abort(error.what());
        throw;
    }
}

}  // namespace chorus::cluster
