#pragma once

#include "base/error.hpp"
#include "contest.hpp"
#include "support/example.hpp"

#include <nlohmann/json.hpp>

#include <cmath>
#include <memory>
#include <optional>
#include <string>

namespace chorus::bench {

using Json = nlohmann::ordered_json;

/// `--size`: a count, or a width and a height.
struct Size {
    static constexpr std::uint64_t largest = 1U << 30U;

    std::uint64_t width = 0;
    std::optional<std::uint64_t> height;

    std::uint64_t count() const { return width * height.value_or(1); }

    /// A lone number is the side of a square.
    std::pair<int, int> sides() const {
        if (width * height.value_or(width) > largest)
            fail("a square of side {} has over 1Gi elements", width);
        return {static_cast<int>(width), static_cast<int>(height.value_or(width))};
    }
};

/// Default sizes grow with the host, so that each core has about the same work on any machine. This is the
/// factor for the side of a square: 1 on two cores, and 3 on sixteen.
std::uint64_t side_factor();

struct Request {
    Options options;
    std::string trace;  ///< It is not in the options, since only the run on all devices is traced.
    std::optional<Size> size;
    std::optional<int> steps;
    std::string picture;
    Seconds budget = 3;
    bool baselines = true;
};

class Job {
public:
    virtual ~Job() = default;

    virtual std::string size() const = 0;

    /// The bytes in its buffers.
    virtual Bytes data_bytes() const = 0;

    /// Its size was chosen for a card, and a CPU alone would take minutes over it.
    virtual bool needs_a_card() const { return false; }

    virtual std::unique_ptr<Contestant> on_chorus(const Runtime& runtime) = 0;
    virtual void add_rivals(Contest& /*contest*/, const Request& /*request*/) {}
    virtual void add_rivals_on_cluster(Contest& /*contest*/, const Options& /*options*/) {}
    virtual void check(std::span<const std::byte> result) = 0;

    /// Adds the figures that only this job has.
    virtual void conclude(const Contest& /*contest*/, const Request& /*request*/, Json& /*figures*/) {}
};

/// A job's way on Chorus, with its result in one buffer.
template <class T>
class ChorusContestant : public Contestant {
public:
    std::span<std::byte> result() override { return std::as_writable_bytes(output_.edit()); }
    double balance() const override { return heaviest_ ? heaviest_->wait().balance : 1; }

protected:
    explicit ChorusContestant(Buffer<T> output) : output_(std::move(output)) {}

    Buffer<T> output_;
    std::optional<Launch> heaviest_;  ///< The last launch of the kernel that takes most of the time.
};

inline Kernel example_kernel(const Runtime& runtime, const std::string& file, const std::string& kernel) {
    return runtime.build_file(example::kernel_file(file)).kernel(kernel);
}

template <class T>
std::span<const T> elements_of(std::span<const std::byte> bytes) {
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
}

/// Throws at the first of `count` elements that is further than `tolerance` from `expected(index)`.
template <class T, class Expected>
void check_elements(std::span<const std::byte> bytes, std::size_t count, Expected expected,
                    double tolerance = 0) {
    const std::span<const T> values = elements_of<T>(bytes);
    if (values.size() != count) fail("it has {} elements instead of {}", values.size(), count);
    for (std::size_t index = 0; index < count; ++index) {
        if (std::abs(static_cast<double>(values[index]) - static_cast<double>(expected(index))) <= tolerance)
            continue;
        fail("element {} is {}, and should be {}", index, values[index], expected(index));
    }
}

std::unique_ptr<Job> vadd_job(const Request& request);
std::unique_ptr<Job> blur_job(const Request& request);
std::unique_ptr<Job> mandelbrot_job(const Request& request);
std::unique_ptr<Job> genetic_job(const Request& request);
std::unique_ptr<Job> nbody_job(const Request& request);
std::unique_ptr<Job> heat_job(const Request& request);
std::unique_ptr<Job> histogram_job(const Request& request);
std::unique_ptr<Job> frames_job(const Request& request);
std::unique_ptr<Job> render_job(const Request& request);
std::unique_ptr<Job> search_job(const Request& request);
std::unique_ptr<Job> launch_job(const Request& request);

void add_rival_figures(const Contest::Entry& rival, const Contest::Entry& chorus, Json& figures);

/// Times the job on all devices, on each kind of device alone, and against its rivals. Throws on a wrong
/// result.
Json measure(const std::string& name, Job& job, const Request& request);

}  // namespace chorus::bench
