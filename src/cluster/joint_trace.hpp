#pragma once

#include "cluster/team.hpp"
#include "trace/trace_file.hpp"

namespace chorus::cluster {

/// A rank's place in the one trace that the first rank writes, so that ranks need share no files.
struct JointTrace {
    std::shared_ptr<trace::Sink> sink;  ///< Null unless the first rank was asked for a trace.
    trace::Membership membership;
};

/// All ranks call it together.
JointTrace join_trace(Team& team, const std::string& file);

}  // namespace chorus::cluster
