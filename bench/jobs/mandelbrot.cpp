#include "job.hpp"
#include "support/inputs.hpp"
#include "support/parallel.hpp"

namespace chorus::bench {
namespace {

struct Scene {
    int width;
    int height;
    int limit;
    example::View view = example::mandelbrot_view(width);

    std::size_t pixels() const { return static_cast<std::size_t>(width) * static_cast<std::size_t>(height); }
};

class MandelbrotOnChorus final : public ChorusContestant<int> {
public:
    MandelbrotOnChorus(const Runtime& runtime, const Scene& scene)
        : ChorusContestant({runtime, scene.pixels()}),
          scene_(scene),
          mandelbrot_(example_kernel(runtime, "mandelbrot.cl", "mandelbrot")) {}

    void run() override {
        heaviest_ = mandelbrot_({scene_.width, scene_.height}, output_, scene_.view, scene_.limit);
        output_.read();
    }

private:
    Scene scene_;
    Kernel mandelbrot_;
};

int escape_time(float cx, float cy, int limit) {
    int count = 0;
    for (float x = 0, y = 0; count < limit && x * x + y * y <= 4; ++count) {
        std::tie(x, y) = std::pair(x * x - y * y + cx, 2 * x * y + cy);
    }
    return count;
}

class Mandelbrot final : public Job {
public:
    explicit Mandelbrot(const Scene& scene) : scene_(scene), expected_(scene.pixels()) {
        const auto width = static_cast<std::size_t>(scene.width);
        example::on_all_cores(static_cast<std::size_t>(scene.height), [&](std::size_t y) {
            for (std::size_t x = 0; x < width; ++x) {
                expected_[y * width + x] =
                    escape_time(scene.view.left + scene.view.step * static_cast<float>(x),
                                scene.view.top + scene.view.step * static_cast<float>(y), scene.limit);
            }
        });
    }

    std::string size() const override {
        return fmt::format("{}x{} pixels, {} iterations", scene_.width, scene_.height, scene_.limit);
    }
    Bytes data_bytes() const override { return scene_.pixels() * sizeof(int); }

    std::unique_ptr<Contestant> on_chorus(const Runtime& runtime) override {
        return std::make_unique<MandelbrotOnChorus>(runtime, scene_);
    }

    void check(std::span<const std::byte> result) override {
        check_elements<int>(result, expected_.size(), [&](std::size_t index) { return expected_[index]; });
    }

private:
    Scene scene_;
    std::vector<int> expected_;
};

}  // namespace

std::unique_ptr<Job> mandelbrot_job(const Request& request) {
    const auto [width, height] =
        request.size.value_or(Size{1600 * side_factor(), 1200 * side_factor()}).sides();
    return std::make_unique<Mandelbrot>(Scene{width, height, request.steps.value_or(300)});
}

}  // namespace chorus::bench
