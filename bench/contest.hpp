#pragma once

#include "trace/recorder.hpp"

#include <chorus/chorus.hpp>

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace chorus::bench {

/// One way to do a job.
class Contestant {
public:
    virtual ~Contestant() = default;

    /// Puts back the inputs that a run destroys. It is not timed.
    virtual void prepare() {}

    /// The whole job, from host memory to host memory.
    virtual void run() = 0;

    /// What the last run left in host memory.
    virtual std::span<std::byte> result() = 0;

    virtual double balance() const { return 1; }

    /// A baseline is tried in each of these settings, and competes in the fastest.
    virtual std::vector<std::string> settings() const { return {}; }
    virtual void choose(std::size_t /*setting*/) {}
};

/// Times contestants against each other. They take turns, so that a machine whose speed drifts treats all
/// alike.
class Contest {
public:
    struct Entry {
        std::string name;
        std::unique_ptr<Contestant> contestant;
        std::string setting{};
        std::vector<Seconds> times{};
        std::vector<double> balances{};
        Seconds wall_time = 0;
        Seconds processor_time = 0;
        trace::Recorder* recorder = nullptr;  ///< Is told when the timed runs are.
        std::string focus{};                  ///< Their name there.

        Seconds seconds() const { return median(times); }
        /// If the runtime is traced, only this entry's timed runs will be diagnosed.
        void focus_in(const Runtime& runtime, std::string job);
    };

    using Check = std::function<void(std::span<const std::byte> result)>;

    /// Tunes the contestant, or runs it until it is warm.
    Entry& add(std::string name, std::unique_ptr<Contestant> contestant, Seconds warm_up_time = 0.3);

    void run(Seconds budget);

    /// Runs each once more over a wiped result, and throws if that is then wrong.
    void verify(const Check& check);

    const std::deque<Entry>& entries() const { return entries_; }
    std::optional<Seconds> seconds_of(std::string_view name) const;

    static double median(std::vector<double> values);

private:
    std::deque<Entry> entries_;
};

/// How much of this process is in RAM.
Bytes resident_bytes();

}  // namespace chorus::bench
