#pragma once

#include "job.hpp"

#include <string>

namespace chorus::bench {

/// One job's figures, for people.
std::string describe(const Json& figures);
std::string describe_rivals(const Json& figures);

}  // namespace chorus::bench
