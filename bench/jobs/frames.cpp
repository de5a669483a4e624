#include "baselines/frames.hpp"
#include "base/clock.hpp"
#include "job.hpp"
#include "providers/provider.hpp"

namespace chorus::bench {
namespace {

class FramesOnChorus final : public FootageContestant {
public:
    FramesOnChorus(const Runtime& runtime, const Footage& footage, const StreamOptions& options = {})
        : FootageContestant(footage),
          stream_(runtime, options),
          plane_(runtime, stream_, runtime.build_file(example::kernel_file("video.cl")), footage.size,
                 footage.quantiser),
          times_(footage.length) {}

    void run() override {
        stream_.run(
            [&](Frame& frame) {
                if (frame.number() == footage_.length) return false;
                produce(frame.number(), frame.overwrite(plane_.pixels));
                times_[frame.number()] = steady_now();
                return true;
            },
            [&](const Frame& frame) {
                times_[frame.number()] = steady_now() - times_[frame.number()];
                consume(frame.read(plane_.shown), frame.read(plane_.sums));
                if (on_frame) on_frame(frame.number());
            });
    }

    /// From source to sink, in one of `parts` equal parts of the last run.
    Seconds latency(std::ptrdiff_t part = 0, std::ptrdiff_t parts = 1) const {
        const std::ptrdiff_t each = std::ssize(times_) / parts;
        return Contest::median({times_.begin() + part * each, times_.begin() + (part + 1) * each});
    }

    std::function<void(std::uint64_t number)> on_frame;

private:
    Stream stream_;
    example::PlaneChain plane_;
    std::vector<Seconds> times_;
};

class Frames final : public Job {
public:
    Frames(example::PlaneSize size, std::uint64_t length) : footage_(size, length) {}

    std::string size() const override {
        return fmt::format("{} frames of {}x{} bytes", footage_.length, footage_.size.width,
                           footage_.size.height);
    }
    Bytes data_bytes() const override { return 2 * footage_.size.pixels(); }

    std::unique_ptr<Contestant> on_chorus(const Runtime& runtime) override {
        return std::make_unique<FramesOnChorus>(runtime, footage_);
    }

    void add_rivals(Contest& contest, const Request& request) override {
        add_frame_baselines(contest, request.options, footage_);
        contest.add("low_latency", std::make_unique<FramesOnChorus>(Runtime(request.options), footage_,
                                                                    StreamOptions{.low_latency = true}));
    }

    void check(std::span<const std::byte> result) override { check_verdicts(result); }

    void conclude(const Contest& contest, const Request& request, Json& figures) override {
        const Seconds per_frame = figures["seconds"].get<Seconds>() / real(footage_.length);
        figures["frames_per_second"] = 1 / per_frame;
        if (!request.baselines) return;
        if (const auto link = two_way_link_seconds(request.options, footage_.size.pixels())) {
            figures["two_way_link_frames_per_second"] = 1 / *link;
            figures["part_of_two_way_link"] = *link / per_frame;
        }
        const auto latency = [](const Contest::Entry& entry) {
            for (int run = 0; run < 2; ++run) entry.contestant->run();  // the first is slowed by checking
            return dynamic_cast<const FramesOnChorus&>(*entry.contestant).latency() / millisecond;
        };
        figures["latency_milliseconds"] = latency(contest.entries().front());
        figures["low_latency_milliseconds"] = latency(contest.entries().back());
        run_marathon(request.options, figures);
    }

private:
    static void check_verdicts(std::span<const std::byte> verdicts) {
        const auto wrong =
            std::ranges::find_if(verdicts, [](std::byte verdict) { return verdict != std::byte{1}; });
        if (wrong != verdicts.end()) fail("frame {} differs from the host's", wrong - verdicts.begin());
    }

    /// Compares the last fifth of a long stream of small frames with the second, so that warming up does not
    /// count.
    void run_marathon(const Options& options, Json& figures) const {
        const Footage small({128, 96}, footage_.length < 10 ? 100 : 100'000);
        FramesOnChorus marathon(Runtime(options), small);
        std::vector<double> sizes;
        marathon.on_frame = [&](std::uint64_t number) {
            if ((number + 1) % (small.length / 5) == 0) sizes.push_back(real(resident_bytes()));
        };
        marathon.run();
        check_verdicts(marathon.result());
        figures["marathon_frames"] = small.length;
        figures["marathon_late_over_early"] = marathon.latency(4, 5) / marathon.latency(1, 5);
        figures["marathon_growth_bytes"] = sizes[4] - sizes[1];
    }

    Footage footage_;
};

}  // namespace

std::unique_ptr<Job> frames_job(const Request& request) {
    const auto [width, height] = request.size.value_or(Size{4096, 3664}).sides();
    const bool has_card = enumerate_devices(request.options).front().traits.memory.needs_pinned;
    return std::make_unique<Frames>(example::PlaneSize{width, height},
                                    request.steps.value_or(has_card ? 500 : 40 * side_factor()));
}

}  // namespace chorus::bench
