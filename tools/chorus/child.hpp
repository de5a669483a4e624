#pragma once

#include <string>
#include <vector>

namespace chorus::command_line {

struct Ending {
    bool started = true;
    int status = 0;  ///< As a shell gives it.
    int signal = 0;
};

/// Whether there is such a program, where a shell would look for it.
bool can_be_started(const std::string& program);

/// Runs a program with this process's streams, and passes on the signals that are sent to this process.
Ending run_child(std::vector<char*> command);

/// Dies of the child's signal, if it had one. Otherwise returns its status.
int end_likewise(const Ending& ending);

}  // namespace chorus::command_line
