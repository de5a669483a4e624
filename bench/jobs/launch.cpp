/// What Chorus adds to a launch, seen on a kernel that does next to nothing.
#include "base/clock.hpp"
#include "baselines/plain_opencl.hpp"
#include "job.hpp"

namespace chorus::bench {
namespace {

constexpr const char* counter_source =
    "kernel void count(global int* n, int step) { n[get_global_id(0)] += step; }";
constexpr std::size_t counters = 512;
constexpr std::size_t counter_group = 32;
constexpr int launches_per_run = 2000;

class LaunchesOnChorus final : public ChorusContestant<int> {
public:
    explicit LaunchesOnChorus(const Runtime& runtime)
        : ChorusContestant({runtime, counters}), count_(runtime.build(counter_source).kernel("count")) {}

    void run() override {
        output_.fill(0);
        launch(launches_per_run);
    }

    void launch(int times) {
        for (int index = 0; index < times; ++index)
            heaviest_ = count_(Range(counters).local(counter_group), output_, 1);
        output_.read();
    }

private:
    Kernel count_;
};

/// Each device counts in its own part, and all launches are queued with no event and no wait.
class PlainLaunches final : public Contestant {
public:
    explicit PlainLaunches(std::vector<Seat> seats) : seats_(std::move(seats)), result_(counters) {
        for (const Seat& seat : seats_) {
            buffers_.emplace_back(seat.context, CL_MEM_READ_WRITE, bytes_each());
            kernels_.emplace_back(seat.build(counter_source), "count");
        }
    }

    void run() override {
        for (std::size_t index = 0; index < seats_.size(); ++index)
            seats_[index].queue.enqueueFillBuffer(buffers_[index], 0, 0, bytes_each());
        for (int launch = 0; launch < launches_per_run; ++launch) {
            for (std::size_t index = 0; index < seats_.size(); ++index) {
                kernels_[index].setArg(0, buffers_[index]);
                kernels_[index].setArg(1, 1);
                seats_[index].queue.enqueueNDRangeKernel(kernels_[index], cl::NullRange,
                                                         counters / seats_.size(), counter_group);
            }
        }
        for (std::size_t index = 0; index < seats_.size(); ++index) {
            seats_[index].queue.enqueueReadBuffer(buffers_[index], CL_TRUE, 0, bytes_each(),
                                                  &result()[index * bytes_each()]);
        }
    }

    std::span<std::byte> result() override { return std::as_writable_bytes(std::span(result_)); }

private:
    Bytes bytes_each() const { return counters * sizeof(int) / seats_.size(); }

    std::vector<Seat> seats_;
    std::vector<cl::Buffer> buffers_;
    std::vector<cl::Kernel> kernels_;
    std::vector<int> result_;
};

Options on_first(std::size_t count, Options options) {
    options.shares.assign(enumerate_devices(options).size(), 0);
    std::fill_n(options.shares.begin(), count, 1);
    return options;
}

class Launches final : public Job {
public:
    explicit Launches(int marathon) : marathon_(marathon) {}

    std::string size() const override { return fmt::format("{} launches", launches_per_run); }
    Bytes data_bytes() const override { return counters * sizeof(int); }

    std::unique_ptr<Contestant> on_chorus(const Runtime& runtime) override {
        return std::make_unique<LaunchesOnChorus>(runtime);
    }

    void add_rivals(Contest& contest, const Request& request) override {
        const std::vector<Seat> seats = open_seats(request.options);
        contest.add("plain", std::make_unique<PlainLaunches>(std::vector{seats[0]}));
        if (seats.size() == 1) return;
        contest.add("first_device", on_chorus(Runtime(on_first(1, request.options))));
        contest.add("plain_on_two", std::make_unique<PlainLaunches>(std::vector{seats[0], seats[1]}));
        contest.add("two_devices", on_chorus(Runtime(on_first(2, request.options))));
    }

    void check(std::span<const std::byte> result) override {
        check_elements<int>(result, counters, [](std::size_t) { return launches_per_run; });
    }

    void conclude(const Contest& contest, const Request& request, Json& figures) override {
        const auto report_added = [&](const char* key, std::optional<Seconds> chorus,
                                      std::optional<Seconds> plain) {
            if (chorus && plain) figures[key] = (*chorus - *plain) / launches_per_run / microsecond;
        };
        report_added("added_microseconds_on_one",
                     contest.seconds_of("first_device").value_or(figures["seconds"]),
                     contest.seconds_of("plain"));
        report_added("added_microseconds_on_two", contest.seconds_of("two_devices"),
                     contest.seconds_of("plain_on_two"));
        run_marathon(request.options, figures);
    }

private:
    /// Compares the last fifth of a long series with the second, so that warming up does not count.
    void run_marathon(const Options& options, Json& figures) const {
        constexpr int legs = 25;
        LaunchesOnChorus launches{Runtime(options)};
        const int leg = std::max(1, marathon_ / legs);
        std::vector<Seconds> times;
        std::vector<double> sizes;
        for (int index = 0; index < legs; ++index) {
            const Seconds start = steady_now();
            launches.launch(leg);
            times.push_back(steady_now() - start);
            sizes.push_back(real(resident_bytes()));
        }
        check_elements<int>(launches.result(), counters, [&](std::size_t) { return legs * leg; });

        const auto fifth = [](const std::vector<double>& values, std::ptrdiff_t which) {
            return Contest::median(
                {values.begin() + which * (legs / 5), values.begin() + (which + 1) * (legs / 5)});
        };
        figures["marathon_launches"] = legs * leg;
        figures["marathon_late_over_early"] = fifth(times, 4) / fifth(times, 1);
        figures["marathon_growth_bytes"] = fifth(sizes, 4) - fifth(sizes, 1);
    }

    int marathon_;
};

}  // namespace

std::unique_ptr<Job> launch_job(const Request& request) {
    return std::make_unique<Launches>(request.size ? static_cast<int>(request.size->count()) : 200'000);
}

}  // namespace chorus::bench
