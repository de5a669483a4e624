#include "cluster/joint_trace.hpp"
#include "core/tuning.hpp"

namespace chorus::cluster {
namespace {

/// Holds events until the program next calls Chorus, since only the program's threads enter MPI.
class Spool final : public trace::Sink {
public:
    Spool(unsigned pid, std::shared_ptr<trace::Sink> file) : pid_(pid), file_(std::move(file)) {}

    unsigned enrol(unsigned /*count*/) override { return pid_; }

    void append(std::string_view events) override {
        if (file_) return file_->append(events);
        const std::lock_guard lock(mutex_);
        events_ += events;
    }

    std::string take() {
        const std::lock_guard lock(mutex_);
        return std::exchange(events_, {});
    }

private:
    const unsigned pid_;
    const std::shared_ptr<trace::Sink> file_;  ///< Only the first rank has it.
    std::mutex mutex_;
    std::string events_;
};

/// The offset to rank 0's clock. An agreement is a barrier, so each round bounds the offset on both sides.
Seconds distance_to_first_clock(Team& team) {
    Span bounds{-std::numeric_limits<Seconds>::infinity(), std::numeric_limits<Seconds>::infinity()};
    std::optional<Seconds> last_entry;
    for (int round = 0; round < tuning::clock_sync_rounds; ++round) {
        const Seconds entry = steady_now();
        const Seconds first_entry = team.agree(entry).front();
        bounds.start = std::max(bounds.start, first_entry - steady_now());
        if (last_entry) bounds.end = std::min(bounds.end, first_entry - *last_entry);
        last_entry = entry;
    }
    return bounds.start <= 0 && bounds.end >= 0 ? 0 : (bounds.start + bounds.end) / 2;
}

}  // namespace

JointTrace join_trace(Team& team, const std::string& file) {
    const Team::Turn turn = team.take_turn();
    const std::shared_ptr<trace::Sink> opened =
        team.rank() == 0 && !file.empty() ? trace::TraceFile::open(file) : nullptr;
    const unsigned first_pid = team.agree(opened ? opened->enrol(team.ranks()) : 0).front();
    if (first_pid == 0) return {};
    const auto spool = std::make_shared<Spool>(first_pid + team.rank(), opened);
    team.trace = {[spool] { return spool->take(); },
                  [spool](std::string_view events) { spool->append(events); }};
    return {spool, {first_pid, team.rank(), distance_to_first_clock(team)}};
}

}  // namespace chorus::cluster
