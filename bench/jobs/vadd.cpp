#include "baselines/streaming.hpp"
#include "job.hpp"

namespace chorus::bench {
namespace {

class VaddOnChorus final : public ChorusContestant<float> {
public:
    VaddOnChorus(const Runtime& runtime, Buffer<float> a, Buffer<float> b, Buffer<float> c)
        : ChorusContestant(std::move(c)),
          vadd_(example_kernel(runtime, "vadd.cl", "vadd")),
          a_(std::move(a)),
          b_(std::move(b)) {}

    void run() override {
        // As far as Chorus knows the inputs are new, so they must travel again.
        a_.edit();
        b_.edit();
        heaviest_ = vadd_(a_.size(), a_, b_, output_);
        output_.read();
    }

private:
    Kernel vadd_;
    Buffer<float> a_;
    Buffer<float> b_;
};

class Vadd final : public Job {
public:
    explicit Vadd(std::size_t count) : a_(count), b_(count) {
        for (std::size_t index = 0; index < count; ++index) {
            a_[index] = static_cast<float>(index % 4093);
            b_[index] = static_cast<float>(index / 4093) / 4;  // NOLINT(bugprone-integer-division)
        }
    }

    std::string size() const override { return fmt::format("{} floats", a_.size()); }
    Bytes data_bytes() const override { return 3 * a_.size() * sizeof(float); }

    std::unique_ptr<Contestant> on_chorus(const Runtime& runtime) override {
        return std::make_unique<VaddOnChorus>(runtime, Buffer<float>(runtime, a_), Buffer<float>(runtime, b_),
                                              Buffer<float>(runtime, a_.size()));
    }

    void add_rivals(Contest& contest, const Request& request) override {
        const Runtime runtime(request.options);
        runtime.wait();
        c_.resize(a_.size());
        const Bytes resident_before = resident_bytes();
        contest.add("pageable", std::make_unique<VaddOnChorus>(runtime, Buffer<float>::wrap(runtime, a_),
                                                               Buffer<float>::wrap(runtime, b_),
                                                               Buffer<float>::wrap(runtime, c_)));
        pageable_extra_ = saturating_subtract(resident_bytes(), resident_before);

        const auto make_kernel = [](const Seat&, const cl::Program& program,
                                    std::vector<cl::Buffer>& buffers) {
            return kernel_with(program, "vadd", buffers[0], buffers[1], buffers[2]);
        };
        add_streaming_baselines(contest, request.options,
                                {"vadd.cl",
                                 {std::as_bytes(std::span(a_)), std::as_bytes(std::span(b_))},
                                 1,
                                 a_.size(),
                                 0,
                                 make_kernel});
    }

    void check(std::span<const std::byte> result) override {
        check_elements<float>(result, a_.size(), [&](std::size_t index) { return a_[index] + b_[index]; });
    }

    void conclude(const Contest& contest, const Request& /*request*/, Json& figures) override {
        const auto naive = contest.seconds_of("naive");
        const auto pageable = contest.seconds_of("pageable");
        if (!naive || !pageable) return;
        figures["pageable_speedup_over_naive"] = *naive / *pageable;
        figures["pageable_extra_host_bytes"] = pageable_extra_;
    }

private:
    std::vector<float> a_;
    std::vector<float> b_;
    std::vector<float> c_;
    Bytes pageable_extra_ = 0;
};

}  // namespace

std::unique_ptr<Job> vadd_job(const Request& request) {
    return std::make_unique<Vadd>(request.size ? request.size->count() : 64 * mebibyte);
}

}  // namespace chorus::bench
