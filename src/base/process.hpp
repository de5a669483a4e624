/// Runs a helper program as a child process, under a time limit.
#pragma once

#include "base/error.hpp"
#include "base/units.hpp"

#include <filesystem>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>

namespace chorus {

class TimeLimitError : public Error {
public:
    using Error::Error;
};

/// The program ended itself by a fault, such as an abort, and so would probably do it again.
class CrashError : public Error {
public:
    using Error::Error;
};

/// Runs `program` with no shell, feeds it `input`, and returns its standard output.
/// Its standard error is discarded. Throws if it cannot start, fails, or is still running after `limit`.
/// A request to `stop` kills it, and throws too.
std::string run_filter(const std::filesystem::path& program, std::string_view input, Seconds limit,
                       std::span<const std::string> arguments = {}, const std::stop_token& stop = {});

}  // namespace chorus
