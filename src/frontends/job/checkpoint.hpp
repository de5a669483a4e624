/// Saves a LongJob's state to a file, so that a later run can resume. docs/long-jobs.md gives the format.
#pragma once

#include "frontends/job/runner.hpp"

#include <filesystem>
#include <optional>
#include <string>

namespace chorus::detail {

inline constexpr Bytes largest_tally = 16 * mebibyte;

class Checkpoint {
public:
    /// `job` is a digest of everything but the ids that decides the result.
    Checkpoint(std::filesystem::path file, std::string job, std::uint64_t begin, std::uint64_t end,
               Bytes tally_size);

    /// None if there is no file. Throws, without changing the file, if it is damaged or another job's.
    std::optional<JobState> load() const;
    /// After a crash or a loss of power, the file holds either this state or the previous one.
    void save(const JobState& state) const;

private:
    [[noreturn]] void refuse(std::string_view why) const;

    std::filesystem::path file_;
    std::string job_;
    std::string ids_;
    Ids range_;
    Bytes tally_size_;
};

}  // namespace chorus::detail
