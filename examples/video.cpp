/// A stream: compresses each frame of a video, and writes what a decoder would show. The chain of kernels is
/// in support/codec.hpp.
#include "support/codec.hpp"
#include "support/example.hpp"
#include "support/y4m.hpp"

#include <unistd.h>

#include <chrono>
#include <cmath>
#include <csignal>
#include <numeric>

namespace {

/// Says how it is going on a terminal, and how it went in any case.
class Meter {
public:
    Meter() = default;
    Meter(const Meter&) = delete;
    Meter& operator=(const Meter&) = delete;
    ~Meter() { show("\n"); }

    void add_plane(example::PlaneSize size, std::span<const example::Score> sums) {
        score_ = std::reduce(sums.begin(), sums.end(), score_);
        pixels_ += static_cast<double>(size.pixels());
        coefficients_ += 64 * static_cast<double>(size.blocks());
    }

    void end_frame(const example::Y4mReader& input) {
        ++frames_;
        if (!on_terminal_ || seconds() < next_shown_) return;
        next_shown_ = seconds() + 0.2;
        const std::optional<double> part = input.progress();
        show(part ? fmt::format(", {:.0f}% read", 100 * *part) : "");
    }

private:
    double seconds() const {
        return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
    }

    void show(const std::string& end) const {
        std::string text = fmt::format("{}{} frames", on_terminal_ ? "\r\x1B[K" : "", frames_);
        if (frames_ > 0) {
            text +=
                fmt::format(", {:.1f} a second, PSNR {:.2f} dB, {:.1f}% of the coefficients kept",
                            static_cast<double>(frames_) / seconds(),
                            10 * std::log10(255 * 255 * pixels_ / static_cast<double>(score_.squared_error)),
                            100 * static_cast<double>(score_.kept) / coefficients_);
        }
        static_cast<void>(std::fputs((text + end).c_str(), stderr));
    }

    const bool on_terminal_ = ::isatty(STDERR_FILENO) != 0;
    const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
    double next_shown_ = 0;
    std::uint64_t frames_ = 0;
    double pixels_ = 0;
    double coefficients_ = 0;
    example::Score score_;
};

void compress(const chorus::Runtime& runtime, const example::Arguments& arguments) {
    const example::Quantiser quantiser(static_cast<int>(arguments.flag_number("--step", 255).value_or(12)));
    example::Y4mReader input(arguments.text(0, "-"));
    if (input.is_at(arguments.text(1, "-"))) throw std::runtime_error("the output would overwrite the input");

    const chorus::Program program = runtime.build_file(example::kernel_file("video.cl"));
    chorus::Stream stream(runtime, {.low_latency = arguments.flag("--low-latency").has_value()});
    std::vector<example::PlaneChain> planes;
    for (const example::PlaneSize size : input.planes())
        planes.emplace_back(runtime, stream, program, size, quantiser);
    const auto heading =
        stream.input<char>(example::longest_y4m_line + 1);  // no kernel takes it, so it stays here

    static_cast<void>(std::signal(SIGPIPE, SIG_IGN));  // so that a closed pipe is an error like any other
    example::Y4mWriter output(arguments.text(1, "-"), input.header());
    Meter meter;
    const auto source = [&](chorus::Frame& frame) {
        const std::optional<std::string> line = input.next_frame();
        if (!line) return false;
        std::ranges::copy(*line, frame.edit(heading).begin());
        for (const example::PlaneChain& plane : planes) input.read(frame.overwrite(plane.pixels));
        return true;
    };
    const auto sink = [&](const chorus::Frame& frame) {
        output.write_line(frame.read(heading).data());
        for (std::size_t index = 0; index < planes.size(); ++index) {
            output.write(frame.read(planes[index].shown));
            meter.add_plane(input.planes()[index], frame.read(planes[index].sums));
        }
        output.flush();
        meter.end_frame(input);
    };
    stream.run(source, sink);
}

}  // namespace

int main(int argc, char** argv) {
    return example::run(argc, argv, {"IN.y4m", "OUT.y4m", "--step N", "--low-latency"}, compress, stderr);
}
