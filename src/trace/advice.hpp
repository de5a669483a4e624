/// A diagnosis in words.
#pragma once

#include "trace/diagnosis.hpp"

namespace chorus::trace {

struct Advice {
    std::string heading;
    std::string text;  ///< What the trace shows, and what would help.
};

/// The program, its time and its devices.
std::string headline(const Run& run, const Diagnosis& diagnosis);

/// On the losses that are worth a word, the largest first.
std::vector<Advice> advise(const Trace& trace, const Run& run, const Diagnosis& diagnosis);

/// All of it, for a terminal. Names from the trace cannot control one.
std::string describe(const Trace& trace, const Run& run, const Diagnosis& diagnosis);

}  // namespace chorus::trace
