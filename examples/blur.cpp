/// Blurs a PNG: two dimensions, and a halo of rows.
#include "support/example.hpp"
#include "support/gaussian.hpp"

namespace {

using example::Pixel;

void blur_picture(const chorus::Runtime& runtime, const example::Arguments& arguments) {
    const example::Picture picture =
        arguments.size() > 0 ? example::load_png(arguments.text(0, "")) : example::test_card(1920, 1080);
    const std::string output = arguments.text(1, "blurred.png");
    const auto blur = runtime.build_file(example::kernel_file("blur.cl")).kernel("blur");

    const chorus::Buffer<Pixel> in(runtime, picture.pixels);
    const chorus::Buffer<Pixel> out(runtime, picture.pixels.size());
    const chorus::Buffer<float> weights(runtime, example::gaussian_weights());

    blur({picture.width, picture.height}, in, out, weights, picture.width, picture.height);

    const std::span<const Pixel> blurred = out.read();
    example::check_blur(blurred, example::blur_on_host(picture), picture.width);
    if (runtime.rank() == 0) example::save_png(output, picture.width, picture.height, blurred);
    fmt::print("Blurred {}x{} pixels, checked each against the host's result, and wrote {}\n", picture.width,
               picture.height, output);
}

}  // namespace

int main(int argc, char** argv) {
    return example::run(argc, argv, {"IN.png", "OUT.png"}, blur_picture);
}
