/// One trace for a whole cluster. Ranks send their events to rank 0, so they need no shared file system.
#pragma once

#include "cluster/team.hpp"
#include "trace/trace_file.hpp"

namespace chorus::cluster {

struct JointTrace {
    std::shared_ptr<trace::Sink> sink;  ///< Null unless the first rank was asked for a trace.
    trace::Membership membership;
};

/// A collective call.
JointTrace join_trace(Team& team, const std::string& file);

}  // namespace chorus::cluster
