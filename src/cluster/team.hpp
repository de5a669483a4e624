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

/// The ranks of one runtime, kept in step. It has no thread, so MPI is entered only within the program's
/// calls.
///
/// Each call is noted, and whenever the ranks share anything they compare their digests. Ranks that differ
/// may never get that far, so one that has waited for long sends its account to its two neighbours. If no two
/// neighbours differ, all agree up to the call of the one that is furthest behind, which therefore completes.
class Team {
public:
    enum class Topic : std::uint8_t { account, trace, job };
    using Turn = std::unique_lock<std::recursive_mutex>;

    /// What the team needs of those who use it.
    struct Hooks {
        std::function<bool()> cores_are_busy{};  ///< Then waiting must not spin.
        std::function<void()> wind_up{};         ///< The last calls, before the team parts.
    };

    /// What ranks other than the first have to get to it, and what it does with that.
    struct TraceHooks {
        std::function<std::string()> take{};
        std::function<void(std::string_view)> put{};
    };

    /// Null unless the options ask for a cluster.
    static std::shared_ptr<Team> join(const Options& options);
    explicit Team(const Options& options);

    Rank rank() const { return rank_; }
    Rank ranks() const { return ranks_; }

    /// All that follows needs a turn.
    Turn take_turn() { return Turn(mutex_); }
    Network& network() { return *network_; }

    void note(CallLog::CallName name, std::uint64_t details = 0);
    void note(std::string name, std::uint64_t details = 0);
    /// Does what only this rank does. A call within that is an error, which names `what` it is.
    void alone(std::string_view what, const std::function<void()>& action);
    std::uint64_t calls() const { return log_.count(); }
    /// For the messages of the latest call, so that those of a rank that differs seldom match.
    unsigned tag() const { return static_cast<unsigned>(log_.digest() % Network::tags); }

    /// Waits for what the network has been given.
    void wait() { wait(true); }

    /// Waits until all ranks have come here by the same calls, and gives each one's value.
    template <class Value>
    std::vector<Value> agree(const Value& own) {
        static_assert(sizeof(Value) <= sizeof(Contribution::value) && std::is_trivially_copyable_v<Value>);
        Contribution contribution{};
        std::memcpy(contribution.value.data(), &own, sizeof own);
        open_vote(contribution);
        close_vote();
        std::vector<Value> values(ranks_, own);
        for (Rank rank = 0; rank < ranks_; ++rank)
            std::memcpy(static_cast<void*>(&values[rank]), contributions_[rank].value.data(), sizeof own);
        return values;
    }
    void agree() {
        agree_during([] {});
    }

    /// For a collective, after which the program may look at the bytes without another word between the
    /// ranks.
    void agree_during(const std::function<void()>& action);

    /// Gives all ranks the first one's bytes.
    void broadcast(std::span<std::byte> bytes);

    void post_about_job(Rank to, std::string text);
    std::optional<Network::ControlMessage> next_about_job();

    /// Prints the message and ends all ranks. It needs no turn, and returns if the team has parted.
    void abort(std::string_view message, int status = 1);

    /// The runtime is ending. The rank may be about to exit with a failure that the others know nothing of,
    /// so it waits for them only briefly. During an exception it does not, or they might complain before the
    /// exception's message is seen.
    void leave();
    /// Waits for all ranks. It is called at exit, in MPI_Finalize or before a new team, at the latest.
    void part() { part_within(std::numeric_limits<Seconds>::infinity()); }
    bool has_parted() const { return has_parted_; }

    Hooks hooks;
    TraceHooks trace;

private:
    struct Contribution {
        std::uint64_t digest;
        std::array<std::byte, 88> value;
    };

    void open_vote(const Contribution& own);
    void close_vote();
    void part_within(Seconds patience);
    bool is_done();
    void wait(bool moves_data);
    void wait_until(const std::function<bool()>& condition, bool moves_data);
    void attend_to_messages();
    void send_account();
    [[noreturn]] void find_difference(std::string_view otherwise, Seconds patience);

    std::recursive_mutex mutex_;
    const std::unique_ptr<Network> network_;
    const Rank rank_;
    const Rank ranks_;
    CallLog log_;
    std::deque<Network::ControlMessage> about_jobs_;
    Contribution own_contribution_{};
    std::vector<Contribution> contributions_;
    std::string_view alone_in_;
    std::atomic<bool> is_left_ = false;
    bool has_said_goodbye_ = false;
    bool is_parting_ = false;  ///< No more messages are sent.
    std::atomic<bool> has_parted_ = false;
};

/// Does `call` in one turn of the team, if there is one. Ranks cannot go on together once one of them has
/// left a call halfway, so then an exception ends them all.
template <class Call>
auto as_one(Team* team, Call call) {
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
