#include "job.hpp"
#include "support/inputs.hpp"

namespace chorus::bench {
namespace {

class HistogramOnChorus final : public ChorusContestant<std::uint32_t> {
public:
    HistogramOnChorus(const Runtime& runtime, std::span<const std::uint8_t> values)
        : ChorusContestant({runtime, example::bin_count}),
          histogram_(example_kernel(runtime, "histogram.cl", "histogram")),
          values_(runtime, values) {}

    void run() override {
        values_.edit();  // as far as Chorus knows they are new, so they must travel again
        output_.fill(0);
        heaviest_ = histogram_(example::histogram_range(values_.size()), values_, output_,
                               static_cast<std::int64_t>(values_.size()), example::values_per_item);
        output_.read();
    }

private:
    Kernel histogram_;
    Buffer<std::uint8_t> values_;
};

class Histogram final : public Job {
public:
    explicit Histogram(std::size_t count)
        : values_(example::dice_throws(count)), expected_(example::count_on_host(values_)) {}

    std::string size() const override { return fmt::format("{} bytes", values_.size()); }
    Bytes data_bytes() const override { return values_.size(); }

    std::unique_ptr<Contestant> on_chorus(const Runtime& runtime) override {
        return std::make_unique<HistogramOnChorus>(runtime, values_);
    }

    void check(std::span<const std::byte> result) override {
        check_elements<std::uint32_t>(result, expected_.size(),
                                      [&](std::size_t bin) { return expected_[bin]; });
    }

private:
    std::vector<std::uint8_t> values_;
    std::vector<std::uint32_t> expected_;
};

}  // namespace

std::unique_ptr<Job> histogram_job(const Request& request) {
    return std::make_unique<Histogram>(request.size ? request.size->count()
                                                    : 32 * mebibyte * side_factor() * side_factor());
}

}  // namespace chorus::bench
