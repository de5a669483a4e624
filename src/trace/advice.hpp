/// Turns a Diagnosis into text for the user: where the time went, and what would help.
#pragma once

#include "trace/diagnosis.hpp"

namespace chorus::trace {

struct Advice {
    std::string heading;
    std::string text;  ///< What the trace shows, and what would help.
};

/// The program, its time and its devices.
std::string headline(const Run& run, const Diagnosis& diagnosis);

/// Advice on each significant loss, the largest first.
std::vector<Advice> advise(const Trace& trace, const Run& run, const Diagnosis& diagnosis);

/// The full report, for a terminal. Control characters in names from the trace are made harmless.
std::string describe(const Trace& trace, const Run& run, const Diagnosis& diagnosis);

}  // namespace chorus::trace
