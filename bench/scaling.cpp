#include "scaling.hpp"

#include "base/clock.hpp"
#include "baselines/decomposition.hpp"
#include "runtime/runtime_state.hpp"
#include "support/inputs.hpp"
#include "under_run.hpp"

#include <numeric>

namespace chorus::bench {
namespace {

constexpr const char* scaling_kernels = R"(
#pragma OPENCL FP_CONTRACT OFF
kernel void restart(global const float* start, global float* state) {
    state[get_global_id(0)] = start[get_global_id(0)];
}

kernel void even(global float* out, int side, int rounds) {
    uint x = get_global_id(0);
    for (int round = 0; round < rounds; ++round) x = (x ^ x >> 15) * 0x2C1B3C6Du + round;
    out[get_global_id(0)] = x >> 24;
}

kernel void uneven(global float* out, int side, int rounds) {
    const float step = 1.0f / 4096 * (8192 / side);
    const float cx = get_global_id(0) % side * step - 1.5f, cy = get_global_id(0) / side * step - 1.25f;
    int count = 0;
    for (float x = 0, y = 0; count < 4 * rounds && x * x + y * y <= 4; ++count) {
        const float next = x * x - y * y + cx;
        y = 2 * x * y + cy;
        x = next;
    }
    out[get_global_id(0)] = count;
})";

constexpr std::size_t scaling_group = 256;

/// For each unit of the size. A first launch also allocates, which would take a tenth of the usual job's
/// time.
constexpr int first_launch_rounds = 8;

/// Launches a job's kernels on its state, and leaves the result there.
using Steps = std::function<void(Buffer<float>& state)>;

struct ScalingJob {
    std::string name;
    std::string size;
    std::vector<float> start;
    double tolerance;
    std::function<Steps(const Runtime&)> on_chorus;
    std::function<IterativeJob(std::span<const float> start)> by_hand;
    std::size_t unmodified_rows = 0;  ///< Of the same stencil in an unmodified program. 0 if there is none.
};

/// Some of the devices that the options choose, which may be parts that no device list can name.
class SomeDevices final : public Provider {
public:
    SomeDevices(std::size_t first, std::size_t count)
        : first_(static_cast<std::ptrdiff_t>(first)), count_(static_cast<std::ptrdiff_t>(count)) {}

    std::vector<PhysicalDevice> enumerate(const Options& options, const Filter& keeps,
                                          const Log& log) const override {
        const std::vector<PhysicalDevice> all = default_providers().front()->enumerate(options, keeps, log);
        return {all.begin() + first_, all.begin() + first_ + count_};
    }

private:
    std::ptrdiff_t first_;
    std::ptrdiff_t count_;
};

Runtime runtime_on(const Options& options, std::size_t first, std::size_t count) {
    return detail::Inside::make<Runtime>(std::make_shared<detail::RuntimeState>(
        options, Providers{std::make_shared<SomeDevices>(first, count)}));
}

class Resident final : public ChorusContestant<float> {
public:
    Resident(const Runtime& runtime, const ScalingJob& job)
        : ChorusContestant({runtime, job.start.size()}),
          runtime_(runtime),
          start_(Buffer<const float>::wrap(runtime, job.start)),
          restart_(runtime.build(scaling_kernels).kernel("restart")),
          steps_(job.on_chorus(runtime)) {}

    void prepare() override { restart_(output_.size(), start_, output_).wait(); }

    void run() override {
        steps_(output_);
        runtime_.wait();
    }

private:
    Runtime runtime_;
    Buffer<const float> start_;
    Kernel restart_;
    Steps steps_;
};

/// Each device gets one run of the items, as large as its speed deserves.
class OneLaunchByHand final : public Decomposition {
public:
    OneLaunchByHand(const Division& division, std::span<std::byte> state, const std::string& kernel, int side,
                    int work)
        : state_(state),
          own_groups_(division.own_groups),
          edges_(take_seats(division, state.size() / sizeof(float), scaling_group)) {
        rounds = 1;
        for (const Seat& seat : seats) {
            buffers_.emplace_back(seat.context, CL_MEM_READ_WRITE, state.size());
            kernels_.push_back(
                kernel_with(seat.build(scaling_kernels), kernel.c_str(), buffers_.back(), side, work));
        }
    }

    void load(std::size_t /*part*/) override {}

    void compute_before_sending(std::size_t part, int /*round*/) override {
        seats[part].queue.enqueueNDRangeKernel(kernels_[part], edges_[part], edges_[part + 1] - edges_[part],
                                               own_groups_ ? cl::NDRange(scaling_group) : cl::NullRange);
    }

    void store(std::size_t part) override {
        const Bytes offset = edges_[part] * sizeof(float);
        seats[part].queue.enqueueReadBuffer(buffers_[part], CL_FALSE, offset,
                                            edges_[part + 1] * sizeof(float) - offset, &state_[offset]);
    }

    Spot spot(std::size_t /*channel*/, std::size_t part, int /*round*/) const override {
        return {buffers_[part], 0};
    }

private:
    std::span<std::byte> state_;
    bool own_groups_;
    std::vector<std::size_t> edges_;
    std::vector<cl::Buffer> buffers_;
    std::vector<cl::Kernel> kernels_;
};

ScalingJob one_launch(const std::string& kernel, int side, int rounds) {
    const auto items = static_cast<std::size_t>(side) * static_cast<std::size_t>(side);
    return {kernel,
            fmt::format("{0}x{0} items, {1} rounds", side, rounds),
            std::vector<float>(items),
            0,
            [=](const Runtime& runtime) -> Steps {
                return [=, compute = runtime.build(scaling_kernels).kernel(kernel)](Buffer<float>& state) {
                    compute(state.size(), state, side, rounds);
                };
            },
            [=](std::span<const float> start) -> IterativeJob {
                return {std::as_bytes(start), false,
                        [=](const Division& division, std::span<std::byte> state) {
                            return std::make_unique<OneLaunchByHand>(division, state, kernel, side, rounds);
                        }};
            }};
}

ScalingJob stencil_of(std::int64_t width, std::int64_t height, int steps) {
    return {"stencil",
            fmt::format("{}x{} cells, {} steps", width, height, steps),
            example::hot_plate(static_cast<int>(width), static_cast<int>(height)),
            2e-5 * steps,
            [=](const Runtime& runtime) -> Steps {
                return [=, heat = example_kernel(runtime, "heat.cl", "heat"),
                        next = Buffer<float>(runtime, static_cast<std::size_t>(width * height))](
                           Buffer<float>& state) mutable {
                    for (int step = 0; step < steps; ++step, std::swap(state, next))
                        heat({width, height}, state, next, width, height);
                };
            },
            [=](std::span<const float> start) {
                return heat_by_hand(start, static_cast<std::size_t>(width), steps);
            },
            static_cast<std::size_t>(width * height) / unmodified_stencil_width};
}

ScalingJob bodies_of(int count, int steps) {
    std::vector<float> start;
    for (const example::Float4& body : example::star_cluster(count))
        start.insert(start.end(), body.begin(), body.end());
    return {"nbody",
            fmt::format("{} bodies, {} steps", count, steps),
            start,
            2e-7 * steps,
            [=](const Runtime& runtime) -> Steps {
                const Program program = runtime.build_file(example::kernel_file("nbody.cl"));
                return [=, force = program.kernel("force"), integrate = program.kernel("integrate"),
                        velocities = Buffer<float>(runtime, start.size()),
                        accelerations = Buffer<float>(runtime, start.size())](Buffer<float>& state) mutable {
                    velocities.fill(0);
                    for (int step = 0; step < steps; ++step) {
                        force(count, state, accelerations, count);
                        integrate(count, state, velocities, accelerations, nbody_time_step);
                    }
                };
            },
            [=](std::span<const float> positions) { return nbody_by_hand(std::as_bytes(positions), steps); }};
}

/// The seats of the cards and CPUs that these devices are, or are parts of.
std::vector<Seat> seats_under(std::vector<Seat> seats, std::span<const PhysicalDevice> devices) {
    std::map<unsigned, std::ptrdiff_t> taken;
    std::erase_if(seats, [&](const Seat& seat) {
        const unsigned index = seat.member.info.index;
        return ++taken[index] > std::ranges::count_if(devices, [&](const PhysicalDevice& device) {
            return device.info.index == index;
        });
    });
    return seats;
}

/// The rate of a kernel's first launch on all devices, over the sum of the rates that each reaches alone. A
/// small launch comes first, so that compiling does not count.
double first_launch(const ScalingJob& job, Options options, std::span<const PhysicalDevice> devices) {
    options.cache = false;
    const auto time_on = [&](const Runtime& runtime, int attempts) {
        const Steps steps = job.on_chorus(runtime);
        Buffer<float> small(runtime, job.start.size() / 64);
        Buffer<float> state(runtime, job.start.size());
        steps(small);
        Seconds best = std::numeric_limits<Seconds>::infinity();
        for (int attempt = 0; attempt < attempts; ++attempt) {
            runtime.wait();
            const Seconds start = steady_now();
            steps(state);
            runtime.wait();
            best = std::min(best, steady_now() - start);
        }
        return best;
    };
    const Seconds together = time_on(Runtime(options), 1);
    options.cache = true;
    std::vector<double> rates;
    for (const PhysicalDevice& device : devices)
        rates.push_back(device.traits.device_class < rates.size()
                            ? rates[device.traits.device_class]
                            : 1 / time_on(runtime_on(options, rates.size(), 1), 3));
    return 1 / together / std::reduce(rates.begin(), rates.end());
}

Json scale(const ScalingJob& job, const Request& request, std::span<const PhysicalDevice> devices,
           const std::vector<Seat>& seats) {
    IterativeJob by_hand = job.by_hand(job.start);
    by_hand.is_resident = true;
    Contest contest;
    std::vector<std::pair<const Contest::Entry*, const Contest::Entry*>> rows;
    std::size_t seats_used = 0;
    for (std::size_t count = 1; count <= devices.size(); ++count) {
        const std::vector<Seat> own = seats_under(seats, devices.first(count));
        const Contest::Entry* const baseline =
            std::exchange(seats_used, own.size()) == own.size()
                ? rows.back().second
                : &contest.add(fmt::format("by hand on {}", count), hand_written(own, by_hand));
        rows.emplace_back(
            &contest.add(fmt::format("Chorus on {}", count),
                         std::make_unique<Resident>(runtime_on(request.options, 0, count), job)),
            baseline);
    }
    contest.run(request.budget);
    std::vector<float> expected;
    contest.verify([&](std::span<const std::byte> result) {
        if (expected.empty())
            expected.assign(elements_of<float>(result).begin(), elements_of<float>(result).end());
        check_elements<float>(
            result, expected.size(), [&](std::size_t index) { return expected[index]; }, job.tolerance);
    });

    Json figures{{"name", job.name}, {"size", job.size}, {"runs", Json::array()}};
    for (const auto& [chorus, baseline] : rows)
        figures["runs"].push_back({{"devices", figures["runs"].size() + 1},
                                   {"seconds", chorus->seconds()},
                                   {"speedup", rows.front().first->seconds() / chorus->seconds()},
                                   {"hand_written_seconds", baseline->seconds()},
                                   {"hand_written_setting", baseline->setting}});
    return figures;
}

std::string describe_devices(const Json& figures) {
    std::string text = "scaling, with the data on the devices, results checked against plain OpenCL\n";
    for (const Json& device : figures.at("devices"))
        text += fmt::format("  {} through {} {}\n", device.at("name").get<std::string>(),
                            device.at("provider").get<std::string>(), device.at("driver").get<std::string>());
    if (figures.at("has_parts_of_a_card"))
        text +=
            "  Parts of one card share its memory's bandwidth. The hand-written baseline has the uncut "
            "card.\n";
    return text;
}

std::string describe_job(const Json& job) {
    std::string text =
        fmt::format("{}, {}\n", job.at("name").get<std::string>(), job.at("size").get<std::string>());
    for (const Json& run : job.at("runs")) {
        const Seconds ours = run.at("seconds");
        const Seconds by_hand = run.at("hand_written_seconds");
        text += fmt::format(
            "  on {:>2}: {:9.3f} ms, {:5.2f}x one device, {:5.2f}x the speed by hand ({:.4g} ms)\n",
            run.at("devices").get<int>(), ours / millisecond, run.at("speedup").get<double>(), by_hand / ours,
            by_hand / millisecond);
    }
    if (job.contains("first_launch_of_summed_rates"))
        text += fmt::format("  its first launch: {:.1f}% of the sum of the devices' rates\n",
                            100 * job.at("first_launch_of_summed_rates").get<double>());
    if (const Json unmodified = job.value("unmodified", Json()); !unmodified.is_null())
        text += fmt::format(
            "  unmodified, on all: {:.3f}x the native speed of the first device, uncut\n",
            unmodified.at("native_seconds").get<double>() / unmodified.at("chorus_seconds").get<double>());
    return text;
}

}  // namespace

Json measure_scaling(const Request& request, const std::vector<std::string>& flags,
                     const std::function<void(const std::string&)>& say) {
    if (!request.options.shares.empty()) fail("scaling changes the number of devices, so it takes no shares");
    const std::vector<PhysicalDevice> devices = enumerate_devices(request.options);
    const std::vector<Seat> seats = open_seats(request.options);
    const bool has_cards = devices.front().info.type != "cpu";
    const int side = request.size ? request.size->sides().first : has_cards ? 8192 : 1024;
    if (side < 64 || side > 16384 || !std::has_single_bit(static_cast<unsigned>(side)))
        fail("scaling takes a size that is a power of two from 64 to 16384");
    const int steps = (request.steps.value_or(100) + 1) / 2 * 2;
    const std::array<std::function<ScalingJob()>, 5> jobs{
        [&] { return one_launch("even", side / 2, side / 2); },
        [&] { return one_launch("uneven", side / 2, side / 2); },
        [&] { return stencil_of(side, 4 * side, steps); }, [&] { return stencil_of(side, side, steps); },
        [&] { return bodies_of(side * (has_cards ? 96 : 4), 2); }};

    Json figures{{"job", "scaling"}, {"devices", Json::array()}, {"jobs", Json::array()}};
    for (const PhysicalDevice& device : devices)
        figures["devices"].push_back({{"name", device.info.name},
                                      {"provider", device.provider},
                                      {"driver", device.info.driver},
                                      {"peers", device.peers}});
    figures["has_parts_of_a_card"] = seats.size() < devices.size();
    say(describe_devices(figures));
    for (const auto& make : jobs) {
        const ScalingJob job = make();
        Json& own = figures["jobs"].emplace_back(scale(job, request, devices, seats));
        if (job.name == "even")
            own["first_launch_of_summed_rates"] = first_launch(
                one_launch("even", side / 2, side * first_launch_rounds), request.options, devices);
        if (job.unmodified_rows > 0 && request.baselines)
            own["unmodified"] = compare_under_run(request, flags, "stencil", job.unmodified_rows);
        say(describe_job(own));
    }
    return figures;
}

}  // namespace chorus::bench
