#pragma once

#include <chorus/export.hpp>
#include <chorus/kernel.hpp>
#include <chorus/reduce.hpp>

#include <array>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <stop_token>
#include <vector>

namespace chorus {

struct Progress {
    std::uint64_t done = 0;  ///< Ids, with those of earlier runs.
    std::uint64_t total = 0;
    double rate = 0;  ///< Ids a second, of late. 0 until it is known.
    bool last = false;
};

/// A bar with the rate and the time left, on standard error. It draws nothing unless that is a terminal.
CHORUS_API void progress_bar(const Progress& progress);

struct JobOptions {
    std::stop_token stop{};
    /// Called on the job's own thread, about ten times a second and at the end.
    std::function<void(const Progress&)> progress{};
    /// The job goes on from this file if it exists, and keeps it up to date.
    std::filesystem::path checkpoint{};
    double checkpoint_seconds = 0.5;
    std::uint64_t local_size = 0;  ///< 0: Chorus chooses.
};

struct JobReport {
    bool finished = false;         ///< False if it was stopped.
    std::uint64_t resumed_at = 0;  ///< The first id of this run.
    std::uint64_t next = 0;        ///< All ids below it are done.
    double seconds = 0;
};

struct SearchResult : JobReport {
    std::optional<std::uint64_t> hit;  ///< The lowest of the whole range.
};

template <class T>
struct Accumulated : JobReport {
    std::vector<T> values;  ///< Over the ids below `next`.
};

namespace detail {

/// What each batch of a job adds to.
struct Tally {
    Type type;
    std::size_t count;
    Op op;
    std::shared_ptr<const Combiner> combiner;
    bool ends_at_a_change;
};

}  // namespace detail

/// One kernel over the global ids from `begin` up to, not including, `end`. It runs as many short launches,
/// lowest ids first, so it may not ask for its launch's size, offset or group ids.
///
/// Each method returns when the job has finished or is stopped.
class CHORUS_API LongJob {
public:
    LongJob(const Kernel& kernel, std::uint64_t begin, std::uint64_t end, JobOptions options = {});

    /// The kernel's first parameter is a `global ulong*`, and a work-item that hits does `atom_min` of its id
    /// on that. The arguments are for the other parameters. It ends once no lower hit is possible.
    template <class... Arguments>
    SearchResult search(const Arguments&... arguments) const {
        std::uint64_t lowest = 0;
        SearchResult result{start(tally<std::uint64_t>(Op::min, 1, true), &lowest, views(arguments...)), {}};
        if (lowest != UINT64_MAX) result.hit = lowest;
        return result;
    }

    /// The kernel's first parameter points to `count` values, which it changes only by the atomics of `op`.
    template <class T, class... Arguments>
    Accumulated<T> accumulate(Op op, std::size_t count, const Arguments&... arguments) const {
        std::vector<T> values(count);
        return {start(tally<T>(op, count, false), values.data(), views(arguments...)), std::move(values)};
    }

    /// For a kernel that leaves its results in buffers. It takes no checkpoint.
    template <class... Arguments>
    JobReport run(
        const Arguments&... arguments) const {  // NOLINT(modernize-use-nodiscard): it may have no stop token
        return start(std::nullopt, nullptr, views(arguments...));
    }

private:
    template <class... Arguments>
    static std::array<detail::Argument, sizeof...(Arguments)> views(const Arguments&... arguments) {
        return {detail::argument(arguments)...};
    }

    template <class T>
    static detail::Tally tally(Op op, std::size_t count, bool ends_at_a_change) {
        return {detail::type_of<T>(), count, op, detail::standard_combiner<T>(op), ends_at_a_change};
    }

    JobReport start(const std::optional<detail::Tally>& tally, void* values,
                    std::span<const detail::Argument> arguments) const;

    Kernel kernel_;
    std::uint64_t begin_;
    std::uint64_t end_;
    JobOptions options_;
};

}  // namespace chorus
