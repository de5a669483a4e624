#include "job.hpp"
#include "providers/provider.hpp"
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

class Mandelbrot : public Job {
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

protected:
    Scene scene_;
    std::vector<int> expected_;
};

constexpr std::size_t rendered_frames = 400;

class RenderOnChorus final : public Contestant {
public:
    RenderOnChorus(const Runtime& runtime, const Scene& scene)
        : stream_(runtime),
          counts_(stream_.output<int>(scene.pixels())),
          film_(rendered_frames * scene.pixels()) {
        stream_.launch(example_kernel(runtime, "mandelbrot.cl", "mandelbrot"), {scene.width, scene.height},
                       counts_, scene.view, scene.limit);
    }

    void run() override {
        stream_.run([](const Frame& frame) { return frame.number() < rendered_frames; },
                    [&](const Frame& frame) {
                        std::ranges::copy(frame.read(counts_), &film_[frame.number() * counts_.size()]);
                    });
    }

    std::span<std::byte> result() override { return std::as_writable_bytes(std::span(film_)); }

private:
    Stream stream_;
    Buffer<int> counts_;
    std::vector<int> film_;
};

/// A stream that only computes. Its frames are too small to fill a card, so that a CPU counts beside one.
class Render final : public Mandelbrot {
public:
    using Mandelbrot::Mandelbrot;

    std::string size() const override {
        return fmt::format("{} frames of {}", rendered_frames, Mandelbrot::size());
    }

    std::unique_ptr<Contestant> on_chorus(const Runtime& runtime) override {
        return std::make_unique<RenderOnChorus>(runtime, scene_);
    }

    void check(std::span<const std::byte> result) override {
        check_elements<int>(result, rendered_frames * expected_.size(),
                            [&](std::size_t index) { return expected_[index % expected_.size()]; });
    }

    void conclude(const Contest& contest, const Request& request, Json& figures) override {
        const std::vector<PhysicalDevice> members = enumerate_devices(request.options);
        const Seconds together = figures["seconds"];
        double rates = 0;
        for (const PhysicalDevice& member : members)
            rates += 1 / contest.seconds_of(members[member.traits.device_class].info.name).value_or(together);
        figures["part_of_summed_rates"] = 1 / together / rates;
    }
};

}  // namespace

std::unique_ptr<Job> render_job(const Request& request) {
    const auto [width, height] = request.size.value_or(Size{32, 24}).sides();
    if (width * height > 1 << 20) fail("render keeps all its frames, so each may have 1Mi pixels at most");
    return std::make_unique<Render>(
        Scene{width, height, request.steps.value_or(5000 * side_factor() * side_factor())});
}

std::unique_ptr<Job> mandelbrot_job(const Request& request) {
    const auto [width, height] =
        request.size.value_or(Size{1600 * side_factor(), 1200 * side_factor()}).sides();
    return std::make_unique<Mandelbrot>(Scene{width, height, request.steps.value_or(300)});
}

}  // namespace chorus::bench
