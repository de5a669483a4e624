#pragma once

#include "trace/diagnosis.hpp"

namespace chorus::command_line {

struct ViewRequest {
    std::string trace;
    std::string page;  ///< Empty: beside the trace.
    Span part = trace::all_time;
};

/// `chorus view`.
void view(const ViewRequest& request);

}  // namespace chorus::command_line
