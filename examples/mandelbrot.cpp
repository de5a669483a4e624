/// Uneven work: some rows cost a hundred times what others do, and the devices still finish together.
#include "support/example.hpp"
#include "support/inputs.hpp"
#include "support/picture.hpp"

#include <cmath>

namespace {

void draw(const chorus::Runtime& runtime, const example::Arguments& arguments) {
    const int width = arguments.number(0, 1600, 20000);
    const int height = arguments.number(1, (3 * width + 3) / 4, 20000);
    constexpr int limit = 1000;
    const auto mandelbrot = runtime.build_file(example::kernel_file("mandelbrot.cl")).kernel("mandelbrot");
    const chorus::Buffer<int> counts(runtime,
                                     static_cast<std::size_t>(width) * static_cast<std::size_t>(height));

    const chorus::LaunchReport report =
        mandelbrot({width, height}, counts, example::mandelbrot_view(width), limit).wait();
    fmt::print("Drew {}x{} pixels in {:.3f} s, with a balance of {:.2f}.\n", width, height, report.seconds,
               report.balance);

    if (arguments.size() < 3) return;
    std::vector<example::Pixel> pixels;
    for (const int count : counts.read()) {
        const auto light =
            static_cast<std::uint8_t>(count == limit ? 0 : 255 * std::log(count) / std::log(limit));
        pixels.push_back({light, light, static_cast<std::uint8_t>(std::sqrt(255 * light)), 255});
    }
    if (runtime.rank() == 0) example::save_png(arguments.text(2, ""), width, height, pixels);
}

}  // namespace

int main(int argc, char** argv) {
    return example::run(argc, argv, {"WIDTH", "HEIGHT", "OUT.png"}, draw);
}
