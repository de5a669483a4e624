#include "baselines/streaming.hpp"
#include "job.hpp"
#include "support/gaussian.hpp"

namespace chorus::bench {
namespace {

using example::Picture;
using example::Pixel;

class BlurOnChorus final : public ChorusContestant<Pixel> {
public:
    BlurOnChorus(const Runtime& runtime, const Picture& picture)
        : ChorusContestant({runtime, picture.pixels.size()}),
          picture_(picture),
          blur_(example_kernel(runtime, "blur.cl", "blur")),
          input_(runtime, picture.pixels),
          weights_(runtime, example::gaussian_weights()) {}

    void run() override {
        input_.edit();
        heaviest_ = blur_({picture_.width, picture_.height}, input_, output_, weights_, picture_.width,
                          picture_.height);
        output_.read();
    }

private:
    const Picture& picture_;
    Kernel blur_;
    Buffer<Pixel> input_;
    Buffer<float> weights_;
};

class Blur final : public Job {
public:
    explicit Blur(Picture picture)
        : picture_(std::move(picture)), expected_(example::blur_on_host(picture_)) {}

    std::string size() const override { return fmt::format("{}x{} pixels", picture_.width, picture_.height); }
    Bytes data_bytes() const override { return 2 * picture_.pixels.size() * sizeof(Pixel); }

    std::unique_ptr<Contestant> on_chorus(const Runtime& runtime) override {
        return std::make_unique<BlurOnChorus>(runtime, picture_);
    }

    void add_rivals(Contest& contest, const Request& request) override {
        if (picture_.width == 1) return;  // the baselines would take it for a vector
        const auto make_kernel = [&](const Seat& seat, const cl::Program& program,
                                     std::vector<cl::Buffer>& buffers) {
            std::vector<float> weights = example::gaussian_weights();
            buffers.emplace_back(seat.context, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR,
                                 weights.size() * sizeof(float), weights.data());
            return kernel_with(program, "blur", buffers[0], buffers[1], buffers[2], picture_.width,
                               picture_.height);
        };
        add_streaming_baselines(contest, request.options,
                                {"blur.cl",
                                 {std::as_bytes(std::span(picture_.pixels))},
                                 static_cast<std::size_t>(picture_.width),
                                 static_cast<std::size_t>(picture_.height),
                                 example::blur_radius,
                                 make_kernel});
    }

    void check(std::span<const std::byte> result) override {
        example::check_blur(elements_of<Pixel>(result), expected_, picture_.width);
    }

private:
    Picture picture_;
    std::vector<Pixel> expected_;
};

}  // namespace

std::unique_ptr<Job> blur_job(const Request& request) {
    if (!request.picture.empty()) return std::make_unique<Blur>(example::load_png(request.picture));
    const auto [width, height] =
        request.size.value_or(Size{1920 * side_factor(), 1080 * side_factor()}).sides();
    return std::make_unique<Blur>(example::test_card(width, height));
}

}  // namespace chorus::bench
