#pragma once

#include "trace/diagnosis.hpp"

#include <span>

namespace chorus::command_line {

struct DiagnosedRun {
    const trace::Run* run;
    trace::Diagnosis diagnosis;
};

/// One HTML file that needs no other, with the events that touch `part`.
std::string make_page(const trace::Trace& trace, std::span<const DiagnosedRun> runs, Span part);

}  // namespace chorus::command_line
