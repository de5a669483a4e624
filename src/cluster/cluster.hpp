#pragma once

#include "cluster/exchanger.hpp"
#include "cluster/rank_balancer.hpp"

namespace chorus::cluster {

/// The level above a rank's engine. Every rank tells it of every call. It moves what the call needs between
/// the ranks, and hands the engine this rank's part. Safe from several threads, if their calls come in the
/// same order on every rank.
class Cluster {
public:
    using Start = std::function<std::shared_ptr<LaunchTask>(LaunchRequest)>;

    struct Call {
        LaunchRequest request;
        std::uint64_t identity;  ///< A hash of what else must be alike on every rank.
        Start start;             ///< Hands a request to the engine.
    };

    /// All ranks make it together. With `fixed` shares, they follow the devices' nominal speeds.
    Cluster(Team& team, Engine& engine, bool fixed, const Log& log,
            Bytes largest_message = Network::largest_message);
    Cluster(const Cluster&) = delete;
    Cluster& operator=(const Cluster&) = delete;
    ~Cluster();

    Team& team() const { return team_; }
    Elements own_part(std::uint64_t count) const;

    /// These two are no calls, so ranks may differ in buffers that they never use.
    void add_buffer(BufferId id, std::byte* memory, Bytes size, bool is_wrapped);
    void remove_buffer(BufferId id);

    /// A hash that is the same on every rank, for the details of a call. It needs the team's turn.
    std::uint64_t identify(BufferId id, ByteRange range = {}, std::uint64_t seed = 0);

    /// Afterwards the engine has the bytes, and the host is taken to change them alike on every rank.
    void share(BufferId id, ByteRange range, Access access);
    /// The same, where each rank names a range of its own to read or to overwrite.
    void share_parts(BufferId id, ByteRange own, Access access);
    void fill(BufferId id, ByteRange range, const Pattern& pattern, std::uint64_t details);
    void copy(BufferId source, ByteRange range, BufferId target, Bytes position);

    /// Null if this rank has no part in it.
    std::shared_ptr<LaunchTask> launch(const Call& call);

private:
    struct Buffer {
        std::byte* memory = nullptr;
        Bytes size = 0;
        bool is_wrapped = false;
        std::uint64_t number = 0;  ///< The same on every rank. 0 until a call names it.
    };

    /// How launches of one spec are shared, until the shares move.
    struct Sharing {
        std::shared_ptr<const LaunchSpec> whole;
        std::shared_ptr<const LaunchSpec> own;  ///< Null if this rank has no part.
        CallLog::CallName name;
        std::uint64_t digest;
        RankDivision division;
        double measured_part;  ///< This rank's part of the work-items. 0 if the launch tells no speeds.
    };

    BufferRef buffer(BufferId id, std::string_view name = "the host's access") const {
        return {id, buffers_[id].memory, name};
    }
    std::shared_ptr<const Sharing> sharing_of(const std::shared_ptr<const LaunchSpec>& spec);
    void review();
    void wind_up();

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
    std::vector<std::pair<std::shared_ptr<LaunchTask>, double>> unreviewed_;  ///< With the measured part.
};

}  // namespace chorus::cluster
