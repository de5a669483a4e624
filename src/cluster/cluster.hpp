/// Spreads a runtime's calls over MPI ranks. Every rank makes every call. Its Cluster exchanges the bytes
/// that the call needs, and passes this rank's share to the engine. Thread-safe, provided that calls come in
/// the same order on every rank.
#pragma once

#include "cluster/exchanger.hpp"
#include "cluster/rank_balancer.hpp"

namespace chorus::cluster {

class Cluster {
public:
    using Start = std::function<std::shared_ptr<LaunchTask>(LaunchRequest)>;

    struct Call {
        LaunchRequest request;
        std::uint64_t identity;  ///< A hash of everything else that must match on every rank.
        Start start;             ///< Submits a request to the engine.
    };

    /// A collective call. If `fixed`, the shares follow the devices' nominal speeds and never change.
    Cluster(Team& team, Engine& engine, bool fixed, const Log& log,
            Bytes largest_message = Network::largest_message);
    Cluster(const Cluster&) = delete;
    Cluster& operator=(const Cluster&) = delete;
    ~Cluster();

    Team& team() const { return team_; }
    Elements own_part(std::uint64_t count) const;

    /// These two are not logged as calls, so ranks may differ in buffers that they never use.
    void add_buffer(BufferId id, std::byte* memory, Bytes size, bool is_wrapped);
    void remove_buffer(BufferId id);

    /// A hash of the buffer that is the same on every rank, for `Team::note`. Needs the team's turn.
    std::uint64_t identify(BufferId id, ByteRange range = {}, std::uint64_t seed = 0);

    /// Prepares a host access to the same range on every rank. All ranks must write the same bytes, if any.
    void make_current(BufferId id, ByteRange range, Access access);
    /// Like `share`, but each rank names its own range to read or to overwrite.
    void make_parts_current(BufferId id, ByteRange own, Access access);
    void fill(BufferId id, ByteRange range, const Pattern& pattern, std::uint64_t details);
    void copy(BufferId source, ByteRange range, BufferId target, Bytes position);

    /// Null if this rank's share is empty.
    std::shared_ptr<LaunchTask> launch(const Call& call);

private:
    struct Buffer {
        std::byte* memory = nullptr;
        Bytes size = 0;
        bool is_wrapped = false;
        std::uint64_t number = 0;  ///< The same on every rank. 0 until a call names it.
    };

    /// How launches of one spec are divided among the ranks. Cached until the shares change.
    struct Sharing {
        std::shared_ptr<const LaunchSpec> whole;
        std::shared_ptr<const LaunchSpec> own;  ///< Null if this rank's share is empty.
        CallLog::CallName name;
        std::uint64_t digest;
        RankDivision division;
        double timed_fraction;  ///< This rank's fraction of the work-items. 0 if the launch is not timed.
    };

    BufferRef buffer(BufferId id, std::string_view name = "the host's access") const {
        return {id, buffers_[id].memory, name};
    }
    std::shared_ptr<const Sharing> sharing_of(const std::shared_ptr<const LaunchSpec>& spec);
    void review();
    void before_shutdown();

    Team& team_;
    Engine& engine_;
    const Log log_;
    Exchanger exchanger_;
    RankPlanner planner_;
    RankBalancer balancer_;

    std::vector<Buffer> buffers_;  ///< By id.
    std::uint64_t buffers_named_ = 0;
    std::deque<std::shared_ptr<const Sharing>> recent_;
    std::uint64_t unreviewed_launches_ = 0;
    std::vector<std::pair<std::shared_ptr<LaunchTask>, double>> unreviewed_;  ///< With `timed_fraction`.
};

}  // namespace chorus::cluster
